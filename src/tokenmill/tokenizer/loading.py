"""Finding a tokenizer's files, here or on the Hub, and choosing their reader."""

import codecs
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from tokenmill import limits
from tokenmill.errors import InputError, naming
from tokenmill.options import group, option
from tokenmill.runtime import files
from tokenmill.tokenizer import saving
from tokenmill.tokenizer.formats import hf, minbpe, pair, tiktoken
from tokenmill.tokenizer.formats.checks import brief, expect, utf8
from tokenmill.tokenizer.model import Model
from tokenmill.tokenizer.options import TokenizerOptions
from tokenmill.tokenizer.pretokenizers import GPT2, PreTokenizer
from tokenmill.tokenizer.spelling import spell

Find = Callable[[str], Path | None]  # a file of a folder or a repository, if it is there

TOKENIZER_HELP = "a tokenizer's folder or file, or a model or a dataset on the Hub"

_VOCAB_NAMES = ("vocab.json", "encoder.json")
_MERGES_NAMES = ("merges.json", "merges.txt", "vocab.bpe")
_SINGLE_NAMES = ("tokenizer.model", "spiece.model", "vocab.txt")
_MAIN_NAMES = ("tokenizer.json", *_VOCAB_NAMES, *_SINGLE_NAMES)
_CONFIG = "tokenizer_config.json"
_REPO = r"[\w-][\w.-]*/[\w-][\w.-]*"
_IN_DATASET = re.compile(
    rf"(?:hf://datasets/)?({_REPO})(?:@(.+?))?(?:/tokenizer/([^/]+?)(?:/tokenizer\.json)?)?/?"
)
_GPT2_CLASSES = re.compile(r"(GPT2|Roberta|Bart)Tokenizer(Fast)?")
_WANTED = "tokenizer.json, vocab.json with merges.txt, a .tiktoken file or a minbpe .model"


@group("tokenizer")
class Loading(TokenizerOptions):
    """A tokenizer to load, and what the user adds to its files."""

    tokenizer: str = option(default="", help=TOKENIZER_HELP, metavar="TOK")
    spelling: str | None = option(
        default=None, help="how an ambiguous vocab.json spells bytes", choices=pair.SPELLINGS
    )

    def load(self, base: Path = Path(), revision: str | None = None) -> Model:
        """A relative path starts at `base`."""
        nearby = base / os.path.expanduser(self.tokenizer)
        return load(
            nearby if nearby.exists() else self.tokenizer,
            special_tokens=self.special_token,
            pre_tokenizer=self.given_pre_tokenizer(),
            spelling=self.spelling,
            revision=revision,
        )


