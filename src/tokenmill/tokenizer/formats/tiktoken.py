"""tiktoken's table of ranks: a line for each token, and no merges, split or special tokens."""

import base64
import binascii
import itertools
import re
from array import array
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from tokenmill import _kernel, limits
from tokenmill.errors import InputError, naming
from tokenmill.runtime import files
from tokenmill.tokenizer.dialects import WHOLE_TEXT, pre_tokenizer_from
from tokenmill.tokenizer.document_tokens import end_first
from tokenmill.tokenizer.formats.checks import (
    by_id,
    expect,
    number,
    utf8,
)
from tokenmill.tokenizer.model import END_OF_TEXT, Merge, Model
from tokenmill.tokenizer.normalizers import Form, Normalizer
from tokenmill.tokenizer.pretokenizers import PreTokenizer
from tokenmill.tokenizer.table import TokenTable

# What tiktoken's own code adds to OpenAI's files, by their SHA-256.
_PUBLISHED = {
    "306cd27f03c1a714eca7108e03d66b7dc042abe8c258b44c199a7ed9838dd930": (  # r50k_base
        "gpt2",
        {END_OF_TEXT: 50256},
    ),
    "94b5ca7dff4d00767bc256fdd1b27e5b17361d7b8a5f968547f9f23eb70d2069": (  # p50k_base
        "gpt2",
        {END_OF_TEXT: 50256},
    ),
    "223921b76ee99bde995b7ff738513eef100fb51d18c93597a113bcffe865b2a7": (  # cl100k_base
        "cl100k",
        {
            END_OF_TEXT: 100257,
            "<|fim_prefix|>": 100258,
            "<|fim_middle|>": 100259,
            "<|fim_suffix|>": 100260,
            "<|endofprompt|>": 100276,
        },
    ),
    "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d": (  # o200k_base
        "o200k",
        {END_OF_TEXT: 199999, "<|endofprompt|>": 200018},
    ),
}


class _ModelDefaults(NamedTuple):
    """What a model's own code adds to its ranks. The user may say otherwise."""

    split: str
    specials: str  # those that all its versions share, from the first free id on; `-` is unnamed
    form: Form | None = None
    special_count: int = 0  # with those that are only reserved


_QWEN_SPECIALS = "<|endoftext|> <|im_start|> <|im_end|>"
_MODEL_DEFAULTS = {
    "82e9d31979e92ab929cd544440f129d9ecd797b69e327f80f17e1c50d5551b55": _ModelDefaults(  # Llama 3
        "gpt4",
        "<|begin_of_text|> <|end_of_text|> - - <|finetune_right_pad_id|> - <|start_header_id|> "
        "<|end_header_id|> <|eom_id|> <|eot_id|> <|python_tag|>",
        special_count=256,
    ),
    "d0bdbaf59b0762c8c807617e2d8ea51420eb1b1de266df2495be755c8e0ed6ed": _ModelDefaults(  # Llama 4
        "o200k",
        "<|begin_of_text|> <|end_of_text|> <|fim_prefix|> <|fim_middle|> <|fim_suffix|> "
        "<|header_start|> <|header_end|> <|eom|> <|eot|>",
    ),
    "b2b1b8dfb5cc5f024bafc373121c6aba3f66f9a5a0269e243470a1de16a33186": _ModelDefaults(  # Qwen 1-3
        "qwen2", _QWEN_SPECIALS, "NFC"
    ),
    "8dde380a6405e935f5de16a99eb61c824f3f814dd1ed298784c72babb7a03cdd": _ModelDefaults(  # Qwen 3.5
        "qwen3.5", _QWEN_SPECIALS, "NFC"
    ),
}


def read(path: Path, pre_tokenizer: PreTokenizer | None, named: Sequence[str]) -> Model:
    """A special token that is `named`, and has no id yet, takes the lowest free one."""
    vocab, digest = _read_ranks(path), files.sha256(path)
    known, specials = _split_and_specials(path, digest)
    pre_tokenizer, form = known or pre_tokenizer, None
    if defaults := _MODEL_DEFAULTS.get(digest):
        pre_tokenizer = pre_tokenizer or PreTokenizer.named(defaults.split)
        form = defaults.form if pre_tokenizer.name == defaults.split else None
        if not known:
            specials = _default_specials(defaults, len(vocab))
    if pre_tokenizer is None:
        raise InputError(
            "a tiktoken file does not say how text is split; add --split or --split-pattern, and "
            "--special-token for each special token"
        )
    if new := [token for token in dict.fromkeys(named) if token not in specials]:
        taken, ordinary = {*vocab, *specials.values()}, set(vocab.values())
        free = (i for i in itertools.count() if i not in taken)
        specials |= {token: next(free) for token in new if utf8(token) not in ordinary}
    model = from_ranks(vocab, end_first(specials), pre_tokenizer)
    return replace(model, normalizer=Normalizer(form)).with_specials(named)


