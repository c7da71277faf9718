"""Parquet, read by Arrow a batch at a time."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy
import pyarrow
import pyarrow.parquet

from tokenmill import limits
from tokenmill.errors import InputError
from tokenmill.text import pieces
from tokenmill.text.block import BLOCK_BYTES, Block, first_bad_byte
from tokenmill.text.cutting import Cutter
from tokenmill.text.formats.rows import find_column, row_too_long
from tokenmill.text.pieces import LazyBlock, Piece
from tokenmill.text.source import Source

IS_SERIAL = True

_MOST_ROWS = 4096  # a dictionary can hide how long its rows are


@contextmanager
def _opened(source: Source) -> Iterator[Any]:
    try:
        content = source.content  # Arrow reads a file of its own without the interpreter lock
        with (
            pyarrow.OSFile(os.fsencode(content))
            if isinstance(content, Path)
            else content.open() as file
        ):
            yield pyarrow.parquet.ParquetFile(file, buffer_size=BLOCK_BYTES, pre_buffer=False)
    except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
        source.check_unchanged()
        raise InputError(f"{source.label} cannot be read as Parquet: {error}") from None


def piece_ranges(source: Source) -> list[tuple[int, int]]:
    """The first row group of each piece, and the piece's share of the file's size."""
    with _opened(source) as file:
        groups = file.num_row_groups
    step = max(groups * pieces.PIECE_BYTES // source.size, 1)
    return [
        (first, source.size * min(step, groups - first) // groups)
        for first in range(0, groups, step)
    ]


def blocks(piece: Piece, cutter: Cutter) -> Iterator[LazyBlock]:
    with _opened(piece.source) as file:
        column = find_column(file.schema_arrow.names, piece.source)
        groups = range(file.num_row_groups)[piece.start : piece.stop]
        first = sum(file.metadata.row_group(group).num_rows for group in range(piece.start))
        rows = sum(file.metadata.row_group(group).num_rows for group in groups)
        size = sum(file.metadata.row_group(group).total_byte_size for group in groups)
        batch_rows = min(max(rows * BLOCK_BYTES // max(size, 1), 1), _MOST_ROWS)
        done = 0
        for batch in file.iter_batches(batch_rows, groups, [column], use_threads=False):
            load = partial(load_column, batch.column(0), piece.source, first + done)
            done += batch.num_rows
            yield LazyBlock(load, piece.size * done // rows, batch.get_total_buffer_size())


def load_column(values: Any, source: Source, first_row: int) -> Block:
    def fault(index: int, problem: str) -> InputError:
        return InputError(f"{source.label}: row {first_row + index + 1} {problem}")

    kind = values.type.value_type if pyarrow.types.is_dictionary(values.type) else values.type
    if str(kind).removeprefix("large_").removesuffix("_view") not in ("string", "binary"):
        raise InputError(
            f"{source.label}: the column {source.reading.column!r} holds {kind}, not text; "
            "pick another with --column"
        )
    if values.null_count:
        raise fault(values.to_pylist().index(None), "has no text (null); fill or remove that row")
    if kind != values.type or str(kind).endswith("_view"):  # a cast costs a slow import
        values = values.cast(pyarrow.large_binary())
    block = _block_of(values, source)
    if len(block.text) > limits.ROW_BYTES and max(map(len, block.rows())) > limits.ROW_BYTES:
        raise row_too_long(f"{source.label}: a row from row {first_row + 1} on")
    if source.reading.transcodes:
        reading = source.reading
        try:
            block = Block.of_rows(
                [row.decode(reading.encoding, reading.errors).encode() for row in block.rows()]
            )
        except UnicodeError:
            raise fault(0, f"or one soon after is not {reading.encoding}; see --errors") from None

    def explain_bad_utf8() -> InputError:
        index = next(i for i, row in enumerate(block.rows()) if first_bad_byte(row) < len(row))
        return fault(index, "is not valid UTF-8; see --encoding and --errors replace")

    return replace(block, explain_bad_utf8=explain_bad_utf8)


def _block_of(strings: Any, source: Source) -> Block:
    """An Arrow array of strings without nulls, taken by its buffers."""
    if len(strings) == 0:
        return Block.of_rows([])
    if source.reading.newlines == "lf":
        from pyarrow import compute

        strings = compute.replace_substring(strings, "\r\n", "\n")
    _, offsets, data = strings.buffers()
    width = numpy.int64 if str(strings.type).startswith("large") else numpy.int32
    bounds = numpy.frombuffer(offsets, width, len(strings) + 1, strings.offset * width().itemsize)
    text = data[bounds[0] : bounds[-1]].to_pybytes() if data else b""
    return Block(text, (bounds[1:] - bounds[0]).astype(numpy.uint64).tobytes())
