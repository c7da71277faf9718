"""JSON Lines. Each thread finds and parses its own block."""

import codecs
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from tokenmill.limits import MIB
from tokenmill.sources.cutter import Cut, Cutter
from tokenmill.sources.formats.json_rows import JsonReader, parse_row
from tokenmill.sources.pieces import LazyBlock, Piece, byte_ranges, spans
from tokenmill.sources.source import Source
from tokenmill.sources.views import View, open_view, text_start

IS_SERIAL = False
piece_ranges = byte_ranges


def blocks(piece: Piece, cutter: Cutter, columns: Sequence[str]) -> Iterator[LazyBlock]:
    source, view = piece.source, open_view(piece.source, piece.stop)
    next_line = partial(_next_line, view, source, cutter)
    reader = JsonReader.of(source, columns, _first_lines(view, next_line))
    return spans(
        view,
        piece,
        cutter.block_bytes,
        next_line,
        lambda span: reader.load(span.read, span.start.position),
    )


def whole_rows(source: Source, cutter: Cutter) -> Iterator[object]:
    view = open_view(source)
    start = text_start(view)
    while text := view.read_later(start, _next_line(view, source, cutter, start).position)():
        yield from (parse_row(line, source, position) for line, position in _lines(text, start))
        start += len(text)


def _next_line(view: View, source: Source, cutter: Cutter, position: int) -> Cut:
    return cutter.row_cut(view, _after_newline, 1, source, position)


def _after_newline(window: bytes, start: int, stop: int) -> int | None:
    return window.find(b"\n", start, stop) + 1 or None


def _first_lines(view: View, next_line: Callable[[int], Cut]) -> Iterator[tuple[bytes, int]]:
    start = text_start(view)
    while start < MIB and (text := view.read(start, next_line(start).position)):
        yield from _lines(text, start)
        start += len(text)


def _lines(text: bytes, position: int) -> Iterator[tuple[bytes, int]]:
    """Those that are not blank, each with its offset."""
    for line in text.splitlines(keepends=True):
        if line.replace(codecs.BOM_UTF8, b"", 1).strip():
            yield line, position
        position += len(line)
