"""Documents' origins as Arrow columns, made from buffers because `pyarrow.array` imports pandas."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa

from tokenmill.tokenized.origins import ROW_BITS, Origins


def origin_columns(origins: Origins, first: int, count: int) -> list[Any]:
    """The corpus, the source and the row of each of those documents."""
    files, rows = np.divmod(origins.codes(first, first + count).astype(np.int64), 1 << ROW_BITS)
    distinct, indices = np.unique(files, return_inverse=True)
    corpora, names = zip(*(origins.files[file] for file in distinct.tolist()), strict=True)
    return [
        *(_strings(each).take(_integers(indices)) for each in (corpora, names)),
        _integers(rows),
    ]


def _integers(numbers: Any) -> Any:
    return pa.Array.from_buffers(pa.int64(), len(numbers), [None, pa.py_buffer(numbers)])


def _strings(texts: Sequence[str]) -> Any:
    encoded = [text.encode(errors="backslashreplace") for text in texts]
    offsets = np.array([0, *accumulate(map(len, encoded))], np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(texts), buffers)
