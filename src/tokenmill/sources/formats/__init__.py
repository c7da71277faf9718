"""One module for each input format, imported when a source first needs it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from importlib import import_module
from typing import Protocol, cast

from tokenmill.sources.block import Block
from tokenmill.sources.cells import Cells
from tokenmill.sources.cutter import Cutter
from tokenmill.sources.formats.rows import finish_rows
from tokenmill.sources.formats.stop import up_to
from tokenmill.sources.pieces import LazyBlock, Piece, one_range
from tokenmill.sources.source import Source

_CHAT_BLOCK_BYTES = 1 << 18  # Rendered and encoded, rows take some twenty times their size.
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


def piece_ranges(source: Source, piece_bytes: int) -> list[tuple[int, int]]:
    """Only a reader that has started at the first document can know where --limit stops it."""
    return (one_range if source.stop else format_of(source).piece_ranges)(source, piece_bytes)


def read_blocks(piece: Piece, cutter: Cutter, columns: Sequence[str] = ()) -> Iterator[LazyBlock]:
    """A piece's blocks, whatever its format."""
    source = piece.source
    if source.stop and source.stop.documents is not None:
        cutter = cutter.for_first(source.stop.text_bytes)
    if source.is_chat:
        cutter = cutter._replace(block_bytes=min(cutter.block_bytes, _CHAT_BLOCK_BYTES))
    blocks = format_of(source).blocks(piece, cutter, columns)
    if source.has_rows and not source.bundle:
        blocks = (lazy.then(partial(finish_rows, source, cutter.boundaries)) for lazy in blocks)
    if partitions := {name: value for name, value in source.partitions if name in columns}:
        blocks = (lazy.then(partial(_with_partitions, partitions)) for lazy in blocks)
    if source.stop and source.stop.documents is not None:
        return up_to(source.stop, blocks)
    return blocks


def _with_partitions(partitions: Mapping[str, str | None], block: Block) -> Block:
    """A column that the file itself has wins over a folder's name."""
    cells = {name: Cells.of([value] * len(block)) for name, value in partitions.items()}
    return replace(block, columns={**cells, **block.columns})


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
