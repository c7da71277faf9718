"""Each document, or each packed row, as a row for `load_dataset` and the Hub's Dataset Viewer."""

from collections.abc import Iterator
from contextlib import ExitStack
from itertools import groupby, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from tokenmill.errors import InputError
from tokenmill.tokenized.array import MASK
from tokenmill.tokenized.exports.export import Export, blocks
from tokenmill.tokenized.npy import shard_path
from tokenmill.units import format_size

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

COLUMN = "input_ids"
ROW_TOKENS = 1 << 26  # a row is written, and read, whole

_TOKEN_BYTES = 40  # of memory, for each token of the row that Arrow is writing
_FILE_TOKENS = 200_000_000  # some 350 MB, where the Hub's own files have at most 500
_GROUP_TOKENS = 1 << 20  # a reader that streams fetches a row group at a time


class _Group(NamedTuple):
    start: int  # the tokens before it
    tokens: int
    columns: dict[str, Any]


def write(export: Export) -> list[Path]:
    import pyarrow as pa
    import pyarrow.parquet

    file_tokens = export.shard_starts(export.array.tokens, _FILE_TOKENS).step
    all_groups = (_packed_rows if export.array.packing else _documents)(export, file_tokens)
    paths: list[Path] = []
    for _, groups in groupby(all_groups, lambda group: group.start // file_tokens):
        paths.append(shard_path(Path(f"{export.prefix}.parquet"), len(paths)))
        with paths[-1].open("wb") as file, ExitStack() as stack:
            writer = None
            for group in groups:
                batch = pa.RecordBatch.from_arrays([*group.columns.values()], [*group.columns])
                writer = writer or stack.enter_context(
                    pyarrow.parquet.ParquetWriter(
                        file, batch.schema, compression="zstd", write_page_index=True
                    )
                )
                writer.write_batch(batch)
                export.advance(group.tokens)
    if export.split is None and not export.shard_tokens and len(paths) == 1:
        return [paths[0].replace(export.target)]
    return paths


def _documents(export: Export, file_tokens: int) -> Iterator[_Group]:
    import numpy as np

    from tokenmill.tokenized.exports.columns import lists, origin_columns
    from tokenmill.tokenized.rows import IGNORE_INDEX

    _check_longest_row(export)
    array, first = export.array, 0
    for offsets in _row_groups(export, file_tokens):
        start, stop, count = int(offsets[0]), int(offsets[-1]), len(offsets) - 1
        ids = array.id_files.array(start, stop).astype(np.int32)
        columns = {COLUMN: lists(ids, offsets - start)}
        if MASK in array.files:
            labels = np.where(array.files[MASK].array(start, stop), ids, IGNORE_INDEX)
            labels[offsets[:-1] - start] = IGNORE_INDEX
            columns["labels"] = lists(labels, offsets - start)
        if array.origins:
            columns |= origin_columns(array.origins, array.origins.codes(first, first + count))
        first += count
        yield _Group(start, stop - start, columns)


def _packed_rows(export: Export, file_tokens: int) -> Iterator[_Group]:
    import numpy as np

    from tokenmill.tokenized.exports.columns import lists
    from tokenmill.tokenized.rows import PackedRows

    array, padding = export.array, export.model.end_of_text or 0
    assert array.packing
    length = array.packing.length
    rows = PackedRows(array.id_files, array.files.get(MASK), array.packing.files, padding, length)
    total, first = len(rows), 0
    while first < total:
        to_next_file = file_tokens - first * length % file_tokens
        count = min(-(-min(_GROUP_TOKENS // 4, to_next_file) // length), total - first)
        taken = rows.take(np.arange(first, first + count)).for_trainer()
        offsets = np.arange(count + 1) * length
        columns = {name: lists(values, offsets) for name, values in taken.items()}
        yield _Group(first * length, count * length, columns)
        first += count


def _check_longest_row(export: Export) -> None:
    import numpy as np

    tokens = document = 0
    for first, last in blocks(0, len(export.array)):
        lengths = np.diff(export.array.offset_files.array(first, last + 1))
        if lengths.max() > tokens:
            tokens, document = int(lengths.max()), first + int(lengths.argmax())
    problem = f"document {document:,} has {tokens:,} tokens"
    remedy = "cut the text into documents with --separator"
    if tokens > ROW_TOKENS:
        raise InputError(f"{problem}, past the limit of {ROW_TOKENS:,} for a Parquet row; {remedy}")
    if (lacking := tokens * _TOKEN_BYTES - export.runtime.budget) > 0:
        megabytes = (export.runtime.max_memory + lacking) // 10**6 + 1
        raise InputError(
            f"{problem}, too many for a Parquet row in {format_size(export.runtime.max_memory)}; "
            f"give --max-memory {megabytes}MB, or {remedy}"
        )


def _row_groups(export: Export, file_tokens: int) -> Iterator["NDArray[np.int64]"]:
    """The offsets of each group's documents. A document goes where its first token does."""
    import numpy as np

    for first, last in blocks(0, len(export.array)):
        offsets = export.array.offset_files.array(first, last + 1).astype(np.int64)
        starts = offsets[:-1]
        cuts = np.flatnonzero(np.diff(starts // _GROUP_TOKENS) | np.diff(starts // file_tokens)) + 1
        for begin, end in pairwise([0, *cuts.tolist(), len(starts)]):
            yield offsets[begin : end + 1]
