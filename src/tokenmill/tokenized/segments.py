"""An array's documents a chunk at a time, and the hash of them that no order changes.

A chunk has a bounded number of tokens, so a long document may lie in several. A segment is the part
of one document that lies in one chunk.
"""

from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokenmill import _kernel
from tokenmill.tokenized.array import TokenArray

Integers = NDArray[np.int64]
Keys = NDArray[np.uint64]

TOKENS_PER_DOCUMENT = 64  # a document's bookkeeping takes the memory of about so many tokens


def scramble(numbers: Keys) -> Keys:
    """SplitMix64's last step: one to one, and the same on every machine."""
    numbers = (numbers ^ numbers >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    numbers = (numbers ^ numbers >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return numbers ^ numbers >> np.uint64(31)


class Documents(NamedTuple):
    """Consecutive documents of an array."""

    first: int  # the first one's number
    bounds: Integers  # each one's start, and then the last one's end
    is_open: NDArray[np.bool_]  # which of them lack their end-of-text token

    @property
    def numbers(self) -> Keys:
        return np.arange(self.first, self.first + len(self.is_open), dtype=np.uint64)

    @property
    def closed_lengths(self) -> Integers:
        return np.diff(self.bounds) + self.is_open


def documents(array: TokenArray, step: int) -> Iterator[Documents]:
    """A source's end always ends a document here, even one of nothing but white space."""
    stretch_ends = accumulate(stretch.tokens for stretch in array.stretches)
    pairs = zip(stretch_ends, pairwise(array.stretches), strict=False)
    seams = np.array([end for end, (a, b) in pairs if a.source != b.source], np.int64)
    number = 0
    for first in range(0, len(array), step):
        bounds = array.offset_files.array(first, first + step + 1).astype(np.int64)
        inner = seams[seams.searchsorted(bounds[0]) : seams.searchsorted(bounds[-1])]
        inner = inner[bounds[bounds.searchsorted(inner)] != inner]
        places = bounds.searchsorted(inner)
        is_open = np.arange(first, first + len(bounds) - 1) >= array.separators
        is_open = np.insert(is_open, places - 1, True)
        yield Documents(number, np.insert(bounds, places, inner), is_open)
        number += len(is_open)


class Chunk(NamedTuple):
    start: int
    documents: Documents  # those that have a segment in it, with their whole bounds
    stop: int

    def read(self, array: TokenArray, end_of_text: int) -> "Segments":
        """Gives each document that ends here without its end-of-text token that token."""
        ids, bounds = array.id_files.array(self.start, self.stop), self.documents.bounds
        ends = np.minimum(bounds[1:], self.stop) - self.start
        closing = self.documents.is_open & (bounds[1:] <= self.stop)
        if closing.any():
            ids, ends = np.insert(ids, ends[closing], end_of_text), ends + closing.cumsum()
        return Segments(ids, ends, self.start - int(bounds[0]), bool(bounds[-1] > self.stop))


def chunks(array: TokenArray, tokens: int) -> Iterator[Chunk]:
    for group in documents(array, max(tokens // TOKENS_PER_DOCUMENT, 1)):
        bounds = group.bounds
        for start in range(int(bounds[0]), int(bounds[-1]), tokens):
            stop = min(start + tokens, int(bounds[-1]))
            first, last = int(bounds.searchsorted(start, "right")) - 1, bounds.searchsorted(stop)
            within = Documents(
                group.first + first, bounds[first : last + 1], group.is_open[first:last]
            )
            yield Chunk(start, within, stop)


class Segments(NamedTuple):
    ids: NDArray[np.unsignedinteger]
    ends: Integers
    position: int  # of the first id, within its document
    goes_on: bool  # whether the last segment's document does, in the next chunk

    def sums(self) -> Keys:
        found = _kernel.sum_segments(
            self.ids.data, self.ids.itemsize, self.ends.data, self.position
        )
        return np.frombuffer(found, np.uint64)


class DocumentHash:
    """The sum of the documents' hashes, modulo 2^64. `docs/format.md` defines it."""

    def __init__(self) -> None:
        self.total = 0
        self._carried = np.zeros(1, np.uint64)  # of a document that has not ended yet

    def add(self, sums: Keys, goes_on: bool) -> None:
        """Takes the sums of the next segments."""
        if len(sums):
            sums = np.concatenate([sums[:1] + self._carried, sums[1:]])
            self._carried = sums[-1:] * np.uint64(goes_on)
            self.total = (self.total + int(scramble(sums[: len(sums) - goes_on]).sum())) % 2**64
