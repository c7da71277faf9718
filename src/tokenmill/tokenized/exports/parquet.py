"""Each document as a row with `input_ids`, for `load_dataset` and the Hub's Dataset Viewer."""

from collections.abc import Iterator
from itertools import groupby, pairwise
from pathlib import Path
from typing import TYPE_CHECKING

from tokenmill.errors import InputError
from tokenmill.tokenized.exports.export import Export, blocks, fitted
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


def write(export: Export) -> list[Path]:
    import pyarrow as pa
    import pyarrow.parquet

    from tokenmill.tokenized.exports.origin_columns import origin_columns

    _check_longest_row(export)
    file_tokens = export.shard_starts(export.array.tokens, _FILE_TOKENS).step
    origins, document = export.array.origins, 0
    traced = {"corpus": pa.string(), "source": pa.string(), "row": pa.int64()} if origins else {}
    schema = pa.schema({COLUMN: pa.list_(pa.int32()), **traced})
    paths: list[Path] = []
    for _, groups in groupby(
        _row_groups(export, file_tokens), lambda offsets: offsets[0] // file_tokens
    ):
        paths.append(shard_path(Path(f"{export.prefix}.parquet"), len(paths)))
        with (
            paths[-1].open("wb") as file,
            pyarrow.parquet.ParquetWriter(
                file, schema, compression="zstd", write_page_index=True
            ) as writer,
        ):
            for offsets in groups:
                ids = export.array.id_files.array(int(offsets[0]), int(offsets[-1]))
                # From buffers, because `pa.array` imports pandas.
                bounds, values = (
                    pa.Array.from_buffers(pa.int32(), len(numbers), [None, pa.py_buffer(numbers)])
                    for numbers in (
                        fitted(offsets - offsets[0], "<i4", paths[-1], "the offset"),
                        fitted(ids, "<i4", paths[-1], "the id"),
                    )
                )
                rows = pa.ListArray.from_arrays(bounds, values)
                columns = [rows, *(origin_columns(origins, document, len(rows)) if origins else ())]
                writer.write_batch(pa.RecordBatch.from_arrays(columns, schema=schema))
                document += len(rows)
                export.advance(len(ids))
    if export.split is None and not export.shard_tokens and len(paths) == 1:
        return [paths[0].replace(export.target)]
    return paths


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
