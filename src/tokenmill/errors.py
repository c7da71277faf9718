"""The failures that tokenmill explains. Each message is one line: what, where, what to do.

A message is written for the command line, and names an option by its flag: `--errors replace`.
That is `error.message`. Python's users see `str(error)`, which names the keyword instead:
`errors="replace"`.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager

CHOICES: dict[str, Collection[str]] = {}  # by keyword; declaring an option adds its own
_SWITCHES = {"chat", "dry_run", "force", "full", "no_verify", "private", "public", "retrain"}
# What stands in quotes is the user's text, and what stands in backticks is a shell command.
_QUOTED_OR_FLAG = re.compile(
    r"""(?<!\w)'[^']*'|"[^"]*"|`[^`]*`|(?<![^\s(])--([a-z]+(?:-[a-z]+)*)(?![\w/-]|\.\w)"""
    r"( \w+(?:[.-]\w+)*)?"
)


class TokenmillError(Exception):
    """A run or a check failed. The command line exits with 1."""

    @property
    def message(self) -> str:
        return super().__str__()

    def __str__(self) -> str:
        return with_keywords(self.message)


class InputError(TokenmillError, ValueError):
    """The call or its input is wrong. The command line exits with 2."""


class EmptyError(InputError):
    """A source holds no text."""


class UnfinishedError(InputError):
    """A folder or a repository has no manifest."""


class VerificationError(TokenmillError):
    """A dataset is not what its manifest says."""


class UnexpectedError(VerificationError):
    """A dataset is sound, but is not the one that its recipe expects."""


def with_keywords(message: str) -> str:
    """Turns `give --valid, or --holdout 0` into `give valid, or holdout=0`."""
    return _QUOTED_OR_FLAG.sub(_as_keyword, message)


def _as_keyword(match: re.Match[str]) -> str:
    if match[1] is None:
        return match[0]
    keyword, following = match[1].replace("-", "_"), match[2] or ""
    if keyword in _SWITCHES:
        return f"{keyword}=True{following}"
    if following[1:] in CHOICES.get(keyword, ()):
        return f'{keyword}="{following[1:]}"'
    if following[1:2].isdigit():
        return f"{keyword}={following[1:]}"
    return ("special_tokens" if keyword == "special_token" else keyword) + following


@contextmanager
def naming(place: object) -> Iterator[None]:
    """Puts a file's or a table's name before any refusal from the block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error.message.removeprefix(f'{place}: ')}") from None


def nearest(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the likely one, or else all of them."""
    import difflib

    names = list(known)
    if close := difflib.get_close_matches(word.lower(), names, n=1):
        return f"did you mean {close[0]!r}?"
    return "choose from " + ", ".join(names)
