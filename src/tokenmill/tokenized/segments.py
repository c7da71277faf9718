"""An array's documents a chunk at a time, and the hash of them that no order changes.

A chunk has a bounded number of tokens, so a long document may lie in several. A segment is the part
of one document that lies in one chunk.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokenmill import _kernel
from tokenmill.tokenized.array import IDS, MASK, TokenArray

Integers = NDArray[np.int64]
Keys = NDArray[np.uint64]

TOKENS_PER_DOCUMENT = 64  # a document's bookkeeping takes the memory of about so many tokens


def scramble(numbers: Keys) -> Keys:
    """SplitMix64's last step: one to one, and the same on every machine."""
    numbers = (numbers ^ numbers >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    numbers = (numbers ^ numbers >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return numbers ^ numbers >> np.uint64(31)


class DocumentRange(NamedTuple):
    """Consecutive documents of an array."""

    first: int  # the first one's number
    bounds: Integers  # each one's start, and then the last one's end

    @property
    def numbers(self) -> Keys:
        return np.arange(self.first, self.first + len(self.bounds) - 1, dtype=np.uint64)

    @property
    def lengths(self) -> Integers:
        return np.diff(self.bounds)


def document_ranges(array: TokenArray, step: int) -> Iterator[DocumentRange]:
    for first in range(0, len(array), step):
        yield DocumentRange(
            first, array.offset_files.array(first, first + step + 1).astype(np.int64)
        )


class ChunkBounds(NamedTuple):
    start: int
    documents: DocumentRange  # those that have a segment in it, with their whole bounds
    stop: int

    def origins(self, array: TokenArray) -> Keys:
        """Their codes. An array of an earlier format has none."""
        numbers, first = self.documents.numbers, self.documents.first
        return array.origins.codes(first, first + len(numbers)) if array.origins else numbers

    def read(self, array: TokenArray) -> "Segments":
        arrays = {name: files.read(self.start, self.stop) for name, files in array.files.items()}
        ids, bounds = np.frombuffer(arrays[IDS], array.id_files.dtype), self.documents.bounds
        ends = np.minimum(bounds[1:], self.stop) - self.start
        return Segments(
            arrays, ids, ends, self.start - int(bounds[0]), bool(bounds[-1] > self.stop)
        )


def chunks(array: TokenArray, tokens: int) -> Iterator[ChunkBounds]:
    for group in document_ranges(array, max(tokens // TOKENS_PER_DOCUMENT, 1)):
        bounds = group.bounds
        for start in range(int(bounds[0]), int(bounds[-1]), tokens):
            stop = min(start + tokens, int(bounds[-1]))
            first, last = int(bounds.searchsorted(start, "right")) - 1, bounds.searchsorted(stop)
            within = DocumentRange(group.first + first, bounds[first : last + 1])
            yield ChunkBounds(start, within, stop)


class Segments(NamedTuple):
    arrays: Mapping[str, bytes]  # by name: all that have an item for every token
    ids: NDArray[np.unsignedinteger]
    ends: Integers
    position: int  # of the first id, within its document
    goes_on: bool  # whether the last segment's document does, in the next chunk

    def sums(self) -> Keys:
        ids = self.ids
        if MASK in self.arrays:  # A token that is no target counts as another id.
            ids = ids | (np.frombuffer(self.arrays[MASK], np.uint8) != 1) * np.uint32(1 << 31)
        found = _kernel.sum_segments(ids.data, ids.itemsize, self.ends.data, self.position)
        return np.frombuffer(found, np.uint64)


class DocumentHash:
    """The sum of the documents' hashes, modulo 2^64. `docs/format.md` defines it."""

    def __init__(self) -> None:
        self.total = 0
        self.with_origins = 0  # the same, with each document's origin added to its sum
        self._carried = np.zeros(1, np.uint64)  # of a document that has not ended yet

    def add(self, sums: Keys, origins: Keys, goes_on: bool) -> None:
        """Takes the next segments' sums, and the codes of their documents' origins."""
        if len(sums):
            sums = np.concatenate([sums[:1] + self._carried, sums[1:]])
            self._carried = sums[-1:] * np.uint64(goes_on)
            ended = slice(len(sums) - goes_on)
            self.total = (self.total + int(scramble(sums[ended]).sum())) % 2**64
            tied = scramble(sums[ended] + scramble(origins[ended]))
            self.with_origins = (self.with_origins + int(tied.sum())) % 2**64
