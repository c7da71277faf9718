"""A stream of text, whose documents end with the end-of-text token."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tokenmill.sources.block import Block, first_bad_byte, undecodable
from tokenmill.sources.cutting import Cutter
from tokenmill.sources.formats import separated
from tokenmill.sources.pieces import LazyBlock, Piece, Span, byte_ranges, spans
from tokenmill.sources.source import Source
from tokenmill.sources.views import open_view

IS_SERIAL = False
piece_ranges = byte_ranges


def blocks(piece: Piece, cutter: Cutter, columns: Sequence[str]) -> Iterator[LazyBlock]:
    view, label = open_view(piece.source), piece.source.label
    end_of_text = cutter.boundaries.end_of_text

    def load(span: Span) -> Block:
        text, continues = span.read(), span.start.is_inside_document
        needs_ending = span.is_last and piece.is_followed
        if needs_ending and end_of_text and not is_ended(text, continues, end_of_text):
            text += end_of_text
        return Block(
            text,
            None,
            continues,
            lambda: undecodable(label, span.start.position + first_bad_byte(text)),
            opens_source=span.is_first,
        )

    return spans(view, piece, lambda at: cutter.cut(view, at, label), load)


def whole_rows(source: Source, cutter: Cutter) -> Iterator[object]:
    return separated.whole_rows(replace(source, format="lines"), cutter)


def is_ended(text: bytes, continues: bool, end_of_text: bytes) -> bool:
    """Whether a source's last block leaves no document open, white space aside."""
    _, separator, tail = text.rpartition(end_of_text)
    return not tail.decode(errors="replace").strip() and bool(separator or not continues)
