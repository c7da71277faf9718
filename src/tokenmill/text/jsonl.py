"""JSON Lines. Each thread has Arrow parse its own chunk, with no Python object per row."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow
import pyarrow.json

from tokenmill import limits
from tokenmill.errors import InputError
from tokenmill.text.block import BLOCK_BYTES, Block, undecodable
from tokenmill.text.cutting import Cut, Cutter, search
from tokenmill.text.pieces import Chunk, Piece, spans
from tokenmill.text.rows import block_of, find_column
from tokenmill.text.source import Source
from tokenmill.text.views import View, open_view, text_start


def chunks(piece: Piece, cutter: Cutter) -> Iterator[Chunk]:
    source = piece.source
    view = open_view(source)

    def next_line(position: int) -> Cut:
        if (found := search(view, _after_newline, 1, position, cutter.longest)) is None:
            raise cutter.too_long(f"{source.label}: the row at offset {position}", limits.ROW_BYTES)
        return Cut(found)

    if (column := _column(source, view, next_line)) is None:
        return
    for start, stop, _ in spans(view, piece, next_line):
        read = view.claim(start.position, stop)
        yield Chunk(
            partial(_load, read, source, column, start.position), view.position(stop) - piece.start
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
    if data.isspace():
        return Block.of_rows([])
    blame = partial(_first_fault, data, source, column, offset)
    if not data.lstrip().startswith(b"{"):  # Arrow crashes on a chunk that opens with `null`
        raise blame()
    try:
        table = pyarrow.json.read_json(
            pyarrow.BufferReader(data),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            pyarrow.json.ParseOptions(
                explicit_schema=pyarrow.schema([(column, pyarrow.large_string())]),
                unexpected_field_behavior="ignore",
            ),
        )
    except pyarrow.ArrowInvalid as error:
        raise blame(str(error)) from None
    strings = table.column(0)
    if strings.null_count:
        raise blame()
    whole = strings.chunk(0) if strings.num_chunks == 1 else strings.combine_chunks()
    return replace(block_of(whole, source), blame=blame)


def _first_fault(
    data: bytes, source: Source, column: str, offset: int, cause: str = ""
) -> InputError:
    """Goes through a chunk that has failed line by line, to say where and why."""
    position = offset
    for line in data.splitlines(keepends=True):
        if line.strip():
            try:
                row = _parse_row(line, source, position)
            except InputError as error:
                return error
            if not isinstance(text := row.get(column), str):
                found = f"{json.dumps(text)[:40]} in" if column in row else "no column"
                return _fault(source, position, f"has {found} {column!r}, where text should be")
            if not text.isascii() and any("\ud800" <= char <= "\udfff" for char in text):
                return _fault(source, position, "escapes half a surrogate pair, which is not text")
        position += len(line)
    return _fault(source, offset, f"or one soon after cannot be read ({cause})")


def _parse_row(line: bytes, source: Source, position: int) -> dict[str, Any]:
    try:
        row = json.loads(line.decode())
    except UnicodeDecodeError as error:
        raise undecodable(source.label, position + error.start) from None
    except RecursionError:
        raise _fault(source, position, "is nested too deeply") from None
    except ValueError as error:
        cause = getattr(error, "msg", error)
        raise _fault(source, position, f"is not one JSON object on a line ({cause})") from None
    if not isinstance(row, dict):
        raise _fault(source, position, "is not one JSON object on a line")
    return row


def _fault(source: Source, position: int, problem: str) -> InputError:
    view, line = open_view(source), 1
    for start in range(0, position, BLOCK_BYTES):
        line += view.claim(start, min(start + BLOCK_BYTES, position))().count(b"\n")
    return InputError(f"{source.label}: line {line} {problem}; mend or remove that row")