@dataclass(frozen=True)
class _Given:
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
) -> Model:
    given = _Given(list(special_tokens or ()), pre_tokenizer, spelling)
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
    if not model.ids:
        raise InputError(f"{location}: the vocabulary is empty")
    if pre_tokenizer not in (None, model.pre_tokenizer):
        raise InputError(
            f"{location} has its own split ({model.pre_tokenizer.name}), and another would "
            "change its ids; leave out --split and --split-pattern"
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
    from tokenmill.hub import reading
    from tokenmill.hub.client import NoRepositoryError, UnreachableError

    def as_dataset() -> Find | None:
        if in_dataset and not text.startswith("hf://"):
            with suppress(NoRepositoryError, UnreachableError):
                return _in_dataset(in_dataset, revision)
        return None

    if in_model and not (in_dataset and in_dataset[3]):
        pin = f"@{revision}" if revision and not in_model[2] else ""
        find = partial(reading.model_file, in_model[1] + pin)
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
    from tokenmill.hub.reading import open_published

    repo_id, pinned, name = address.groups()
    manifest, locate = open_published(repo_id, pinned or revision)
    folders = [folder for folder in manifest.tokenizers if name in (None, folder.split("/")[1])]
    if len(folders) != 1:
        names = ", ".join(folder.split("/")[1] for folder in manifest.tokenizers)
        problem = "no such tokenizer" if name else "add /tokenizer/NAME"
        raise InputError(f"{address[0]}: {problem}; the dataset has {names}")
    return lambda file: locate(path) if (path := f"{folders[0]}/{file}") in manifest.files else None


def _in(folder: Path) -> Find:
    return lambda name: folder / name if (folder / name).exists() else None


def _first(find: Find, names: Sequence[str]) -> Path | None:
    return next(filter(None, map(find, names)), None)


def _from_folder(folder: Path, given: _Given) -> Model:
    if _first(_in(folder), ("tokenizer.json", *_VOCAB_NAMES)) is None:
        patterns = ("tokenizer/*/tokenizer.json", "*.tiktoken", "*.model", "*vocab*.json", "*.pkl")
        found = [path for pattern in patterns for path in sorted(folder.glob(pattern))]
        if len(found) == 1:
            return _from_file(found[0], given)
        if found:
            raise InputError(f"{folder}: name one of {', '.join(map(str, found[:6]))}")
    return _from_named_files(_in(folder), given, folder)


def _from_named_files(find: Find, given: _Given, location: object) -> Model:
    if path := find("tokenizer.json"):
        return _from_json(_tree(path), path, find)
    if vocab := _first(find, _VOCAB_NAMES):
        return _from_pair(vocab, _first(find, _MERGES_NAMES), find, given)
    if path := _first(find, _SINGLE_NAMES):
        return _from_file(path, given)
    raise InputError(f"{location} holds no tokenizer; tokenmill reads {_WANTED}")


def _from_file(path: Path, given: _Given) -> Model:
    name, find = path.name.lower(), _in(path.parent)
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
    if name in saving.FILE_NAMES and saving.is_ours(path.parent) and find("tokenizer.json"):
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
        tree = _tree(path)
        if isinstance(tree, dict) and (
            isinstance(tree.get("model"), dict) or name == "tokenizer.json"
        ):
            return _from_json(tree, path, find)
        stem = re.sub("(?i)vocab", "merges", path.stem)
        beside = [stem + ".json", stem + ".txt"] if stem != path.stem else []
        return _from_pair(path, _first(find, (*beside, *_MERGES_NAMES)), find, given)
    with naming(path):
        if start.startswith(b"minbpe"):
            return minbpe.read(path)
        if name.endswith(".tiktoken") or re.match(rb"[\w+/]+=* \d+\r?\n", start):
            return tiktoken.read(path, given.pre_tokenizer, given.specials)
    kind = {".model": "a SentencePiece model", ".txt": "text or a WordPiece vocabulary"}
    raise InputError(
        f"{path} looks like {kind.get(path.suffix.lower(), 'no tokenizer')}; tokenmill reads "
        f"byte-level BPE from {_WANTED}"
    )


def _tree(path: Path) -> Any:
    return files.read_tree(path, limits.TOKENIZER_FILE_BYTES)


def _config(find: Find) -> dict[str, Any]:
    if (path := find(_CONFIG)) is None:
        return {}
    with naming(path):
        return expect(files.read_tree(path, limits.TOKENIZER_SETTINGS_BYTES), dict, "the content")


def _from_json(tree: Any, path: Path, find: Find) -> Model:
    config = _config(find)
    with naming(path):
        return hf.read(expect(tree, dict, "the content"), config)


def _from_pair(vocab: Path, merges: Path | None, find: Find, given: _Given) -> Model:
    if merges is None:
        raise InputError(f"{vocab}: found no merges.txt, merges.json or vocab.bpe beside it")
    config = _config(find)
    if config.get("add_prefix_space"):
        raise InputError(f"{find(_CONFIG)} sets add_prefix_space, which changes text")
    if (added := find("added_tokens.json")) and _tree(added):
        raise InputError(f"{added} does not say how its tokens match; name a tokenizer.json")
    owner = str(config.get("tokenizer_class") or "GPT2Tokenizer")
    if given.pre_tokenizer is None and not _GPT2_CLASSES.fullmatch(owner):
        raise InputError(
            f"{vocab} belongs to a {brief(owner)}, whose split it does not hold; name the "
            "tokenizer.json, or add --split"
        )
    model = pair.read(vocab, merges, given.spelling, given.specials)
    return (
        replace(model, pre_tokenizer=given.pre_tokenizer)
        if given.pre_tokenizer not in (None, GPT2)
        else model
    )


def disagreements(folder: Path) -> Iterator[str]:
    """Each way in which the five saved files are damaged or contradict each other."""
    main = folder / "tokenizer.json"
    try:
        tree = _tree(main)
        model = _from_json(tree, main, lambda name: None)
    except InputError as error:
        yield error.message
        return
    decoder = tree.get("decoder")
    if not isinstance(decoder, dict) or decoder.get("type") != "ByteLevel":
        yield f"{main}: its decoder is not ByteLevel"
    for key in ("truncation", "padding", "post_processor"):
        if tree.get(key):
            yield f"{main}: its {key} would change the ids in HF"
    del tree

    def config(path: Path) -> Any:
        return {key: _config(lambda name: path).get(key) for key in saving.tokenizer_config(model)}

    merges = [[spell(left), spell(right)] for left, right in model.merges]
    for name, read, wanted in (
        ("vocab.json", _tree, {spell(token): i for i, token in model.vocab.items()}),
        ("merges.json", _tree, merges),
        ("merges.txt", lambda path: [line.split(" ") for line in pair.merge_entries(path)], merges),
        (_CONFIG, config, saving.tokenizer_config(model)),
    ):
        try:
            if (found := read(folder / name)) != wanted:
                yield f"{folder / name} disagrees with tokenizer.json: {_difference(found, wanted)}"
        except InputError as error:
            yield error.message


def _difference(found: Any, wanted: Any) -> str:
    if type(found) is not type(wanted):
        return f"it holds {brief(found)}"
    if isinstance(wanted, list):
        found, wanted = (dict(enumerate(merges)) for merges in (found, wanted))
    key = next(k for k in wanted | found if k not in found or found[k] != wanted.get(k, ...))
    entry = f"merge {key}" if isinstance(key, int) else brief(key)
    has, needs = (brief(side[key]) if key in side else "absent" for side in (found, wanted))
    return f"{entry} is {has} here and {needs} there"
