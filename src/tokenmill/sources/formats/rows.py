"""What the row formats share: finding a column, bad rows, and the limit on a row."""

from collections.abc import Sequence
from dataclasses import replace

from tokenmill import limits
from tokenmill.errors import InputError
from tokenmill.sources.block import BAD_ROW, Block, first_bad_byte
from tokenmill.sources.source import Source


def match_column(names: Sequence[str], wanted: str) -> str | None:
    """The column of that name or else, if only one fits, that name in another letter case."""
    if wanted in names:
        return wanted
    alike = [name for name in names if name.strip().casefold() == wanted.casefold()]
    return alike[0] if len(alike) == 1 else None


def find_column(names: Sequence[str], source: Source, hint: str) -> str:
    if (name := match_column(names, source.reading.text_column)) is None:
        raise no_column(names, source, hint)
    if names.count(name) > 1:
        raise InputError(f"{source.label} has two columns named {name!r}; pick another")
    return name


def no_column(names: Sequence[str], source: Source, hint: str = "") -> InputError:
    shown = ", ".join(repr(name[:40]) for name in names[:20]) or "none"
    return InputError(
        f"{source.label} has no column {source.reading.text_column!r}; pick one with --column "
        f"(it has {shown}){hint}"
    )


def bad_row_advice(source: Source) -> str:
    """A file on the Hub is not the user's to mend."""
    return f"{'' if source.revision else 'mend it, or '}pass over such rows with --bad-rows skip"


def row_too_long(where: str) -> InputError:
    return InputError(
        f"{where} is past the limit of {limits.ROW_BYTES >> 20} MiB for a row; break it up"
    )


def without_undecodable(block: Block, source: Source) -> Block:
    """Under --bad-rows skip, a row that is not UTF-8 is passed over too."""
    if source.reading.bad_rows == "stop" or first_bad_byte(block.text) == len(block.text):
        return block
    rows = block.texts()
    return with_rows(block, [row if first_bad_byte(row) == len(row) else None for row in rows])


def with_rows(block: Block, rows: Sequence[bytes | None]) -> Block:
    """The block with a new text for each row. None passes over the row as a bad one."""
    kept = Block.of([row or b"" for row in rows])
    block = block.with_fate(bytes(row is None for row in rows), BAD_ROW)
    return replace(block, text=kept.text, ends=kept.ends)