def _default_specials(defaults: _ModelDefaults, first: int) -> dict[str, int]:
    names = defaults.specials.split()
    names += "-" * (defaults.special_count - len(names))
    reserved = (f"<|reserved_special_token_{n}|>" for n in itertools.count())
    return {next(reserved) if name == "-" else name: i for i, name in enumerate(names, first)}


def from_ranks(vocab: dict[int, bytes], specials: dict[str, int], split: PreTokenizer) -> Model:
    """The merges that encode as tiktoken does.

    A token that no merge makes is reached only by tiktoken's look-up of the whole pre-token.
    """
    if len(set(vocab.values())) < len(vocab):
        Model(vocab)  # names the token that has two ids
    table = TokenTable.of(
        by_id([*vocab, *specials.values()], [*vocab.values(), *map(utf8, specials)])
    )
    ranks = array("I", range(table.size))
    for token_id in specials.values():
        ranks[token_id] = _kernel.NO_ID
    merges, whole_words = _kernel.recover_merges(table, ranks, False)
    if _kernel.NO_ID in array("I", merges):
        raise InputError("a merge needs a byte that has no id")
    return Model(None, None, specials, split, whole_words, table=table._replace(merges=merges))


def _read_ranks(path: Path) -> dict[int, bytes]:
    text = files.read_text(path, limits.TOKENIZER_FILE_BYTES)
    if not re.fullmatch(r"(?:[^\S\n]*+(?:\S++[^\S\n]++[0-9]{1,18}+[^\S\n]*+)?+(?:\n|\Z))*+", text):
        _refuse_first_bad_line(text)
    fields = text.split()
    try:
        tokens = [binascii.a2b_base64(field, strict_mode=True) for field in fields[::2]]
    except ValueError:
        _refuse_first_bad_line(text)
        raise
    return by_id(map(int, fields[1::2]), tokens)


def _refuse_first_bad_line(text: str) -> None:
    """Names the first line that is wrong."""
    for at, line in enumerate(text.split("\n"), 1):
        if fields := line.split():
            try:
                token, rank = fields
                binascii.a2b_base64(token, strict_mode=True)
            except ValueError:
                raise InputError(f"line {at} is not a token in base64 and its id") from None
            number(rank, f"the id on line {at}")


def settings_path(path: Path) -> Path:
    return path.with_name(path.name + ".json")


def _split_and_specials(path: Path, digest: str) -> tuple[PreTokenizer | None, dict[str, int]]:
    if (beside := settings_path(path)).exists():
        with naming(beside.name):
            tree = expect(
                files.read_tree(beside, limits.TOKENIZER_SETTINGS_BYTES), dict, "the content"
            )
            specials = expect(tree.get("special_tokens"), dict, '"special_tokens"')
            for i in specials.values():
                expect(i, int, "an id")
            return pre_tokenizer_from(expect(tree.get("pat_str"), str, '"pat_str"')), specials
    if digest in _PUBLISHED:
        name, specials = _PUBLISHED[digest]
        return PreTokenizer.named(name), dict(specials)
    return None, {}


def recover_merges(ranks: Mapping[bytes, int]) -> tuple[list[Merge], bool]:
    """The merges that encode as tiktoken does, and whether whole words must be looked up too."""
    model = from_ranks({i: token for token, i in ranks.items()}, {}, PreTokenizer.named("none"))
    return model.merges, model.whole_words


def obstacle(model: Model) -> str | None:
    """Why tiktoken would give other ids, if it would."""
    results = [result for _, _, result in model.merge_ids]
    if results != sorted(results):
        return "it takes a token's id as the priority of its merge, and these are in another order"
    merges, whole_words = recover_merges(model.ids)
    if merges != model.merges or whole_words > model.whole_words:
        return "it joins any two neighbours that make a token, and these merges do not"
    if any(a != b and a.startswith(b) for a in model.specials for b in model.specials):
        return "it does not prefer the longer of two special tokens that begin alike"
    return None


def lines(model: Model) -> Iterator[str]:
    for i in sorted(model.ids.values()):
        yield f"{base64.b64encode(model.vocab[i]).decode()} {i}\n"


def settings(model: Model) -> dict[str, Any]:
    """The other arguments of `tiktoken.Encoding`."""
    pattern = model.pre_tokenizer.pattern or WHOLE_TEXT
    # tiktoken drops the text that a pattern skips.
    if model.pre_tokenizer.name in ("custom", "superwords"):
        pattern = rf"(?:{pattern})|(?:(?!{pattern})[\s\S])+"
    return {"pat_str": pattern, "special_tokens": model.specials}
