"""Sources as pieces, which machines share out, and pieces as chunks, which threads share out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from tokenmill.text.block import BLOCK_BYTES, Block, first_bad_byte, undecodable
from tokenmill.text.cutting import Cut, Cutter
from tokenmill.text.source import Source
from tokenmill.text.views import View, open_view, text_start

PIECE_BYTES = 32 << 20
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
    is_followed: bool = False  # by another source
    skip: int = 0  # chunks that an earlier run has done

    @property
    def is_stream(self) -> bool:
        """Whether its chunks come from one reader, one after another."""
        return not self.source.is_plain or self.source.format in ("csv", "parquet")


class Chunk(NamedTuple):
    load: Callable[[], Block]  # for any thread to call
    reached: int  # how far into the piece's stored bytes it ends
    size: int  # about the bytes of its text


def plan(sources: Sequence[Source]) -> list[Piece]:
    pieces: list[Piece] = []
    for number, source in enumerate(sources):
        if source.format == "parquet":
            from tokenmill.text.parquet import row_group_ranges

            ranges = row_group_ranges(source, PIECE_BYTES)
        elif source.is_plain and source.format != "csv":
            starts = range(0, source.size, PIECE_BYTES)
            ranges = [(start, min(PIECE_BYTES, source.size - start)) for start in starts]
        else:
            ranges = [(0, source.size)]
        stops = [*(start for start, _ in ranges[1:]), None]
        for (start, size), stop in zip(ranges, stops, strict=False):
            pieces.append(
                Piece(len(pieces), number, source, size, start, stop, number + 1 < len(sources))
            )
    return pieces


def into_tasks(pieces: Sequence[Piece], slots: int) -> list[list[Piece]]:
    """Runs of consecutive pieces: one for a lone worker, and several for each of many."""
    if slots == 1:
        return [list(pieces)]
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


def spans(view: View, piece: Piece, cut: Callable[[int], Cut]) -> Iterator[tuple[Cut, int, bool]]:
    """A piece's blocks: each one's start, its stop, and whether the source ends there."""
    start = cut(piece.start) if piece.start else Cut(text_start(view))
    end = None if piece.stop is None else cut(piece.stop).position
    while start.position != end and view.read(start.position, start.position + 1):
        goal = start.position + BLOCK_BYTES
        if end is not None and goal >= end:
            stop = Cut(end)
        elif view.read(goal, goal + 1):
            stop = cut(goal)
        else:
            stop = Cut(start.position + len(view.read(start.position, goal)))
        if end is not None and stop.position > end:
            stop = Cut(end)
        yield start, stop.position, not view.read(stop.position, stop.position + 1)
        start = stop


def text_chunks(piece: Piece, cutter: Cutter, end_of_text: bytes | None) -> Iterator[Chunk]:
    view, label = open_view(piece.source), piece.source.label

    def load(read: Callable[[], bytes], start: Cut, needs_ending: bool) -> Block:
        text = read()
        if (
            needs_ending
            and end_of_text
            and not _is_ended(text, start.is_inside_document, end_of_text)
        ):
            text += end_of_text
        return Block(
            text,
            None,
            start.is_inside_document,
            lambda: undecodable(label, start.position + first_bad_byte(text)),
        )

    for start, stop, is_last in spans(view, piece, lambda at: cutter.cut(view, at, label)):
        read = view.claim(start.position, stop)
        needs_ending = is_last and piece.is_followed
        yield Chunk(
            partial(load, read, start, needs_ending),
            view.position(stop) - piece.start,
            stop - start.position,
        )


def _is_ended(text: bytes, continues: bool, end_of_text: bytes) -> bool:
    """Whether a source's last block leaves no document open, white space aside."""
    _, separator, tail = text.rpartition(end_of_text)
    return not tail.decode(errors="replace").strip() and bool(separator or not continues)
