"""JSON as one array, as objects that span lines, or as one object that holds a table.

One thread finds the rows, and all parse them.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice

from tokenmill import _kernel, limits
from tokenmill.errors import InputError
from tokenmill.sources.blobs import MemoryBlob
from tokenmill.sources.cutter import Cutter
from tokenmill.sources.formats import jsonl
from tokenmill.sources.formats.json_rows import JsonReader, parse_row
from tokenmill.sources.formats.json_table import rows_within
from tokenmill.sources.pieces import LazyBlock, Piece, one_range, whole
from tokenmill.sources.source import Source
from tokenmill.sources.views import View, line_at, open_view

IS_SERIAL = True
piece_ranges = one_range


def blocks(piece: Piece, cutter: Cutter, columns: Sequence[str]) -> Iterator[LazyBlock]:
    source, view, reader = piece.source, open_view(piece.source), None
    outlined = _outlined(view, source, cutter)
    first = list(islice(outlined, 1))
    if first and (only := _only_object(first[0])):
        first += islice(outlined, 1)
        table = None if first[1:] else parse_row(only[0], source, only[1])
        if table and (rows := rows_within(table, source, columns)) is not None:
            yield from _blocks_of(rows, source, cutter, columns, view.take_replacements())
            return
    for data, start, bounds in chain(first, outlined):
        reader = reader or JsonReader.of(source, columns, _rows(data, start, bounds))
        yield LazyBlock(
            partial(reader.load, partial(bytes, data), start, bounds),
            view.position(start + len(data)),
            len(data),
            view.take_replacements(),
        )


def whole_rows(source: Source, cutter: Cutter) -> Iterator[object]:
    for outlined in _outlined(open_view(source), source, cutter):
        yield from (parse_row(row, source, position) for row, position in _rows(*outlined))


def _only_object(outlined: tuple[bytes, int, bytes]) -> tuple[bytes, int] | None:
    """A block's row with its offset, if it has just one, and that is in no array."""
    (row, position), *others = islice(_rows(*outlined), 2)
    data, start, _ = outlined
    return (
        None if others or row[:1] != b"{" or b"[" in data[: position - start] else (row, position)
    )


def _blocks_of(
    rows: list[object], source: Source, cutter: Cutter, columns: Sequence[str], replacements: int
) -> Iterator[LazyBlock]:
    """As JSON Lines, so that a message's line is the row's number."""
    lines = "\n".join(map(json.dumps, rows)).encode()
    inner = Source(
        MemoryBlob(source.blob.name, len(lines), source.blob.version, lines),
        source.name,
        f"the table in {source.label}",
        "jsonl",
        None,
        replace(source.reading, encoding="utf-8"),
        source.revision,
    )
    for lazy in jsonl.blocks(whole(inner), cutter, columns):
        reached = source.size * lazy.reached // len(lines)
        yield lazy._replace(reached=reached, replacements=replacements)
        replacements = 0


def _outlined(view: View, source: Source, cutter: Cutter) -> Iterator[tuple[bytes, int, bytes]]:
    """Bytes that hold whole rows, with their offset and the rows' bounds in them."""
    start, size, state = 0, cutter.block_bytes, _kernel.JsonState.outside
    while True:
        data = view.read(start, start + size)
        bounds, used, state = _kernel.json_outline(data, state)
        is_unfinished = used < len(data) or state != _kernel.JsonState.outside
        if state == _kernel.JsonState.broken or (len(data) < size and is_unfinished):
            stray = data[used : used + 20].decode(errors="replace")
            is_broken = state == _kernel.JsonState.broken
            problem = f"is broken ({stray!r} cannot come there)" if is_broken else "is cut short"
            raise InputError(
                f"{source.label}: at line {line_at(source, start + used)}, offset {start + used}, "
                f"the JSON {problem}, so its rows cannot be told apart; fetch or write it again"
            )
        if bounds:
            yield data, start, bounds
        if len(data) < size:
            return
        if not used and size > cutter.longest:
            raise cutter.too_long(f"{source.label}: the row at offset {start}", limits.ROW_BYTES)
        view.read_later(start, start + used)  # lets the view forget these bytes
        start, size = start + used, cutter.block_bytes if used else 2 * size


def _rows(data: bytes, start: int, bounds: bytes) -> Iterator[tuple[bytes, int]]:
    """Each with its offset."""
    edges = memoryview(bounds).cast("Q")
    for first, last in zip(edges[::2], edges[1::2], strict=True):
        yield data[first:last], start + first
