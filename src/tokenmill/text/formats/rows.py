"""What the row formats share: finding the text column, and the limit on a row."""

from collections.abc import Sequence

from tokenmill import limits
from tokenmill.errors import InputError
from tokenmill.text.source import Source


def match_column(names: Sequence[str], wanted: str) -> str | None:
    """The column of that name or else, if only one fits, that name in another letter case."""
    if wanted in names:
        return wanted
    alike = [name for name in names if name.strip().casefold() == wanted.casefold()]
    return alike[0] if len(alike) == 1 else None


def find_column(names: Sequence[str], source: Source) -> str:
    wanted = source.reading.column
    if (name := match_column(names, wanted)) is None:
        shown = ", ".join(repr(name[:40]) for name in names[:20]) or "none"
        raise InputError(
            f"{source.label} has no column {wanted!r}; pick one with --column (it has {shown})"
        )
    if names.count(name) > 1:
        raise InputError(f"{source.label} has two columns named {name!r}; rename one")
    return name


def row_too_long(where: str) -> InputError:
    return InputError(
        f"{where} is past the limit of {limits.ROW_BYTES >> 20} MiB for a row; break it up"
    )
