"""Writing a tokenizer's five files.

The kernel spells the tokens as it writes, because a corpus of one letter makes tokens of many
megabytes.
"""

import json
from collections.abc import Callable
from contextlib import ExitStack, suppress
from itertools import chain
from json.encoder import encode_basestring as quoted
from pathlib import Path
from typing import Any

from tokenmill import _kernel, limits
from tokenmill.errors import InputError
from tokenmill.runtime import files
from tokenmill.tokenizer.model import Model
from tokenmill.tokenizer.pretokenizers import PreTokenizer
from tokenmill.tokenizer.spelling import ALPHABET, unspell

Write = Callable[[bytes], object]

_IN_JSON = [quoted(letter)[1:-1] for letter in ALPHABET]
FILE_NAMES = ("vocab.json", "merges.json", "merges.txt", "tokenizer.json", "tokenizer_config.json")
_MARK = {"saved_by": "tokenmill"}


def is_ours(folder: Path) -> bool:
    try:
        config = files.read_tree(folder / "tokenizer_config.json", limits.TOKENIZER_SETTINGS_BYTES)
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
        paths = [stack.enter_context(files.writing(folder / name)) for name in FILE_NAMES]
        vocab, merges_json, merges_txt, tokenizer, config = (
            stack.enter_context(path.open("wb")).write for path in paths
        )
        write_vocab(model, vocab, spell_specials=True)
        _write_merges_json(model, merges_json)
        write_merges_text(model, merges_txt)
        write_tokenizer_json(model, tokenizer)
        config(json.dumps(tokenizer_config(model), indent=1).encode() + b"\n")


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


def write_vocab(model: Model, write: Write, *, spell_specials: bool = False) -> None:
    """HF wants a special token as it is, where our vocab.json spells it like any other."""
    tokens = dict(sorted(model.vocab.items()))
    endings = {token_id: b'": %d,\n"' % token_id for token_id in tokens}
    for special, token_id in () if spell_specials else model.specials.items():
        tokens[token_id] = b""
        endings[token_id] = quoted(special)[1:-1].encode() + endings[token_id]
    write(b'{\n"')
    _kernel.write_spelled(write, _IN_JSON, tokens.values(), endings.values())
    write(endings[max(endings)].removesuffix(b',\n"') + b"\n}\n")


def write_merges_text(model: Model, write: Write) -> None:
    write(b"#version: 0.2\n")
    _kernel.write_spelled(write, list(ALPHABET), chain.from_iterable(model.merges), [b" ", b"\n"])
    write(b"\n" if model.merges else b"")


def _write_merges_json(model: Model, write: Write) -> None:
    write(b'[\n["' if model.merges else b"[")
    joints = [b'", "', b'"],\n["']
    _kernel.write_spelled(write, _IN_JSON, chain.from_iterable(model.merges), joints)
    write(b'"]\n]\n' if model.merges else b"\n]\n")


def tokenizer_config(model: Model) -> dict[str, Any]:
    return {
        # `GPT2Tokenizer` would swap any other split for GPT-2's, silently.
        "tokenizer_class": "PreTrainedTokenizerFast",
        "eos_token": model.separator,
        "clean_up_tokenization_spaces": False,
        **_MARK,
    }


def write_tokenizer_json(model: Model, write: Write) -> None:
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
        "pre_tokenizer": pre_tokenizer_json(model.pre_tokenizer),
        "decoder": _byte_level(use_regex=True),
    }
    write(json.dumps(head, indent=1, ensure_ascii=False).removesuffix("\n}").encode())
    whole_words = json.dumps(model.whole_words).encode()
    write(b',\n "model": {"type": "BPE", "ignore_merges": %b,\n"vocab": ' % whole_words)
    write_vocab(model, write)
    write(b', "merges": ')
    _write_merges_json(model, write)
    write(b"}}\n")


def pre_tokenizer_json(pre_tokenizer: PreTokenizer) -> dict[str, Any]:
    if pre_tokenizer.name in ("gpt2", "none"):
        return _byte_level(use_regex=pre_tokenizer.name == "gpt2")
    cut = {"type": "Split", "pattern": {"Regex": pre_tokenizer.pattern}, "behavior": "Isolated"}
    steps = [cut | {"invert": False}, _byte_level(use_regex=False)]
    return {"type": "Sequence", "pretokenizers": steps}


def _byte_level(*, use_regex: bool) -> dict[str, Any]:
    return {
        "type": "ByteLevel",
        "add_prefix_space": False,
        "trim_offsets": False,
        "use_regex": use_regex,
    }
