"""Text that --separator cuts into rows."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from tokenmill import _kernel
from tokenmill.sources.block import Block, first_bad_byte, undecodable
from tokenmill.sources.cutter import Cutter
from tokenmill.sources.newlines import Finder, fold_newlines
from tokenmill.sources.pieces import LazyBlock, Piece, Span, byte_ranges, spans, whole
from tokenmill.sources.source import Source
from tokenmill.sources.views import open_view

IS_SERIAL = False
piece_ranges = byte_ranges

_LINE_END = re.compile(rb"\n|\r(?!\n)")
_BLANK_LINE = re.compile(rb"(?:\n|\r(?!\n))[ \t]{0,200}[\r\n]")
_LINES_CONTEXT = 256


def blocks(piece: Piece, cutter: Cutter, columns: Sequence[str]) -> Iterator[LazyBlock]:
    source, view = piece.source, open_view(piece.source, piece.stop)
    split, find, context = _rule(source)

    def load(span: Span) -> Block:
        start = span.start.position
        block = Block(
            span.read(),
            explain_bad_utf8=lambda: undecodable(source.label, start + first_bad_byte(span.read())),
        )
        if source.folds_newlines and source.reading.separator_string:
            block = fold_newlines(block)  # the string may hold line ends
        text, ends = split(block.text)
        return replace(block, text=text, ends=ends, fates=b"")

    cut = partial(cutter.row_cut, view, find, context, source)
    # A row may be as short as two bytes, and each takes some memory of its own.
    return spans(view, piece, cutter.block_bytes // 16 + 1, cut, load)


def whole_rows(source: Source, cutter: Cutter) -> Iterator[object]:
    for lazy in blocks(whole(source), cutter, ()):
        with (block := lazy.block()).decoding():
            rows = [row.decode() for row in block.texts()]
        yield from rows


def _rule(source: Source) -> tuple[Callable[[bytes], tuple[bytes, bytes]], Finder, int]:
    """How to split a block, how to find a cut, and how far around a cut that looks."""
    separator, keeps_blank = source.reading.separator, source.format == "lines"
    if keeps_blank or separator == "line":
        return lambda text: _kernel.split_lines(text, keeps_blank), partial(_after, _LINE_END), 1
    if separator == "paragraph":
        return _kernel.split_paragraphs, partial(_after, _BLANK_LINE), _LINES_CONTEXT
    word = str(separator).encode()
    word = fold_newlines(Block(word)).text if source.folds_newlines else word
    return lambda text: _kernel.split_parts(text, word), partial(_after_word, word), 2 * len(word)


def _after(pattern: re.Pattern[bytes], window: bytes, start: int, stop: int) -> int | None:
    match = pattern.search(window, start)
    return match.end() if match and match.start() < stop else None


def _after_word(word: bytes, window: bytes, start: int, stop: int) -> int | None:
    """In `=====`, only the first `===` is sure to be a separator, whatever came before."""
    while 0 <= (found := window.find(word, start)) < stop:
        if window.find(word, max(found - len(word) + 1, 0)) == found:
            return found + len(word)
        start = found + 1
    return None
