"""The figures that need every token, from the kernel on all threads.

One pass over a training array counts its ids and searches it for the held-out arrays' spans. Only
held-out arrays too large for the memory take further passes, a part at a time.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokenmill import _kernel
from tokenmill.card.records import SPAN_TOKENS
from tokenmill.runtime.threads import ordered_map
from tokenmill.tokenized.npy import NpyFiles

_BLOCK = 1 << 21  # tokens
_INDEXED_BLOCK = 1 << 18  # each of these tokens costs far more
_INDEX_BYTES = 11  # for each indexed token, beside its id


class ScanResult(NamedTuple):
    counts: NDArray[np.int64]  # by id
    # For each held-out array, how many of its tokens lie in a span that the scanned array has too.
    overlaps: list[int]


class _Range(NamedTuple):
    """Of one held-out array: `size` tokens from `start`, which stand in the index from `place`."""

    array: int
    start: int
    size: int
    place: int


def scan(
    ids: NpyFiles,
    vocab_size: int,
    held_out: Sequence[NpyFiles] = (),
    *,
    threads: int = 1,
    memory: int = 1 << 28,
) -> ScanResult:
    counters: dict[int, _kernel.IdCounts] = {}  # by thread
    overlaps = [_Coverage() for _ in held_out]

    def count(block: memoryview) -> None:
        if (thread := threading.get_ident()) not in counters:
            counters[thread] = _kernel.IdCounts(vocab_size)
        counters[thread].add(block[: _BLOCK * ids.id_bytes], ids.id_bytes)

    readers = [count]  # they join the first pass
    capacity = min(memory // (_INDEX_BYTES + ids.id_bytes), _kernel.MOST_INDEXED_TOKENS)
    for part in _parts([len(array) for array in held_out], capacity):
        index = _index(held_out, part, ids.id_bytes, threads)
        _read_through(ids, [*readers, index.search], threads)
        readers = []
        for piece in part:
            overlaps[piece.array].add_all(_found(index, piece, threads))
        del index  # before the next one is made
    if readers:
        _read_through(ids, readers, threads)

    counts = np.zeros(vocab_size, np.int64)
    for counter in counters.values():
        counts += np.frombuffer(counter.counts(), "<i8", vocab_size)
    return ScanResult(counts, [coverage.tokens for coverage in overlaps])


class _Coverage:
    """Counts the tokens under spans whose starts come in ascending order."""

    def __init__(self) -> None:
        self.tokens, self._last = 0, -SPAN_TOKENS

    def add_all(self, runs: Iterable[NDArray[np.int64]]) -> None:
        for starts in filter(len, runs):
            self.tokens += int(np.diff(starts, prepend=self._last).clip(max=SPAN_TOKENS).sum())
            self._last = int(starts[-1])


def _found(index: _kernel.SpanIndex16, piece: _Range, threads: int) -> Iterator[NDArray[np.int64]]:
    """Where the spans that the search has found start in their array."""
    last = piece.place + piece.size - SPAN_TOKENS + 1

    def starts(first: int) -> NDArray[np.int64]:
        places = np.frombuffer(index.found(first, min(first + _INDEXED_BLOCK, last)), "<u4")
        return places.astype(np.int64) + (piece.start - piece.place)

    return ordered_map(starts, range(piece.place, last, _INDEXED_BLOCK), threads)


def _parts(lengths: Sequence[int], capacity: int) -> Iterator[list[_Range]]:
    """At most `capacity` tokens at a time. Each span of an array lies whole in just one range."""
    part: list[_Range] = []
    filled = 0
    for array, length in enumerate(lengths):
        start = 0
        while length - start >= SPAN_TOKENS:
            size = min(length - start, capacity - filled)
            part.append(_Range(array, start, size, filled))
            start, filled = start + size - SPAN_TOKENS + 1, filled + size
            if capacity - filled < SPAN_TOKENS:
                yield part
                part, filled = [], 0
    if part:
        yield part


def _index(
    arrays: Sequence[NpyFiles], part: Sequence[_Range], id_bytes: int, threads: int
) -> _kernel.SpanIndex16:
    ids = bytearray()
    for piece in part:
        stop = piece.start + piece.size
        for start in range(piece.start, stop, _BLOCK):
            ids += arrays[piece.array].read(start, min(start + _BLOCK, stop))
    index = (_kernel.SpanIndex16 if id_bytes == 2 else _kernel.SpanIndex32)(ids)
    starts = range(0, len(ids) // id_bytes, _INDEXED_BLOCK)
    list(ordered_map(lambda start: index.add(start, start + _INDEXED_BLOCK), starts, threads))
    return index


def _read_through(
    ids: NpyFiles, readers: Sequence[Callable[[memoryview], None]], threads: int
) -> None:
    """Shows the readers each block, with the tokens that end the spans which start in it."""

    def read(start: int) -> None:
        block = memoryview(ids.read(start, start + _BLOCK + SPAN_TOKENS - 1))
        for reader in readers:
            reader(block)

    list(ordered_map(read, range(0, len(ids), _BLOCK), threads))
