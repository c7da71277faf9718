"""Runs of an array's stretches, which can be copied into another array."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import xxhash
from msgspec import structs

from tokenmill import _kernel
from tokenmill.tokenized.array import TokenArray
from tokenmill.tokenized.record import PieceRecord, Stretch

_ITEMS_AT_ONCE = 1 << 18


class TokenHash:
    """Of ids and of their documents' ends, however the two are cut up."""

    def __init__(self) -> None:
        self._ids, self._ends = xxhash.xxh3_64(), xxhash.xxh3_64()

    def update(self, ids: bytes | memoryview, ends: bytes) -> None:
        self._ids.update(ids)
        self._ends.update(ends)

    def hexdigest(self) -> str:
        return self._ids.hexdigest() + self._ends.hexdigest()


class Portion(NamedTuple):
    array: TokenArray
    tokens: range
    separators: range
    text_bytes: int
    stretches: Sequence[Stretch]
    pieces: Sequence[PieceRecord]

    @classmethod
    def whole(cls, array: TokenArray) -> Self:
        ranges = range(array.tokens), range(array.separators)
        return cls(array, *ranges, array.text_bytes, array.stretches, array.pieces)

    @classmethod
    def by_record(cls, array: TokenArray) -> Iterator[Self]:
        tokens = separators = stretches = range(0)
        for record in array.pieces:
            tokens = range(tokens.stop, tokens.stop + record.tokens)
            separators = range(separators.stop, separators.stop + record.separators)
            stretches = range(stretches.stop, stretches.stop + bool(record.tokens))
            own = array.stretches[stretches.start : stretches.stop]
            yield cls(array, tokens, separators, record.text_bytes, own, [record])

    @classmethod
    def joined(cls, neighbours: Sequence[Self]) -> Self:
        first, last = neighbours[0], neighbours[-1]
        return cls(
            first.array,
            range(first.tokens.start, last.tokens.stop),
            range(first.separators.start, last.separators.stop),
            sum(each.text_bytes for each in neighbours),
            [stretch for each in neighbours for stretch in each.stretches],
            [record for each in neighbours for record in each.pieces],
        )

    def of_source(self, source: int) -> Self:
        """The same, once its source has another place among the array's."""
        return self._replace(stretches=[structs.replace(s, source=source) for s in self.stretches])

    def read(self, moved_to: int) -> Iterator[tuple[bytes, bytes]]:
        """Its ids, and then its documents' ends as they are once it starts at that position."""
        for start, stop in _steps(self.tokens):
            yield self.array.id_files.read(start, stop), b""
        for start, stop in _steps(self.separators):
            ends = self.array.offset_files.read(start + 1, stop + 1)
            yield b"", _kernel.shifted(ends, moved_to - self.tokens.start)

    def is_whole(self) -> bool:
        """For the portion of one record."""
        if not 0 <= self.tokens.start <= self.tokens.stop <= self.array.tokens:
            return False
        if not 0 <= self.separators.start <= self.separators.stop <= len(self.array):
            return False
        found = TokenHash()
        for ids, ends in self.read(0):
            found.update(ids, ends)
        return [found.hexdigest()] == [record.hash for record in self.pieces]


Portions = dict[str, Portion]  # by split


def _steps(items: range) -> Iterator[tuple[int, int]]:
    return ((first, min(first + _ITEMS_AT_ONCE, items.stop)) for first in items[::_ITEMS_AT_ONCE])
