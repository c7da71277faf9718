"""Sources as pieces, which machines share out, and pieces as blocks, which threads share out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from tokenmill.sources.block import Block
from tokenmill.sources.cutter import Cut
from tokenmill.sources.source import Source
from tokenmill.sources.views import View, text_start

_LARGEST_TASK = 4 << 30


@dataclass(frozen=True)
class Piece:
    index: int
    source_index: int
    source: Source
    size: int  # as stored
    # Bytes, each moved on to the next cut, or Parquet's row groups. None is the source's end.
    start: int = 0
    stop: int | None = None
    is_alone: bool = False  # whether its source is a whole corpus, whose order is kept
    skip: int = 0  # blocks that an earlier run has done


class LazyBlock(NamedTuple):
    """A block that has been found, but not yet read or parsed."""

    load: Callable[[], Block]  # for any thread to call
    reached: int  # how far into the piece's stored bytes it ends
    size: int  # about the bytes of its text
    replacements: int = 0  # that decoding it made

    @classmethod
    def ready(cls, block: Block, reached: int, replacements: int = 0) -> "LazyBlock":
        return cls(lambda: block, reached, len(block.text), replacements)

    def then(self, change: Callable[[Block], Block]) -> "LazyBlock":
        return self._replace(load=lambda: change(self.load()))

    def block(self) -> Block:
        return self.load().logged(replacements=self.replacements)


class Span(NamedTuple):
    """The bytes of one block."""

    read: Callable[[], bytes]
    start: Cut
    is_first: bool  # in its source
    is_last: bool


def whole(source: Source) -> Piece:
    return Piece(0, 0, source, source.size)


def one_range(source: Source, piece_bytes: int) -> list[tuple[int, int]]:
    """The start and size of the only piece, for a format that is read from its start."""
    return [(0, source.size)]


def byte_ranges(source: Source, piece_bytes: int) -> list[tuple[int, int]]:
    """The start and size of each piece, for a format that can be entered at any byte."""
    if not source.is_plain:
        return one_range(source, piece_bytes)
    starts = range(0, source.size, piece_bytes)
    return [(start, min(piece_bytes, source.size - start)) for start in starts]


def into_tasks(pieces: Sequence[Piece], slots: int) -> list[list[Piece]]:
    """Runs of consecutive pieces: several for each slot, so that no slot is left idle."""
    target = min(sum(piece.size for piece in pieces) // (4 * slots), _LARGEST_TASK)
    tasks: list[list[Piece]] = []
    size = target
    for piece in pieces:
        if size >= target:
            tasks.append([])
            size = 0
        tasks[-1].append(piece)
        size += piece.size
    return tasks


def spans(
    view: View,
    piece: Piece,
    block_bytes: int,
    cut: Callable[[int], Cut],
    load: Callable[[Span], Block],
) -> Iterator[LazyBlock]:
    """A piece's blocks, for a format in which a cut can be found from any byte."""
    start = cut(piece.start) if piece.start else Cut(text_start(view))
    end = None if piece.stop is None else cut(piece.stop).position
    is_first = not piece.start
    while start.position != end and view.read(start.position, start.position + 1):
        goal = start.position + (1 if start.is_fixed else block_bytes)  # not past the next such cut
        if end is not None and goal >= end:
            stop = Cut(end)
        elif view.read(goal, goal + 1):
            stop = cut(goal)
        else:
            stop = Cut(start.position + len(view.read(start.position, goal)))
        if end is not None and stop.position > end:
            stop = Cut(end)
        is_last = not view.read(stop.position, stop.position + 1)
        read = view.read_later(start.position, stop.position)
        yield LazyBlock(
            partial(load, Span(read, start, is_first, is_last)),
            view.position(stop.position) - piece.start,
            stop.position - start.position,
            view.take_replacements(),
        )
        start, is_first = stop, False
