"""Parquet, read by Arrow a batch at a time."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow.parquet

from tokenmill.limits import MIB
from tokenmill.sources.block import Block
from tokenmill.sources.cutter import Cutter
from tokenmill.sources.formats import columnar
from tokenmill.sources.log import ReadLog
from tokenmill.sources.pieces import LazyBlock, Piece
from tokenmill.sources.source import Source

IS_SERIAL = True

_MOST_ROWS = 4096  # a dictionary can hide how long its rows are
# Nothing says how long the next rows are. So few are read at once that, were all this long, they
# would still take no more memory than the longest row may.
_LONG_ROW = 128 << 10
_SEAM = re.compile(rb"\0.{4}PAR1PAR1\x15", re.DOTALL)  # a footer's end, and then a first page


@contextmanager
def _opened(source: Source) -> Iterator[Any]:
    buffer = 8 * MIB if source.blob.is_remote else MIB
    with columnar.opened(source, "Parquet") as file:
        yield pyarrow.parquet.ParquetFile(
            file, buffer_size=buffer, pre_buffer=False, page_checksum_verification=True
        )


def piece_ranges(source: Source, piece_bytes: int) -> list[tuple[int, int]]:
    """The first row group of each piece, and the piece's share of the file's size."""
    with _opened(source) as file:
        groups, metadata = file.num_row_groups, file.metadata
        if sum(metadata.row_group(group).num_rows for group in range(groups)) != metadata.num_rows:
            raise columnar.unreadable(source, "Parquet", "its row groups do not add up")
    step = max(groups * piece_bytes // source.size, 1)
    return [
        (first, source.size * min(step, groups - first) // groups)
        for first in range(0, groups, step)
    ]


def _refuse_joined(source: Source, parquet: Any) -> None:
    """The row groups and the footer account for all of a file's bytes but its indexes."""
    metadata, last = parquet.metadata, parquet.num_row_groups - 1
    if last < 0 or source.blob.is_remote:
        return
    # Of damaged metadata, `group.column` ends the process. A read of no rows raises an error.
    next(parquet.reader.iter_batches(0, [last], use_threads=False), None)
    with columnar.opened(source, "Parquet") as file:
        group = metadata.row_group(last)
        chunks = map(group.column, range(group.num_columns))
        ends = (
            (chunk.dictionary_page_offset or chunk.data_page_offset) + chunk.total_compressed_size
            for chunk in chunks
        )
        size = file.seek(0, 2)
        unaccounted = min(size - 8 - metadata.serialized_size - max(ends, default=0), size)
        columnar.refuse_joined(file, source, "Parquet", unaccounted, _SEAM)


def blocks(piece: Piece, cutter: Cutter, columns: Sequence[str]) -> Iterator[LazyBlock]:
    source = piece.source
    with _opened(source) as file:
        if not piece.start:
            _refuse_joined(source, file)
        wanted = columnar.Columns.of(file.schema_arrow, source, columns)
        groups = range(file.num_row_groups)[piece.start : piece.stop]
        first = sum(file.metadata.row_group(group).num_rows for group in range(piece.start))
        counts = [file.metadata.row_group(group).num_rows for group in groups]
        size = sum(file.metadata.row_group(group).total_byte_size for group in groups)
        rows = sum(counts)
        block_rows = min(max(rows * cutter.block_bytes // max(size, 1), 1), _MOST_ROWS)
        batch_rows = min(block_rows, max(cutter.longest // _LONG_ROW, 1))
        names = [".".join(path) for path in wanted.paths]
        batches = file.iter_batches(batch_rows, groups, names, use_threads=False)
        done = 0
        for held, count, text_size in columnar.regrouped(batches, wanted, cutter.block_bytes):
            load = partial(_load, wanted, held, first + done, _past_the_cap(source, cutter))
            done += count
            yield LazyBlock(load, piece.size * done // max(rows, done), text_size)
        if done != rows:
            raise columnar.unreadable(source, "Parquet", f"{done:,} rows, where it lists {rows:,}")


def _load(
    wanted: columnar.Columns, batches: list[Any], first_row: int, notices: dict[str, str]
) -> Block:
    block = wanted.load(batches, first_row)
    return replace(block, log=block.log + ReadLog(notices=notices))


def _past_the_cap(source: Source, cutter: Cutter) -> dict[str, str]:
    """Arrow cannot read a part of a page, and some writers put a thousand long rows in one."""
    if pyarrow.total_allocated_bytes() <= cutter.budget:
        return {}
    return {
        "pages": f"{source.label} has pages too large for --max-memory, and each must be unpacked "
        "whole; to keep to the cap, write it again with a smaller write_batch_size"
    }


def whole_rows(source: Source, cutter: Cutter) -> Iterator[object]:
    with _opened(source) as file:
        _refuse_joined(source, file)
        for batch in file.iter_batches(256, use_threads=False):
            yield from batch.to_pylist()
