"""The special tokens that open and end a document."""

import re
from collections.abc import Collection

NO_BOS = "none"  # the value of `--bos` under which nothing opens a document

_END_NAMES = (
    r"(?i)\W+end[\W_]?of[\W_]?(text|sentence|sequence|document)\W+",
    r"(?i)\W+eo[sd]\W+",
    "</s>",
)


def tokens_spelled(bos: str | None, specials: Collection[str]) -> list[str]:
    """The special tokens that `bos` spells, in order. None at all if it holds any other text.

    Most tokenizers open a document with one token, but Whisper's opens it with two.
    """
    if not bos or not (held := [token for token in specials if token in bos]):
        return []
    tokens = re.findall("|".join(map(re.escape, sorted(held, key=len, reverse=True))), bos)
    return tokens if "".join(tokens) == bos else []


def default_end(
    specials: Collection[str], stated: object = None, closing: object = None
) -> str | None:
    """The token that ends a model's documents, if any sign points to one.

    `closing` is the token that its files put after each text. `stated` is their `eos_token`, which
    comes after the usual names because in a chat model it only ends a turn.
    """
    usual = [name for form in _END_NAMES for name in specials if re.fullmatch(form, name)]
    choices = [closing, stated if stated in usual else None, *usual, stated]
    return next((name for choice in choices for name in specials if name == choice), None)


def put_first(specials: dict[str, int], first: object) -> dict[str, int]:
    return dict(sorted(specials.items(), key=lambda item: item[0] != first))


def end_first(specials: dict[str, int]) -> dict[str, int]:
    """For a bare list of tokens. If none is named like an end, its first token is the end."""
    return put_first(specials, default_end(specials))
