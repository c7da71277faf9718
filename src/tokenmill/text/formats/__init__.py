"""One module for each input format, imported when a source first needs it."""

from collections.abc import Iterator
from importlib import import_module
from typing import Protocol, cast

from tokenmill.text.cutting import Cutter
from tokenmill.text.pieces import LazyBlock, Piece
from tokenmill.text.source import Source

_MODULES = {"text": "plain", "jsonl": "jsonl", "csv": "delimited", "parquet": "parquet"}


class Format(Protocol):
    """What each of the modules has."""

    IS_SERIAL: bool  # whether one thread must parse a piece from its start, even in a plain file

    def piece_ranges(self, source: Source) -> list[tuple[int, int]]:
        """Each piece's start, in the format's own unit, and its share of the file's size."""

    def blocks(self, piece: Piece, cutter: Cutter) -> Iterator[LazyBlock]: ...


def format_of(source: Source) -> Format:
    return cast(Format, import_module(f"{__name__}.{_MODULES[source.format]}"))


def is_serial(source: Source) -> bool:
    """Whether a piece's blocks come from one reader, one after another."""
    return not source.is_plain or format_of(source).IS_SERIAL
