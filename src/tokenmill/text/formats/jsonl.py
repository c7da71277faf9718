"""JSON Lines. Each thread has the kernel parse its own block, with no Python object per row."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from tokenmill import _kernel, limits
from tokenmill.errors import InputError
from tokenmill.text.block import BLOCK_BYTES, Block, first_bad_byte, undecodable
from tokenmill.text.cutting import Cut, Cutter, search
from tokenmill.text.formats.rows import find_column
from tokenmill.text.pieces import LazyBlock, Piece, byte_ranges, spans
from tokenmill.text.source import Source
from tokenmill.text.views import View, open_view, text_start

IS_SERIAL = False
piece_ranges = byte_ranges

_TOO_DEEP = f"is nested deeper than the limit of {limits.NESTING} levels"


def blocks(piece: Piece, cutter: Cutter) -> Iterator[LazyBlock]:
    source = piece.source
    view = open_view(source)

    def next_line(position: int) -> Cut:
        if (found := search(view, _after_newline, 1, position, cutter.longest)) is None:
            raise cutter.too_long(f"{source.label}: the row at offset {position}", limits.ROW_BYTES)
        return Cut(found)

    if (column := _column(source, view, next_line)) is None:
        return
    for start, stop, _ in spans(view, piece, next_line):
        read = view.read_later(start.position, stop)
        yield LazyBlock(
            partial(_load, read, source, column, start.position),
            view.position(stop) - piece.start,
            stop - start.position,
        )


def _after_newline(window: bytes, start: int, stop: int) -> int | None:
    return window.find(b"\n", start, stop) + 1 or None


def _column(source: Source, view: View, next_line: Callable[[int], Cut]) -> str | None:
    """The text column, as the first row spells it."""
    start = text_start(view)
    while text := view.read(start, next_line(start).position):
        for line in text.splitlines(keepends=True):
            if line.strip():
                return find_column(list(_parse_row(line, source, start)), source)
            start += len(line)
    return None


def _load(read: Callable[[], bytes], source: Source, column: str, offset: int) -> Block:
    data = read()
    try:
        text, row_ends = _kernel.json_rows(
            data,
            column.encode(errors="surrogatepass"),
            limits.NESTING,
            source.reading.newlines == "lf",
        )
    except _kernel.BadRow as error:
        start = int(str(error))
        raise _explain(data[start:].splitlines()[0], source, column, offset + start) from None
    return Block(
        text,
        row_ends,
        explain_bad_utf8=lambda: undecodable(source.label, offset + first_bad_byte(read())),
    )


def _explain(line: bytes, source: Source, column: str, position: int) -> InputError:
    """Why the kernel has refused a row."""
    row = _parse_row(line, source, position)
    if not isinstance(text := row.get(column), str):
        found = f"{json.dumps(text)[:40]} in" if column in row else "no column"
        return _fault(source, position, f"has {found} {column!r}, where text should be")
    if any("\ud800" <= char <= "\udfff" for char in text):
        return _fault(source, position, "escapes half a surrogate pair, which is not text")
    if [key for key, _ in json.loads(line, object_pairs_hook=list)].count(column) > 1:
        return _fault(source, position, f"has two columns named {column!r}")
    return _fault(source, position, _TOO_DEEP)


def _parse_row(line: bytes, source: Source, position: int) -> dict[str, Any]:
    try:
        row = json.loads(line.decode())
    except UnicodeDecodeError as error:
        raise undecodable(source.label, position + error.start) from None
    except RecursionError:
        raise _fault(source, position, _TOO_DEEP) from None
    except ValueError as error:
        cause = getattr(error, "msg", error)
        raise _fault(source, position, f"is not one JSON object on a line ({cause})") from None
    if not isinstance(row, dict):
        raise _fault(source, position, "is not one JSON object on a line")
    return row


def _fault(source: Source, position: int, problem: str) -> InputError:
    view, line = open_view(source), 1
    for start in range(0, position, BLOCK_BYTES):
        line += view.read_later(start, min(start + BLOCK_BYTES, position))().count(b"\n")
    return InputError(f"{source.label}: line {line} {problem}; mend or remove that row")
