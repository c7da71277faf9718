"""Writing a tokenizer's five files.

They are streamed token by token, because a corpus of one letter makes tokens of many megabytes.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import chain
from json.encoder import encode_basestring as quoted
from pathlib import Path
from typing import Any

from tokenmill import files, limits
from tokenmill.errors import InputError
from tokenmill.tokenizer.model import Model
from tokenmill.tokenizer.spelling import spell, unspell
from tokenmill.tokenizer.splits import Split

FILE_NAMES = ("vocab.json", "merges.json", "merges.txt", "tokenizer.json", "tokenizer_config.json")
MERGES_HEADER = "#version: 0.2"
_MARK = {"saved_by": "tokenmill"}


def is_ours(folder: Path) -> bool:
    try:
        config = files.read_tree(folder / "tokenizer_config.json", limits.RECIPE_BYTES)
    except InputError:
        return False
    return isinstance(config, dict) and _MARK.items() <= config.items()


def check_destination(folder: Path, *, force: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; name a folder for the tokenizer")
    taken = [name for name in FILE_NAMES if (folder / name).exists()]
    if taken and not force and not is_ours(folder):
        raise InputError(
            f"{folder / taken[0]} exists, and tokenmill did not save it; choose another folder "
            "or add --force"
        )


def save(model: Model, folder: Path, *, force: bool = False) -> None:
    check_destination(folder, force=force)
    check_spellings(model)
    with ExitStack() as stack:
        # Installed last to first, so the mark is in place before any other file is.
        vocab, merges_json, merges_txt, tokenizer, config = (
            stack.enter_context(files.writing(folder / name)) for name in FILE_NAMES
        )
        write(vocab, vocab_json(model))
        write(merges_txt, merges_text(model))
        write(merges_json, _merges_json(merges_txt) if model.merges else ["[]\n"])
        # HF wants a special token as it is, where vocab.json spells it like any other.
        as_is = all(spell(token.encode()) == token for token in model.specials)
        entries = _blocks(vocab) if as_is else vocab_json(model, spell_specials=False)
        write(tokenizer, _tokenizer_json(model, entries, _blocks(merges_json)))
        write(config, [json.dumps(tokenizer_config(model), indent=1), "\n"])


def check_spellings(model: Model) -> None:
    for special in model.specials:
        twins = [special.encode()]
        with suppress(UnicodeEncodeError):
            twins.append(unspell(special))
        for twin in twins:
            if twin in model.ids or (twin != twins[0] and _is_special(twin, model)):
                raise InputError(
                    f"the special token {special!r} is spelled like the token {twin!r} in a "
                    "tokenizer's files, so the two would share an id; choose another"
                )


def _is_special(token: bytes, model: Model) -> bool:
    return token.decode(errors="surrogateescape") in model.specials


def write(path: Path, parts: Iterable[str]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(parts)


def vocab_json(model: Model, *, spell_specials: bool = True) -> Iterator[str]:
    as_is = {} if spell_specials else {i: token for token, i in model.specials.items()}
    yield "{"
    comma = ""
    for i in sorted(model.vocab):
        yield f"{comma}\n{quoted(as_is.get(i) or spell(model.vocab[i]))}: {i}"
        comma = ","
    yield "\n}\n"


def merges_text(model: Model) -> Iterator[str]:
    lines = (f"{spell(left)} {spell(right)}\n" for left, right in model.merges)
    return chain([MERGES_HEADER + "\n"], lines)


def tokenizer_config(model: Model) -> dict[str, Any]:
    return {
        # `GPT2Tokenizer` would swap any other split for GPT-2's, silently.
        "tokenizer_class": "PreTrainedTokenizerFast",
        "eos_token": next(iter(model.specials), None),
        "clean_up_tokenization_spaces": False,
        **_MARK,
    }


def _blocks(path: Path, start: int = 0) -> Iterator[str]:
    with path.open(encoding="utf-8", newline="") as file:
        file.read(start)
        while block := file.read(limits.MIB):
            yield block


def _merges_json(merges_txt: Path) -> Iterator[str]:
    """Rewrites merges.txt, whose only spaces and newlines are its separators."""
    held = '[\n["'
    for block in _blocks(merges_txt, start=len(MERGES_HEADER) + 1):
        yield held
        escaped = block.replace("\\", "\\\\").replace('"', '\\"')
        held = escaped.replace(" ", '", "').replace("\n", '"],\n["')
    yield held.removesuffix(',\n["') + "\n]\n"


def _tokenizer_json(model: Model, vocab: Iterable[str], merges: Iterable[str]) -> Iterator[str]:
    """Layout 1.0, which every release of `tokenizers` reads."""
    added = [
        {
            "id": token_id,
            "content": token,
            "special": True,
            "single_word": False,
            "lstrip": token in model.left_stripping,
            "rstrip": False,
            "normalized": False,
        }
        for token, token_id in model.specials.items()
    ]
    head = {
        "version": "1.0",
        "added_tokens": added,
        "pre_tokenizer": _pre_tokenizer(model.split),
        "decoder": _byte_level(use_regex=True),
    }
    yield json.dumps(head, indent=1, ensure_ascii=False).removesuffix("\n}")
    yield f',\n "model": {{"type": "BPE", "ignore_merges": {json.dumps(model.whole_words)},\n'
    yield from chain(['"vocab": '], vocab, [', "merges": '], merges, ["}}\n"])


def _pre_tokenizer(split: Split) -> dict[str, Any]:
    if split.name in ("gpt2", "none"):
        return _byte_level(use_regex=split.name == "gpt2")
    cut = {"type": "Split", "pattern": {"Regex": split.pattern}, "behavior": "Isolated"}
    steps = [cut | {"invert": False}, _byte_level(use_regex=False)]
    return {"type": "Sequence", "pretokenizers": steps}


def _byte_level(*, use_regex: bool) -> dict[str, Any]:
    return {
        "type": "ByteLevel",
        "add_prefix_space": False,
        "trim_offsets": False,
        "use_regex": use_regex,
    }
