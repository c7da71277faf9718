"""Finding a tokenizer's files, here or on the Hub, and choosing their reader."""

import codecs
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from tokenmill import limits
from tokenmill.errors import InputError, naming
from tokenmill.options import group, option
from tokenmill.runtime import files
from tokenmill.tokenizer import saved_files
from tokenmill.tokenizer.disagreements import disagreements
from tokenmill.tokenizer.formats import (
    hf,
    hf_config,
    minbpe,
    pair,
    sentencepiece,
    tekken,
    tiktoken,
)
from tokenmill.tokenizer.formats.checks import brief, read_content, read_settings, utf8
from tokenmill.tokenizer.model import Model
from tokenmill.tokenizer.options import TokenizerOptions
from tokenmill.tokenizer.pretokenizers import PreTokenizer

Find = Callable[[str], Path | None]  # A file or folder of a tokenizer, if it is there.

TOKENIZER_HELP = "a tokenizer's folder or file, or a model or a dataset on the Hub"

_VOCAB_NAMES = ("vocab.json", "encoder.json")
_MERGES_NAMES = ("merges.json", "merges.txt", "vocab.bpe")
_SINGLE_NAMES = ("tekken.json", "tokenizer.model", "qwen.tiktoken", "spiece.model", "vocab.txt")
_MAIN_NAMES = ("tokenizer.json", *_VOCAB_NAMES, *_SINGLE_NAMES)
_CONFIG = hf_config.NAME
_REPO = r"[\w-][\w.-]*/[\w-][\w.-]*"
_DATASET_TOKENIZER = re.compile(r"tokenizer/(\w[\w.-]*)/tokenizer\.json")
_IN_DATASET = re.compile(
    rf"(?:hf://datasets/)?({_REPO})(?:@(.+?))?(?:/tokenizer/([^/]+?)(?:/tokenizer\.json)?)?/?"
)
_GPT2_CLASSES = re.compile(r"(GPT2|Roberta|Bart)Tokenizer(Fast)?")
_WANTED = (
    "tokenizer.json, vocab.json with merges.txt, tekken.json, tiktoken's ranks, or a .model of "
    "SentencePiece or minbpe"
)


@group("tokenizer")
class LoadOptions(TokenizerOptions):
    """A tokenizer to load, and what the user adds to its files."""

    tokenizer: str = option(default="", help=TOKENIZER_HELP, metavar="TOK")
    spelling: str | None = option(
        default=None, help="how an ambiguous vocab.json spells bytes", choices=pair.SPELLINGS
    )

    def load(
        self, base: Path = Path(), revision: str | None = None, *, may_add_tokens: bool = False
    ) -> Model:
        """A relative path starts at `base`."""
        nearby = base / os.path.expanduser(self.tokenizer)
        model = load(
            nearby if nearby.exists() else self.tokenizer,
            special_tokens=self.special_token,
            pre_tokenizer=self.given_pre_tokenizer(),
            spelling=self.spelling,
            revision=revision,
            may_add_tokens=may_add_tokens,
        )
        return model.with_document_tokens(self.bos, self.eos).with_template(
            self.given_template(base)
        )


class _Overrides(NamedTuple):
    """What the user adds to the files."""

    specials: Sequence[str]
    pre_tokenizer: PreTokenizer | None
    spelling: str | None


def load(
    location: str | os.PathLike[str],
    *,
    special_tokens: Sequence[str] | None = None,
    pre_tokenizer: PreTokenizer | None = None,
    spelling: str | None = None,
    revision: str | None = None,
    may_add_tokens: bool = False,
) -> Model:
    """Files that list no special tokens take any `special_tokens`. Others must have them already,
    unless `may_add_tokens` is set, since a trained model has no embedding for a new id.
    """
    given = _Overrides(list(special_tokens or ()), pre_tokenizer, spelling)
    for token in given.specials:
        utf8(token)
    path = Path(location).expanduser()
    if path.is_dir():
        model = _from_folder(path, given)
    elif path.exists():
        model = _from_file(path, given)
    else:
        find = _on_hub(location, revision)
        try:
            model = _from_named_files(find, given, location)
        except InputError as error:  # the user knows the repository, not its place in the cache
            cached = re.compile(r"^/.*?/snapshots/\w+(/tokenizer/[^/]+)?")
            raise InputError(cached.sub(lambda _: str(location), error.message)) from None
    if model.size <= len(model.added_tokens) and not model.ids:
        raise InputError(f"{location}: the vocabulary is empty")
    if pre_tokenizer not in (None, model.pre_tokenizer):
        raise InputError(
            f"{location} has its own split ({model.pre_tokenizer.name}), and another would "
            "change its ids; leave out --split and --split-pattern"
        )
    for token in () if may_add_tokens else given.specials:
        model.check_has(
            "--special-token",
            token,
            "give it to --separator, if it only parts your documents, or add it with --extend",
        )
    return model.with_specials(given.specials) if given.specials else model


