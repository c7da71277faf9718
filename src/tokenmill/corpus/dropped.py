"""The Parquet file that names each dropped document, and holds none of its text."""

from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy
import pyarrow
import pyarrow.parquet

from tokenmill.corpus.table import DROPPED, Column

_GROUP_ROWS = 1 << 16
_NAME = pyarrow.dictionary(pyarrow.int64(), pyarrow.large_string())
_SCHEMA = pyarrow.schema(
    {name: pyarrow.int64() if name.endswith("row") else _NAME for name in DROPPED.names or ()}
)


class DroppedWriter:
    def __init__(self, path: Path, names: Sequence[str]) -> None:
        self._file = path.open("wb")
        # Without Arrow's own schema, the names are read back as plain strings.
        self._writer = pyarrow.parquet.ParquetWriter(
            self._file, _SCHEMA, compression="zstd", store_schema=False
        )
        self._names = names
        self._waiting: list[Column] = []
        self._rows = 0

    def add(self, rows: Column) -> None:
        self._waiting.append(rows)
        self._rows += len(rows)
        if self._rows >= _GROUP_ROWS:
            self._write_group()

    def close(self) -> None:
        if self._rows:
            self._write_group()
        self._writer.close()
        self._file.close()

    def _write_group(self) -> None:
        rows, self._waiting, self._rows = numpy.concatenate(self._waiting), [], 0
        columns = [
            self._named(rows[field.name]) if field.type == _NAME else _numbers(rows[field.name])
            for field in _SCHEMA
        ]
        self._writer.write_table(pyarrow.Table.from_arrays(columns, schema=_SCHEMA))

    def _named(self, numbers: Column) -> Any:
        used = numpy.unique(numbers[numbers >= 0]).tolist()
        texts = [self._names[number].encode(errors="backslashreplace") for number in used]
        distinct = {text: index for index, text in enumerate(dict.fromkeys(texts))}
        indices = numpy.array([-1, *map(distinct.get, texts)])[
            numpy.searchsorted(used, numbers, "right")
        ]
        offsets = numpy.array([0, *accumulate(map(len, distinct))], "i8")
        buffers = [None, pyarrow.py_buffer(offsets), pyarrow.py_buffer(b"".join(distinct))]
        strings = pyarrow.Array.from_buffers(_NAME.value_type, len(distinct), buffers)
        return pyarrow.DictionaryArray.from_arrays(_numbers(indices), strings)


def _numbers(values: Column) -> Any:
    """By its buffers, since `pyarrow.array` imports pandas, which takes longer than the rest."""
    buffers = numpy.packbits(values >= 0, bitorder="little"), numpy.maximum(values, 0)
    return pyarrow.Array.from_buffers(
        pyarrow.int64(), len(values), list(map(pyarrow.py_buffer, buffers))
    )
