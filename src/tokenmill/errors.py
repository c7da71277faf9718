"""The failures that tokenmill explains. Each message is one line: what, where, what to do."""

from collections.abc import Iterable


class TokenmillError(Exception):
    """A run or a check failed. The command line exits with 1."""


class InputError(TokenmillError, ValueError):
    """The call or its input is wrong. The command line exits with 2."""


class EmptyError(InputError):
    """A source holds no text."""


class VerificationError(TokenmillError):
    """A dataset is not what its manifest says."""


def nearest(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the likely one, or else all of them."""
    import difflib

    names = list(known)
    if close := difflib.get_close_matches(word.lower(), names, n=1):
        return f"did you mean {close[0]!r}?"
    return "choose from " + ", ".join(names)
