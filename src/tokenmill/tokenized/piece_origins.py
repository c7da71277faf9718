"""The origins of an array's documents, from the records of the pieces that were encoded into it."""

import zlib
from collections.abc import Iterator, Sequence
from itertools import accumulate

import numpy as np

from tokenmill.sources.pieces import Piece
from tokenmill.sources.source import Source
from tokenmill.tokenized.origins import ROW_BITS, Codes
from tokenmill.tokenized.piece_records import PieceRecord


def origin_codes(
    records: Sequence[PieceRecord], split: str, pieces: Sequence[Piece], sources: Sequence[Source]
) -> Iterator[Codes]:
    first_files = list(accumulate((len(source.files) for source in sources), initial=0))
    rows_before = [0] * len(sources)
    for record in records:
        source = pieces[record.piece].source_index
        if compressed := record.by_split[split].rows:
            counts = np.frombuffer(zlib.decompress(compressed), np.uint8)
            rows = np.arange(-1, len(counts) - 1).repeat(counts)
            files, first_rows = np.array(record.files or [(0, -rows_before[source])]).T
            within = first_rows[1:].searchsorted(rows, "right")
            codes = (first_files[source] + files[within] << ROW_BITS) + rows - first_rows[within]
            yield codes.astype(np.uint64)
        rows_before[source] += record.counts.get("documents", 0)
