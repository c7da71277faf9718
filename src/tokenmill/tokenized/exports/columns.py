"""Arrow columns, made from buffers because `pyarrow.array` imports pandas."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa

from tokenmill.tokenized.origins import ROW_BITS, Codes, Origins


def origin_columns(origins: Origins, codes: Codes) -> dict[str, Any]:
    files, rows = np.divmod(codes.astype(np.int64), 1 << ROW_BITS)
    distinct, indices = np.unique(files, return_inverse=True)
    corpora, names = zip(*(origins.files[file] for file in distinct.tolist()), strict=True)
    return {
        "corpus": strings(corpora, indices),
        "source": strings(names, indices),
        "row": integers(rows),
    }


def lists(values: Any, offsets: Any) -> Any:
    """Of int32, which holds any id and any position in a row group."""
    bounds, items = (integers(np.ravel(each).astype(np.int32)) for each in (offsets, values))
    return pa.ListArray.from_arrays(bounds, items)


def integers(numbers: Any) -> Any:
    kind = pa.from_numpy_dtype(numbers.dtype)
    return pa.Array.from_buffers(kind, len(numbers), [None, pa.py_buffer(numbers)])


def strings(texts: Sequence[str], indices: Any) -> Any:
    """The text at each index."""
    encoded = [text.encode(errors="backslashreplace") for text in texts]
    offsets = np.array([0, *accumulate(map(len, encoded))], np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(texts), buffers).take(integers(indices))
