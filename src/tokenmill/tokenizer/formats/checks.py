"""What every reader checks in a file that it cannot trust."""

import codecs
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

from tokenmill import limits
from tokenmill.errors import InputError, naming
from tokenmill.runtime import files

T = TypeVar("T")

_KINDS = {dict: "an object", list: "a list", str: "a string", int: "a whole number"}


def brief(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 60 else text[:60] + "..."


def expect(value: Any, kind: type[T], what: str) -> T:
    if type(value) is not kind:
        raise InputError(f"{what} should be {_KINDS[kind]}, not {brief(value)}")
    return value


def number(text: str, what: str) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", text):
        raise InputError(f"{what} should be a whole number, not {brief(text)}")
    return int(text)


def utf8(special: str) -> bytes:
    try:
        encoded = special.encode()
    except UnicodeEncodeError:
        raise InputError(f"the special token {brief(special)} is not valid Unicode") from None
    if len(encoded) > limits.SPECIAL_TOKEN_BYTES:
        raise InputError(
            f"the special token {brief(special)} is past the limit of "
            f"{limits.SPECIAL_TOKEN_BYTES:,} bytes"
        )
    return encoded


def by_id(ids: Iterable[Any], tokens: Iterable[T]) -> dict[int, T]:
    ids = list(ids)
    if set(map(type, ids)) - {int}:
        expect(next(i for i in ids if type(i) is not int), int, "an id")
    vocab = dict(zip(ids, tokens, strict=True))
    if len(vocab) < len(ids):
        ids.sort()
        twice = next(i for at, i in enumerate(ids) if ids[at + 1] == i)
        raise InputError(f"two tokens have the id {twice}")
    return vocab


def without_repeats(merges: list[T]) -> list[T]:
    """A merge that is listed twice has its last rank, in HF as in OpenAI's encoder."""
    return list(dict.fromkeys(reversed(merges)))[::-1]


def read_content(path: Path) -> bytes:
    return files.read_bytes(path, limits.TOKENIZER_FILE_BYTES).removeprefix(codecs.BOM_UTF8)


def read_settings(path: Path | None) -> dict[str, Any]:
    if path is None:
        return {}
    with naming(path):
        return expect(files.read_tree(path, limits.TOKENIZER_SETTINGS_BYTES), dict, "the content")
