"""The Parquet file that lists the examples for which a packing's rows are too short."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from tokenmill.tokenized.array import TokenArray
from tokenmill.tokenized.exports.columns import integers, origin_columns, strings
from tokenmill.tokenized.segments import Integers

_STEP = 1 << 16  # documents whose bounds and origins are read at once


def write_too_long(path: Path, array: TokenArray, documents: Integers) -> None:
    assert array.origins
    lengths, codes = [], []
    for group in np.split(documents, np.flatnonzero(np.diff(documents // _STEP)) + 1):
        first, stop = int(group[0]), int(group[-1]) + 1
        lengths.append(np.diff(array.offset_files.array(first, stop + 1))[group - first])
        codes.append(array.origins.codes(first, stop)[group - first])
    columns = {
        "document": integers(documents),
        "tokens": integers(np.concatenate(lengths).astype(np.int64)),
        **origin_columns(array.origins, np.concatenate(codes)),
        "reason": strings(["too long"], np.zeros_like(documents)),
    }
    with path.open("wb") as file:
        pyarrow.parquet.write_table(pa.Table.from_arrays([*columns.values()], [*columns]), file)