def _on_hub(location: str | os.PathLike[str], revision: str | None) -> Find:
    text = os.fspath(location)
    in_dataset = _IN_DATASET.fullmatch(text)
    in_model = re.fullmatch(rf"(?:hf://)?({_REPO}(@.+)?)", text)
    # A path with a slip in it should not be sent to the Hub.
    looks_local = Path(text.partition("/")[0]).is_dir() or text.endswith((".json", ".tiktoken"))
    if looks_local and not text.startswith("hf://"):
        in_dataset = in_model = None
    if not in_dataset and not in_model:
        raise InputError(
            f"{text}: no such file or folder; on the Hub, a tokenizer is ORG/MODEL, such as "
            "openai-community/gpt2, or a dataset's USER/REPO[/tokenizer/NAME]"
        )
    from tokenmill.hub.client import NoRepositoryError, UnreachableError
    from tokenmill.hub.models import ModelRepository

    def as_dataset() -> Find | None:
        if in_dataset and not text.startswith("hf://"):
            with suppress(NoRepositoryError, UnreachableError):
                return _in_dataset(in_dataset, revision)
        return None

    if in_model and not (in_dataset and in_dataset[3]):
        pin = f"@{revision}" if revision and not in_model[2] else ""
        find = ModelRepository(in_model[1] + pin).find
        try:
            if _first(find, _MAIN_NAMES):
                return find
        except (NoRepositoryError, UnreachableError):  # a dataset may have that name, or be cached
            if dataset := as_dataset():
                return dataset
            raise
        return as_dataset() or find
    assert in_dataset
    return _in_dataset(in_dataset, revision)


def _in_dataset(address: re.Match[str], revision: str | None) -> Find:
    from tokenmill.hub.published import PublishedDataset

    repo_id, pinned, name = address.groups()
    published = PublishedDataset(repo_id, pinned or revision)
    held = [found[1] for found in map(_DATASET_TOKENIZER.fullmatch, published.files) if found]
    folders = [f"tokenizer/{each}" for each in held if name in (None, each)]
    if len(folders) != 1:
        names = ", ".join(held)
        problem = "no such tokenizer" if name else "add /tokenizer/NAME"
        raise InputError(f"{address[0]}: {problem}; the dataset has {names}")
    return lambda file: (
        published.locate(path) if (path := f"{folders[0]}/{file}") in published.files else None
    )


def _in(folder: Path) -> Find:
    return lambda name: folder / name if (folder / name).exists() else None


def _first(find: Find, names: Sequence[str]) -> Path | None:
    return next(filter(None, map(find, names)), None)


def _from_folder(folder: Path, given: _Overrides) -> Model:
    if _first(_in(folder), ("tokenizer.json", *_VOCAB_NAMES)) is None:
        patterns = (
            "tokenizer/*/tokenizer.json",
            "*.tiktoken",
            "*.model",
            "*vocab*.json",
            "*.pkl",
            "tekken*.json",
        )
        found = [path for pattern in patterns for path in sorted(folder.glob(pattern))]
        if len(found) == 1:
            return _from_file(found[0], given)
        if found:
            raise InputError(f"{folder}: name one of {', '.join(map(str, found[:6]))}")
    return _from_named_files(_in(folder), given, folder)


def _from_named_files(find: Find, given: _Overrides, location: object) -> Model:
    if path := find("tokenizer.json"):
        return _from_json(read_content(path), path, find)
    if vocab := _first(find, _VOCAB_NAMES):
        return _from_pair(vocab, _first(find, _MERGES_NAMES), find, given)
    if path := _first(find, _SINGLE_NAMES):
        return _from_file(path, given, find)
    raise InputError(f"{location} holds no tokenizer; tokenmill reads {_WANTED}")


