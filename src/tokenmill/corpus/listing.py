"""A file that lists, for each block of a corpus, which of its ranges go to which split.

It holds the ranges, as (start, stop, the split's number) in uint32, and then for each block its
piece, its number, its length, and where its ranges start and stop in the file, in uint64.
"""

import os
from array import array
from bisect import bisect_left
from pathlib import Path
from typing import BinaryIO, NamedTuple

from tokenmill.errors import TokenmillError
from tokenmill.sources.block import Block, Place, Ranges

_ENTRY_BYTES = 5 * 8


class ListingWriter:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._entries = array("Q")

    def add(self, place: Place, length: int, ranges: bytes) -> None:
        start = self._file.tell()
        self._file.write(ranges)
        self._entries.extend((*place, length, start, start + len(ranges)))

    def finish(self) -> int:
        """Returns the number of blocks."""
        return self._file.write(self._entries) // _ENTRY_BYTES


class Listing(NamedTuple):
    path: Path  # absolute, for Dask's workers
    blocks: int
    digests: list[str]  # of each source's ranges
    whole_up_to: int  # as the blocks were cut

    def ranges(self, block: Block, splits: int) -> list[Ranges]:
        """For each split, by its number."""
        with self.path.open("rb", buffering=0) as file:
            first = file.seek(-self.blocks * _ENTRY_BYTES, os.SEEK_END)

            def entry(number: int) -> tuple[int, ...]:
                at = first + number * _ENTRY_BYTES
                return tuple(array("Q", os.pread(file.fileno(), _ENTRY_BYTES, at)))

            found = entry(bisect_left(range(self.blocks), tuple(block.place), key=entry))
            if found[:3] != (*block.place, len(block)):
                raise TokenmillError(
                    "the text is not cut as it was when its documents were chosen; rerun once the "
                    "sources are at rest"
                )
            numbers = iter(array("I", os.pread(file.fileno(), found[4] - found[3], found[3])))
        ranges: list[list[tuple[int, int]]] = [[] for _ in range(splits)]
        for start, stop, split in zip(numbers, numbers, numbers, strict=True):
            ranges[split].append((start, stop))
        return list(ranges)
