"""A stream of text, whose documents end with the end-of-text token."""

from collections.abc import Callable, Iterator
from functools import partial

from tokenmill.text.block import Block, first_bad_byte, undecodable
from tokenmill.text.cutting import Cut, Cutter
from tokenmill.text.pieces import LazyBlock, Piece, byte_ranges, spans
from tokenmill.text.views import open_view, text_start

IS_SERIAL = False
piece_ranges = byte_ranges


def blocks(piece: Piece, cutter: Cutter) -> Iterator[LazyBlock]:
    view, label = open_view(piece.source), piece.source.label
    first = 0 if piece.start else text_start(view)
    end_of_text = cutter.boundaries.end_of_text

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
            opens_source=start.position == first,
        )

    for start, stop, is_last in spans(view, piece, lambda at: cutter.cut(view, at, label)):
        read = view.read_later(start.position, stop)
        needs_ending = is_last and piece.is_followed
        yield LazyBlock(
            partial(load, read, start, needs_ending),
            view.position(stop) - piece.start,
            stop - start.position,
        )


def _is_ended(text: bytes, continues: bool, end_of_text: bytes) -> bool:
    """Whether a source's last block leaves no document open, white space aside."""
    _, separator, tail = text.rpartition(end_of_text)
    return not tail.decode(errors="replace").strip() and bool(separator or not continues)
