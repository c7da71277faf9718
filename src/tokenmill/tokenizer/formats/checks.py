"""What every reader checks in a file that it cannot trust."""

import re
from collections.abc import Iterable
from typing import Any, TypeVar

from tokenmill import limits
from tokenmill.errors import InputError

T = TypeVar("T")

_END_NAMES = (
    r"(?i)\W+end[\W_]?of[\W_]?(text|sentence|sequence|document)\W+",
    r"(?i)\W+eo[sd]\W+",
    "</s>",
)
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


def end_of_text_first(specials: dict[str, int], stated: object = None) -> dict[str, int]:
    """A pretraining name beats the `stated` one, which in a chat model only ends a turn."""
    usual = [name for name in specials if name in ("<|endoftext|>", "<|end_of_text|>", "</s>")]
    choices = [*sorted(usual, key=specials.__getitem__), stated, "<eos>", "[EOS]"]
    return put_first(specials, next((n for n in choices if n in list(specials)), None))


def own_end_of_text(
    specials: dict[str, int], stated: object = None, closing: object = None
) -> str | None:
    """The token that ends a model's documents, if any sign points to one.

    `closing` is what its files put after each text, and `stated` is their `eos_token`, which in a
    chat model only ends a turn.
    """
    usual = [name for form in _END_NAMES for name in specials if re.fullmatch(form, name)]
    choices = [closing, stated if stated in usual else None, *usual, stated]
    return next((name for choice in choices for name in specials if name == choice), None)


def put_first(specials: dict[str, int], first: object) -> dict[str, int]:
    return dict(sorted(specials.items(), key=lambda item: item[0] != first))
