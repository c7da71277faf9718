"""An array as rows of one length: consecutive windows, or the rows of its packing."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokenmill.tokenized.array import PACKING_COLUMNS
from tokenmill.tokenized.memory_maps import ShardedTokens
from tokenmill.tokenized.npy import NpyFiles

Integers = NDArray[np.int64]
Mapped = NDArray[Any] | ShardedTokens

IGNORE_INDEX = -100  # what torch's cross-entropy leaves out


class Rows(NamedTuple):
    """Each is of the shape (rows, length)."""

    ids: NDArray[np.integer]
    is_target: NDArray[np.bool_] | None  # not shifted; None where every token is one
    positions: Integers | None  # from 0 in each row, and again in each document

    def for_trainer(self) -> dict[str, Integers]:
        """As `transformers` takes them. Documents are kept apart, so none predicts the next."""
        assert self.positions is not None
        ids, is_target = self.ids.astype(np.int64), self.positions > 0
        if self.is_target is not None:
            is_target &= self.is_target
        labels = np.where(is_target, ids, IGNORE_INDEX)
        return {"input_ids": ids, "labels": labels, "position_ids": self.positions}


@dataclass(frozen=True)
class Windows:
    """A window of `length` tokens starts at every multiple of `stride`."""

    ids: Mapped
    mask: Mapped | None
    offsets: Mapped | None  # needed only for positions
    padding: int  # the id that stands past the array's end
    length: int
    stride: int

    def __len__(self) -> int:
        """With a last, short one, if that has a token after its first."""
        return -(-(len(self.ids) - 1) // self.stride)

    def take(self, numbers: Integers) -> Rows:
        starts, length = numbers * self.stride, self.length
        if starts.max() + length <= len(self.ids):
            ids = windows_of(self.ids, starts, length)
            is_target = None if self.mask is None else windows_of(self.mask, starts, length)
        else:
            places = starts[:, None] + np.arange(length)
            is_there, places = places < len(self.ids), np.minimum(places, len(self.ids) - 1)
            ids = np.where(is_there, self.ids[places], self.padding)
            is_target = is_there if self.mask is None else is_there & self.mask[places]
        if self.offsets is None:
            return Rows(ids, is_target, None)
        return Rows(ids, is_target, _positions(np.asarray(self.offsets), starts, length))


def windows_of(values: Mapped, starts: Integers, length: int) -> NDArray[Any]:
    if isinstance(values, ShardedTokens):
        return values.windows(starts, length)
    # Every window as a row of one view, so that a single call copies those drawn.
    shape, strides = (len(values) - length + 1, length), (values.itemsize, values.itemsize)
    return np.ndarray(shape, values.dtype, values, strides=strides)[starts]


def _positions(offsets: NDArray[np.uint64], starts: Integers, length: int) -> Integers:
    # In the offsets' own type: to compare with another, NumPy would convert them all.
    bounds = np.stack([starts, starts + length]).astype(offsets.dtype)
    firsts, lasts = offsets.searchsorted(bounds)  # the documents that begin in each row
    counts = lasts - firsts
    rows = np.repeat(np.arange(len(starts)), counts)
    documents = np.arange(len(rows)) + (lasts - counts.cumsum())[rows]
    columns = offsets[documents].astype(np.int64) - starts[rows]
    restarts = np.zeros((len(starts), length), np.int64)
    restarts[rows, columns] = columns
    return np.arange(length) - np.maximum.accumulate(restarts, axis=1)


@dataclass(frozen=True)
class PackedRows:
    """A row's padding counts as a document of its own. A row past the last is all padding."""

    ids: Mapped | NpyFiles
    mask: Mapped | NpyFiles | None
    packing: Mapped | NpyFiles  # flat
    padding: int
    length: int

    def __len__(self) -> int:
        return self._row_of(self._segments[-1]) + 1 if self._segments else 0

    def take(self, numbers: Integers) -> Rows:
        shape, counting = (len(numbers), self.length), np.arange(self.length)
        ids, positions = np.full(shape, self.padding, np.int64), np.empty(shape, np.int64)
        is_target = np.zeros(shape, np.bool_)
        used, row = [0] * len(numbers), 0
        for run in np.split(numbers, np.flatnonzero(np.diff(numbers) != 1) + 1):
            first = int(run[0])
            for number, start, size in self._segments_of(first, first + len(run)):
                at = row + number - first
                columns = slice(used[at], used[at] + size)
                ids[at, columns] = self.ids[start : start + size]
                is_target[at, columns] = self.mask is None or self.mask[start : start + size]
                positions[at, columns] = counting[:size]
                used[at] += size
            row += len(run)
        for row, size in enumerate(used):
            positions[row, size:] = counting[: self.length - size]
        return Rows(ids, is_target & (positions > 0), positions)

    @cached_property
    def _segments(self) -> range:
        return range(len(self.packing) // PACKING_COLUMNS)

    def _row_of(self, segment: int) -> int:
        return int(self.packing[segment * PACKING_COLUMNS : segment * PACKING_COLUMNS + 1][0])

    def _segments_of(self, first_row: int, stop_row: int) -> list[list[int]]:
        first = bisect_left(self._segments, first_row, key=self._row_of)
        most = min(first + (stop_row - first_row) * self.length, len(self._segments))
        stop = bisect_left(self._segments, stop_row, first, most, key=self._row_of)
        entries = self.packing[first * PACKING_COLUMNS : stop * PACKING_COLUMNS]
        return list(entries.reshape(-1, PACKING_COLUMNS).tolist())
