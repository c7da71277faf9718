"""Writes documents in the order of their keys, in bounded memory: a merge sort on disk.

Each chunk of documents is sorted and written as a run. The runs are then merged, a range of keys at
a time. The result depends on the keys alone, and not on the size of a chunk.
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokenmill import _kernel
from tokenmill.runtime.progress import Advance
from tokenmill.runtime.resources import Runtime
from tokenmill.runtime.threads import ordered_map
from tokenmill.tokenized.array import IDS, TokenArray
from tokenmill.tokenized.segments import Integers, Keys, Segments
from tokenmill.tokenized.writer import ArrayWriter, Chunk, Extent, Target

# A run holds where each range of keys starts, an entry for each segment, and then their ids.
_START = np.dtype([("entry", "<i8"), ("token", "<i8")])
_ENTRY = np.dtype([("key", "<u8"), ("length", "<u4"), ("ends_document", "<u4")])


@dataclass(frozen=True)
class Sorter:
    id_bytes: int
    chunk_tokens: int
    ranges: int  # of keys, all of one width
    runtime: Runtime

    def write_run(self, segments: Segments, keys: Keys, taken: NDArray[np.bool_]) -> Path:
        """Takes some of the segments, each of which has its document's key."""
        order = np.flatnonzero(taken)
        order = order[keys[order].argsort()]
        lengths = np.diff(segments.ends, prepend=0)[order]
        entries = np.empty(len(order), _ENTRY)
        entries["key"], entries["length"] = keys[order], lengths
        entries["ends_document"] = order < len(keys) - segments.goes_on

        starts = np.empty(self.ranges + 1, _START)
        lowest_keys = np.arange(self.ranges, dtype=np.uint64) * np.uint64(
            (2**64 - 1) // self.ranges
        )
        starts["entry"] = np.append(keys[order].searchsorted(lowest_keys), len(order))
        starts["token"] = np.append(0, lengths.cumsum())[starts["entry"]]
        path = self.runtime.scratch_file(".run")
        with path.open("wb") as file:
            file.write(starts.tobytes() + entries.tobytes())
            file.write(self._gather(segments.ids, segments.ends[order] - lengths, lengths))
        return path

    def merge(self, runs: Sequence[Path], target: Target, advance: Advance) -> TokenArray:
        """A long document's segments must be in consecutive runs."""
        writer = ArrayWriter(target, {IDS: self.id_bytes})

        def place(batch: _Batch) -> tuple[Extent, _Batch]:
            tokens, ends = (int(batch.entries[key].sum()) for key in ("length", "ends_document"))
            return writer.reserve(Extent(tokens, ends)), batch

        def write(placed: tuple[Extent, _Batch]) -> int:
            ids, ends = self._read_batch(placed[1])
            writer.write(placed[0], Chunk({IDS: ids}, ends.tobytes()))
            return len(ids)

        batches = (batch for index in range(self.ranges) for batch in self._batches(runs, index))
        for size in ordered_map(write, map(place, batches), self.runtime.workers):
            advance(size)
        for run in runs:
            run.unlink()
        return writer.finish()

    def _batches(self, runs: Sequence[Path], index: int) -> Iterator["_Batch"]:
        """One range of keys in order, cut into batches of about a chunk's tokens."""
        found = [self._entries(run, index) for run in runs]
        entries = np.concatenate([entries for entries, _ in found])
        places = np.concatenate([places for _, places in found])
        owners = np.repeat(np.arange(len(runs)), [len(places) for _, places in found])
        order = entries["key"].argsort(kind="stable")
        reached = entries["length"][order].cumsum(dtype=np.int64)
        cuts = np.flatnonzero(np.diff(reached // self.chunk_tokens)) + 1
        for batch in np.split(order, cuts) if len(order) else ():
            yield _Batch(runs, entries[batch], owners[batch], places[batch])

    def _entries(self, run: Path, index: int) -> tuple[NDArray[Any], Integers]:
        """A run's entries in one range of keys, and the byte at which each one's ids start."""
        with run.open("rb", buffering=0) as file:

            def read(position: int, count: int, kind: np.dtype[Any]) -> NDArray[Any]:
                return np.frombuffer(os.pread(file.fileno(), count * kind.itemsize, position), kind)

            (first, token), (last, _) = read(index * _START.itemsize, 2, _START).tolist()
            ((total, _),) = read(self.ranges * _START.itemsize, 1, _START).tolist()
            table = (self.ranges + 1) * _START.itemsize
            entries = read(table + first * _ENTRY.itemsize, last - first, _ENTRY)
        tokens = token + entries["length"].cumsum(dtype=np.int64) - entries["length"]
        return entries, table + total * _ENTRY.itemsize + tokens * self.id_bytes

    def _read_batch(self, batch: "_Batch") -> tuple[memoryview, Integers]:
        """Its ids and its documents' ends. As runs are sorted, it takes one read from each."""
        lengths = batch.entries["length"].astype(np.int64)
        by_run = batch.owners.argsort(kind="stable")
        reached = np.append(0, lengths[by_run].cumsum())
        ids = np.empty(reached[-1], f"<u{self.id_bytes}")
        changes = np.flatnonzero(np.diff(batch.owners[by_run])) + 1
        for first, last in pairwise([0, *changes.tolist(), len(by_run)]):
            with batch.runs[batch.owners[by_run[first]]].open("rb") as file:
                file.seek(batch.places[by_run[first]])
                file.readinto(ids[reached[first] : reached[last]].data)
        starts = np.empty_like(lengths)
        starts[by_run] = reached[:-1]
        ends = lengths.cumsum()[batch.entries["ends_document"] > 0]
        return self._gather(ids, starts, lengths), ends

    def _gather(self, ids: NDArray[Any], starts: Integers, lengths: Integers) -> memoryview:
        return _kernel.gather(ids.data, self.id_bytes, starts.data, lengths.data)


@dataclass(frozen=True)
class _Batch:
    runs: Sequence[Path]
    entries: NDArray[Any]
    owners: Integers  # each entry's run
    places: Integers  # and where in it the ids start
