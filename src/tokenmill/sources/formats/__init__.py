"""One module for each input format, imported when a source first needs it."""

from collections.abc import Iterator, Sequence
from functools import cache
from importlib import import_module
from typing import Protocol, cast

from tokenmill.sources.cutting import Cutter
from tokenmill.sources.pieces import LazyBlock, Piece
from tokenmill.sources.source import Source

_MODULES = {"json": "json_array", "csv": "delimited", "tsv": "delimited", "lines": "separated"}


class Format(Protocol):
    """What each of the modules has."""

    IS_SERIAL: bool  # whether one thread must parse a piece from its start, even in a plain file

    def piece_ranges(self, source: Source, piece_bytes: int) -> list[tuple[int, int]]:
        """Each piece's start, in the format's own unit, and its share of the file's size."""

    def blocks(self, piece: Piece, cutter: Cutter, columns: Sequence[str]) -> Iterator[LazyBlock]:
        """They are the same whichever `columns` are asked for beside the text."""

    def whole_rows(self, source: Source, cutter: Cutter) -> Iterator[object]:
        """Each row as Python's values. No column need be the text."""


def format_of(source: Source) -> Format:
    if source.bundle:
        return _module("bundle")
    if source.format == "text":
        return _module("separated" if source.has_rows else "plain")
    return _module(_MODULES.get(source.format, source.format))


@cache
def _module(name: str) -> Format:
    return cast(Format, import_module(f"{__name__}.{name}"))


def is_serial(source: Source) -> bool:
    """Whether a piece's blocks come from one reader, one after another."""
    return not source.bundle and (not source.is_plain or format_of(source).IS_SERIAL)