def _from_file(path: Path, given: _Overrides, find: Find | None = None) -> Model:
    name, find = path.name.lower(), find or _in(path.parent)
    if not path.is_file():
        raise InputError(f"{path}: not a regular file")
    with path.open("rb") as file:
        start = file.read(4096).removeprefix(codecs.BOM_UTF8)
    if name.endswith((".pkl", ".pickle", ".pt")) or start.startswith(b"\x80"):
        raise InputError(
            f"{path} is a pickle, which can run code, so tokenmill never opens one; save the "
            "tokens and merges as JSON, in hex"
        )
    if name == _CONFIG:
        return _from_folder(path.parent, given)
    if (
        name in saved_files.FILE_NAMES
        and saved_files.is_ours(path.parent)
        and find("tokenizer.json")
    ):
        # Only tokenizer.json has the split and the special tokens that belong to the others.
        if name != "tokenizer.json" and (fault := next(disagreements(path.parent), None)):
            raise InputError(fault)
        return _from_named_files(find, given, path.parent)
    if name.endswith(".bpe") or ("merges" in name and name.endswith((".json", ".txt"))):
        stem = re.sub("(?i)merges", "vocab", path.stem)
        if vocab := _first(find, (stem + ".json", *_VOCAB_NAMES)):
            return _from_pair(vocab, path, find, given)
        raise InputError(f"{path}: merges give no ids; put their vocab.json beside them")
    if name.endswith(".json") or start.lstrip().startswith((b"{", b'["', b"[[")):
        content = read_content(path)
        if name == "tokenizer.json" or re.search(rb'"model"\s*:\s*\{', content):
            return _from_json(content, path, find)
        if re.search(rb'"default_vocab_size"\s*:', content):
            with naming(path):
                return hf.with_config(tekken.read(content), _config(find))
        stem = re.sub("(?i)vocab", "merges", path.stem)
        beside = [stem + ".json", stem + ".txt"] if stem != path.stem else []
        return _from_pair(path, _first(find, (*beside, *_MERGES_NAMES)), find, given)
    with naming(path):
        if start.startswith(b"minbpe"):
            return minbpe.read(path).with_specials(given.specials)
        if name.endswith(".tiktoken") or re.match(rb"[\w+/]+=* \d+\r?\n", start):
            return tiktoken.read(path, given.pre_tokenizer, given.specials)
        if sentencepiece.is_one(start):
            return hf.with_config(sentencepiece.read(path), _config(find))
    kind = "text or a WordPiece vocabulary" if name.endswith(".txt") else "no tokenizer"
    raise InputError(f"{path} looks like {kind}; tokenmill reads BPE from {_WANTED}")


def _config(find: Find) -> dict[str, Any]:
    """tokenizer_config.json, with what `transformers` would take from the files beside it."""
    config = read_settings(find(_CONFIG))
    if hf_config.is_marked(config):
        return config
    if "added_tokens_decoder" not in config:
        for key, token in read_settings(find("special_tokens_map.json")).items():
            config[key] = token | {"__type": "AddedToken"} if isinstance(token, dict) else token
    templates = _chat_templates(find)
    if list(templates) == ["default"]:
        config["chat_template"] = templates["default"]
    elif templates:
        config["chat_template"] = [{"name": n, "template": t} for n, t in templates.items()]
    return config


def _chat_templates(find: Find) -> dict[str, str]:
    paths = {"default": find("chat_template.jinja")}
    if folder := find("additional_chat_templates/"):
        paths |= {path.stem: path for path in sorted(folder.glob("*.jinja"))}
    limit = limits.TOKENIZER_SETTINGS_BYTES
    return {name: files.read_text(path, limit) for name, path in paths.items() if path}


def _from_json(content: bytes, path: Path, find: Find) -> Model:
    config = _config(find)
    with naming(path):
        return hf.read(content, config)


def _from_pair(vocab: Path, merges: Path | None, find: Find, given: _Overrides) -> Model:
    if merges is None:
        raise InputError(f"{vocab}: found no merges.txt, merges.json or vocab.bpe beside it")
    config = _config(find)
    if config.get("add_prefix_space"):
        raise InputError(f"{find(_CONFIG)} sets add_prefix_space, which changes text")
    added = None if "added_tokens_decoder" in config else find("added_tokens.json")
    if added and files.read_tree(added, limits.TOKENIZER_FILE_BYTES):
        raise InputError(f"{added} does not say how its tokens match; name a tokenizer.json")
    owner = str(config.get("tokenizer_class") or "GPT2Tokenizer")
    if given.pre_tokenizer is None and not _GPT2_CLASSES.fullmatch(owner):
        raise InputError(
            f"{vocab} belongs to a {brief(owner)}, whose split it does not hold; name the "
            "tokenizer.json, or add --split"
        )
    model = pair.read(vocab, merges, given.spelling, given.specials)
    if given.pre_tokenizer:
        model = replace(model, pre_tokenizer=given.pre_tokenizer)
    with naming(vocab):
        return hf.with_config(model, config) if config else model
