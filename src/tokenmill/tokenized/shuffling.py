"""Writes documents in the order of their keys, in bounded memory: a merge sort on disk.

Each chunk of documents is sorted and written as a run. The runs are then merged, a range of keys at
a time. The result depends on the keys alone, and not on the size of a chunk.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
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
from tokenmill.tokenized.npy import NpyWriter
from tokenmill.tokenized.origins import Codes, Origins, as_runs
from tokenmill.tokenized.segments import Integers, Keys, Segments
from tokenmill.tokenized.writer import ArrayWriter, Chunk, Extent, Target

# A run holds where each range of keys starts, an entry for each segment, and then their items in
# each of the parallel arrays.
_START = np.dtype([("entry", "<i8"), ("token", "<i8")])
_ENTRY = np.dtype([("key", "<u8"), ("length", "<u4"), ("ends_document", "<u4"), ("origin", "<u8")])


@dataclass(frozen=True)
class Sorter:
    item_bytes: Mapping[str, int]  # of each parallel array
    chunk_tokens: int
    ranges: int  # of keys, all of one width
    runtime: Runtime

    def write_run(
        self, segments: Segments, keys: Keys, origins: Codes, taken: NDArray[np.bool_]
    ) -> Path:
        """Takes some of the segments, each of which has its document's key and origin."""
        order = np.flatnonzero(taken)
        order = order[keys[order].argsort()]
        lengths = np.diff(segments.ends, prepend=0)[order]
        entries = np.empty(len(order), _ENTRY)
        entries["key"], entries["length"], entries["origin"] = keys[order], lengths, origins[order]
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
            for name, size in self.item_bytes.items():
                # A part of plain text has no mask, and all its tokens are targets.
                items = segments.arrays.get(name) or b"\1" * len(segments.ids)
                file.write(_gather(items, size, segments.ends[order] - lengths, lengths))
        return path

    def merge(self, runs: Sequence[Path], target: Target, advance: Advance) -> TokenArray:
        """A long document's segments must be in consecutive runs."""
        assert target.origins
        writer, origins = ArrayWriter(target, self.item_bytes), NpyWriter(target.origins, 8)

        def place(batch: _Batch) -> tuple[Extent, _Batch]:
            tokens, ends = (int(batch.entries[key].sum()) for key in ("length", "ends_document"))
            return writer.reserve(Extent(tokens, ends)), batch

        def write(placed: tuple[Extent, _Batch]) -> int:
            start, batch = placed
            writer.write(start, chunk := self._read_batch(batch))
            codes = batch.entries["origin"][batch.entries["ends_document"] > 0]
            origins.write(2 * start.ends, as_runs(start.ends + np.arange(len(codes)), codes))
            return len(chunk.arrays[IDS])

        batches = (batch for index in range(self.ranges) for batch in self._batches(runs, index))
        for size in ordered_map(write, map(place, batches), self.runtime.workers):
            advance(size)
        for run in runs:
            run.unlink()
        (path,) = origins.finish(2 * writer.end.ends).paths
        return replace(writer.finish(), origins=Origins(lambda: path))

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
        """A run's entries in one range of keys, and the byte at which each starts in each array."""
        with run.open("rb", buffering=0) as file:

            def read(position: int, count: int, kind: np.dtype[Any]) -> NDArray[Any]:
                return np.frombuffer(os.pread(file.fileno(), count * kind.itemsize, position), kind)

            (first, token), (last, _) = read(index * _START.itemsize, 2, _START).tolist()
            ((total, all_tokens),) = read(self.ranges * _START.itemsize, 1, _START).tolist()
            table = (self.ranges + 1) * _START.itemsize
            entries = read(table + first * _ENTRY.itemsize, last - first, _ENTRY)
        tokens = token + entries["length"].cumsum(dtype=np.int64) - entries["length"]
        sizes = np.array(list(self.item_bytes.values()))
        array_starts = table + total * _ENTRY.itemsize + all_tokens * (sizes.cumsum() - sizes)
        return entries, array_starts + tokens[:, None] * sizes

    def _read_batch(self, batch: "_Batch") -> Chunk:
        """As runs are sorted, it takes one read from each run for each array."""
        lengths = batch.entries["length"].astype(np.int64)
        by_run = batch.owners.argsort(kind="stable")
        reached = np.append(0, lengths[by_run].cumsum())
        arrays = [np.empty(reached[-1], f"<u{size}") for size in self.item_bytes.values()]
        changes = np.flatnonzero(np.diff(batch.owners[by_run])) + 1
        for first, last in pairwise([0, *changes.tolist(), len(by_run)]):
            with batch.runs[batch.owners[by_run[first]]].open("rb") as file:
                for items, place in zip(arrays, batch.places[by_run[first]], strict=True):
                    file.seek(place)
                    file.readinto(items[reached[first] : reached[last]].data)
        starts = np.empty_like(lengths)
        starts[by_run] = reached[:-1]
        gathered = (_gather(items.data, items.itemsize, starts, lengths) for items in arrays)
        ends = lengths.cumsum()[batch.entries["ends_document"] > 0]
        return Chunk(dict(zip(self.item_bytes, gathered, strict=True)), ends.tobytes())


def _gather(
    items: bytes | memoryview, size: int, starts: Integers, lengths: Integers
) -> memoryview:
    return _kernel.gather(items, size, starts.data, lengths.data)


@dataclass(frozen=True)
class _Batch:
    runs: Sequence[Path]
    entries: NDArray[Any]
    owners: Integers  # each entry's run
    places: Integers  # and where in it the entry starts, for each array
