"""What can be measured on one split's arrays, read in blocks so that memory stays bounded."""

import codecs
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tokenmill.card.id_scan import scan
from tokenmill.tokenized.array import TokenArray
from tokenmill.tokenized.npy import NpyFiles

Integers = NDArray[np.int64]

BLOCK = 1 << 18  # tokens, offsets or bytes handled at once
_SAMPLE_WINDOWS = 100

# By code point, as `str.split` has it. The last entry stands for all that are greater.
_IS_SPACE = np.array([chr(point).isspace() for point in range(0x3002)])


def token_table(vocab: Mapping[int, bytes]) -> NDArray[np.object_]:
    """Each token's bytes, in an array that an array of ids can index."""
    table = np.full(max(vocab) + 1, b"", dtype=object)
    table[list(vocab)] = np.array(list(vocab.values()), dtype=object)
    return table


@dataclass(frozen=True)
class MeasuredArray:
    array: TokenArray
    table: NDArray[np.object_]  # from `token_table`
    end_of_text: int | None

    @property
    def ids(self) -> NpyFiles:
        return self.array.id_files

    def text(self, start: int, stop: int) -> Iterator[bytes]:
        """The text of a range, in pieces that stay small even where tokens are huge."""
        for block in blocks(start, stop):
            yield from self._spelled(self.ids.array(*block))

    def opening(self, start: int, stop: int, characters: int) -> tuple[str, bool]:
        """The first characters of a range's text, and whether there are more."""
        text = ""
        for piece in codecs.iterdecode(self.text(start, stop), "utf-8", "ignore"):
            if len(text := text + piece) > characters:
                return text[:characters], True
        return text, False

    def spans(self) -> Iterator[tuple[Integers, Integers]]:
        return self.array.spans(BLOCK)

    def lengths(self, weights: Integers | None = None) -> Counter[int]:
        """How many documents there are of each length, if id i counts as `weights[i]` tokens."""
        found: Counter[int] = Counter()
        for starts, lengths in self.spans():
            if weights is not None:
                lengths = self._weighed(starts, starts + lengths, weights)
            values, counts = np.unique(lengths, return_counts=True)
            found.update(dict(zip(values.tolist(), counts.tolist(), strict=True)))
        return found

    def frequencies(self) -> Integers:
        """How often each id occurs."""
        return scan(self.ids, len(self.table)).counts

    def words(self, sample: int | None = None) -> tuple[int, int]:
        """The words between white space and separators, and the tokens that spell them."""
        table = self.table.copy()
        if self.end_of_text is not None:
            table[self.end_of_text] = b" "
        spaced, tokens = replace(self, table=table), 0

        def pieces() -> Iterator[bytes]:
            nonlocal tokens
            for ids in self._sampled(sample):
                tokens += int(np.count_nonzero(ids != self.end_of_text))
                yield from spaced._spelled(ids)

        words, after_space = 0, True
        for text in codecs.iterdecode(pieces(), "utf-8", "ignore"):  # a sample halves characters
            points = np.frombuffer(text.encode("utf-32-le"), "<u4")
            is_space = np.concatenate([[after_space], _IS_SPACE.take(points, mode="clip")])
            words += int(np.count_nonzero(is_space[:-1] > is_space[1:]))
            after_space = bool(is_space[-1])
        return words, tokens

    @cached_property
    def _sizes(self) -> Integers:
        return np.fromiter(map(len, self.table), np.int64)

    def _spelled(self, ids: Integers) -> Iterator[bytes]:
        cuts = np.flatnonzero(np.diff(self._sizes[ids].cumsum() // BLOCK)) + 1
        for part in np.split(ids, cuts):
            joined = b"".join(self.table[part].tolist())
            yield from (joined[first:last] for first, last in blocks(0, len(joined)))

    def _weighed(self, starts: Integers, ends: Integers, weights: Integers) -> Integers:
        sums = np.zeros_like(starts)
        for start, stop in blocks(int(starts[0]), int(ends[-1])):
            running = np.concatenate([[0], weights[self.ids.array(start, stop)].cumsum()])
            inside = slice(ends.searchsorted(start), starts.searchsorted(stop))
            sums[inside] += running.take(ends[inside] - start, mode="clip")
            sums[inside] -= running.take(starts[inside] - start, mode="clip")
        return sums

    def _sampled(self, sample: int | None) -> Iterator[Integers]:
        """All the ids or, if there are more than `sample`, windows that are spread evenly."""
        total = len(self.ids)
        if sample is None or total <= sample:
            yield from (self.ids.array(*block) for block in blocks(0, total))
            return
        width = sample // _SAMPLE_WINDOWS
        starts = [total * i // _SAMPLE_WINDOWS for i in range(_SAMPLE_WINDOWS)]
        at_once = BLOCK // (width + 1) + 1
        for first in range(0, len(starts), at_once):
            group = starts[first : first + at_once]
            yield np.concatenate([self.ids.array(start, start + width) for start in group])


def blocks(start: int, stop: int) -> Iterator[tuple[int, int]]:
    return ((first, min(first + BLOCK, stop)) for first in range(start, stop, BLOCK))


def percentile(lengths: Counter[int], percent: int) -> int:
    """The least length that at least `percent` of the documents do not exceed."""
    values = sorted(lengths) or [0]
    reached = np.cumsum([lengths[value] for value in values])
    return values[int(np.searchsorted(reached * 100, reached[-1] * percent))]


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def usage(counts: Integers, rare_below: int) -> tuple[int, int, int]:
    """How many of the counts are zero, are above zero but rare, and are neither."""
    never_seen = int(np.count_nonzero(counts == 0))
    rare = int(np.count_nonzero((counts > 0) & (counts < rare_below)))
    return never_seen, rare, len(counts) - never_seen - rare
