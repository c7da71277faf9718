"""The Parquet file that names each dropped document, and holds none of its text."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy
import pyarrow
import pyarrow.parquet

from tokenmill.corpus.table import Column

_GROUP_ROWS = 1 << 16
_NAME = pyarrow.dictionary(pyarrow.int64(), pyarrow.large_string())
_SCHEMA = pyarrow.schema(
    {
        name: pyarrow.int64() if name.endswith("row") else _NAME
        for name in (
            *("split", "source", "row", "reason"),
            *("matched_corpus", "matched_split", "matched_source", "matched_row"),
        )
    }
)


def dropped_rows(columns: Mapping[str, Column], names: Sequence[str]) -> Any:
    """All but the rows are given as numbers of `names`. A negative number is null."""
    arrays = [
        _named(columns[field.name], names) if field.type == _NAME else _numbers(columns[field.name])
        for field in _SCHEMA
    ]
    return pyarrow.Table.from_arrays(arrays, schema=_SCHEMA)


class DroppedWriter:
    def __init__(self, path: Path) -> None:
        self._file = path.open("wb")
        self._writer = pyarrow.parquet.ParquetWriter(
            self._file,
            _SCHEMA,
            compression="zstd",
            use_dictionary=[field.name for field in _SCHEMA if field.type == _NAME],
            column_encoding={"row": "DELTA_BINARY_PACKED"},
            write_statistics=False,
            store_schema=False,  # so the names are read back as plain strings
        )
        self._waiting: list[Any] = []
        self._rows = 0

    def add(self, rows: Any) -> None:
        self._waiting.append(rows)
        self._rows += len(rows)
        if self._rows >= _GROUP_ROWS:
            self._write_group()

    def close(self) -> None:
        if self._rows:
            self._write_group()
        self._writer.close()
        self._file.close()
        pyarrow.default_memory_pool().release_unused()

    def _write_group(self) -> None:
        rows, self._waiting, self._rows = pyarrow.concat_tables(self._waiting), [], 0
        self._writer.write_table(rows.unify_dictionaries())


def _named(numbers: Column, names: Sequence[str]) -> Any:
    indices = numpy.full(numbers.max() + 2, -1)  # the last is for null
    indices[numbers] = 0
    used = numpy.flatnonzero(indices[:-1] == 0)
    texts = [names[number].encode(errors="backslashreplace") for number in used.tolist()]
    # In sorted order, since their numbers depend on how the work was shared out.
    distinct = {text: index for index, text in enumerate(sorted(set(texts)))}
    indices[used], indices[-1] = [distinct[text] for text in texts], -1
    offsets = numpy.array([0, *accumulate(map(len, distinct))], "i8")
    buffers = [None, pyarrow.py_buffer(offsets), pyarrow.py_buffer(b"".join(distinct))]
    strings = pyarrow.Array.from_buffers(_NAME.value_type, len(distinct), buffers)
    return pyarrow.DictionaryArray.from_arrays(_numbers(indices[numbers]), strings, safe=False)


def _numbers(values: Column) -> Any:
    """By its buffers, since `pyarrow.array` imports pandas, which takes longer than the rest."""
    buffers = numpy.packbits(values >= 0, bitorder="little"), numpy.maximum(values, 0)
    return pyarrow.Array.from_buffers(
        pyarrow.int64(), len(values), list(map(pyarrow.py_buffer, buffers))
    )
