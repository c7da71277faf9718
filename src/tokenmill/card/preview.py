"""A split's first documents as Parquet, which the Hub's Dataset Viewer can show."""

import io
import json
from itertools import pairwise
from pathlib import Path

import pyarrow as pa
import pyarrow.json
import pyarrow.parquet

from tokenmill.card.measures import MeasuredArray

ROWS = 20
ROW_TOKENS = 512

_SCHEMA = pa.schema(
    {
        "document": pa.int64(),
        "text": pa.string(),
        "ids": pa.list_(pa.uint32()),
        "tokens": pa.int64(),
        "truncated": pa.bool_(),
    }
)
_ROW_CHARACTERS = 1 << 16  # tokens can be very long


def write_preview(split: MeasuredArray, path: Path) -> None:
    offsets = split.array.offset_files.array(0, ROWS + 1).tolist()
    rows = []
    for number, (start, end) in enumerate(pairwise(offsets)):
        stop = min(end, start + ROW_TOKENS)
        text, is_cut = split.opening(start, stop, _ROW_CHARACTERS)
        row = {
            "document": number,
            "text": text,
            "ids": split.ids.array(start, stop).tolist(),
            "tokens": end - start,
            "truncated": stop < end or is_cut,
        }
        rows.append(json.dumps(row))
    # By way of JSON, because `pa.array` on Python objects imports pandas, which takes longer than
    # all the rest of the card.
    lines = "\n".join(rows).encode() + b"\n"
    pool = pa.system_memory_pool()  # Arrow's own takes longer to set up than the preview to write
    table = pyarrow.json.read_json(
        io.BytesIO(lines),
        pyarrow.json.ReadOptions(use_threads=False, block_size=len(lines)),
        pyarrow.json.ParseOptions(explicit_schema=_SCHEMA),
        pool,
    )
    with path.open("wb") as file:
        pyarrow.parquet.write_table(table, file, memory_pool=pool)
