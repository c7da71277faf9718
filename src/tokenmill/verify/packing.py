"""A packing holds each segment of its array once, in rows that are not too long."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tokenmill.errors import VerificationError
from tokenmill.tokenized.array import PACKING_COLUMNS, TokenArray
from tokenmill.tokenized.npy import NpyFiles
from tokenmill.tokenized.packer import Segmenter
from tokenmill.tokenized.record import PackingRecord
from tokenmill.tokenized.segments import Integers, scramble

_STEP = 1 << 16  # segments that are read at once


@dataclass
class _Tally:
    """Of some segments, in any order."""

    segments: int = 0
    tokens: int = 0
    hash: int = 0

    def add(self, starts: Integers, lengths: Integers) -> None:
        hashes = scramble(scramble(starts.astype(np.uint64)) + lengths.astype(np.uint64))
        self.segments += len(starts)
        self.tokens += int(lengths.sum())
        self.hash = (self.hash + int(hashes.sum())) % 2**64


def check_packing(array: TokenArray, record: PackingRecord) -> None:
    assert array.packing
    if array.packing.files.dtype != "uint64":
        raise VerificationError(f"{record.file} does not hold uint64")
    found, rows, lone_tokens = _Tally(), 0, 0
    for entries in _whole_rows(array.packing.files, record):
        numbers, starts, lengths = entries.T
        firsts = np.flatnonzero(np.diff(numbers, prepend=-1))
        expected_numbers = rows + np.arange(len(firsts))
        for is_wrong, problem in (
            (numbers[firsts] != expected_numbers, "is missing, or out of order"),
            (np.add.reduceat(lengths, firsts) > record.length, "has too many tokens"),
            (np.maximum.reduceat(lengths, firsts) < 2, "has no target"),
        ):
            if is_wrong.any():
                raise VerificationError(f"{record.file}: row {rows + is_wrong.argmax()} {problem}")
        found.add(starts, lengths)
        rows, lone_tokens = rows + len(firsts), lone_tokens + int((lengths == 1).sum())

    # A document of one token is no target. Once every row is full, the later ones get no place.
    has_room = found.tokens < rows * record.length
    expected, too_long, cut = _Tally(), 0, 0
    for cuts in Segmenter(array, record.length, cuts_examples=record.cut > 0):
        is_lone = cuts.lengths == 1
        is_placed = ~is_lone | has_room | (is_lone.cumsum() <= lone_tokens)
        expected.add(cuts.starts[is_placed], cuts.lengths[is_placed])
        lone_tokens -= int(is_lone.sum())
        too_long, cut = too_long + len(cuts.too_long), cut + cuts.cut
    if found != expected:
        raise VerificationError(
            f"{record.file} does not hold each of its array's {expected.segments:,} segments once: "
            "one was dropped, doubled or altered"
        )
    stated = record.rows, record.segments, record.tokens, record.too_long, record.cut
    if (rows, found.segments, found.tokens, too_long, cut) != stated:
        raise VerificationError(f"{record.file} does not have the counts that the manifest lists")


def _whole_rows(files: NpyFiles, record: PackingRecord) -> Iterator[Integers]:
    """The entries, many at a time. A row that has more entries than tokens may be divided."""
    start, step = 0, (_STEP + record.length) * PACKING_COLUMNS
    while start < len(files):
        entries = files.array(start, start + step).astype(np.int64).reshape(-1, PACKING_COLUMNS)
        if start + step < len(files):
            entries = entries[: int((entries[:, 0] == entries[-1, 0]).argmax()) or None]
        start += entries.size
        yield entries
