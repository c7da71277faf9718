"""Writes documents in the order of their keys, in bounded memory: a merge sort on disk.

Each chunk of documents is sorted and written as a run. The runs are then merged, a range of keys at
a time. The result depends on the keys alone, and not on the size of a chunk.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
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

        files = list(map(os.fsencode, runs))
        totals = _read_each(files, _START, self.ranges * _START.itemsize, 1)
        sizes = np.array(list(self.item_bytes.values()))
        # By run: the byte at which each of its arrays starts.
        starts = self._table_bytes + totals["entry"] * _ENTRY.itemsize
        starts = starts[:, None] + totals["token"][:, None] * (sizes.cumsum() - sizes)
        in_range = partial(self._batches, files, starts)
        batches = chain.from_iterable(
            ordered_map(in_range, range(self.ranges), self.runtime.workers)
        )
        for size in ordered_map(write, map(place, batches), self.runtime.workers):
            advance(size)
        for run in runs:
            run.unlink()
        (path,) = origins.finish(2 * writer.end.ends).paths
        return replace(writer.finish(), origins=Origins(lambda: path))

    @property
    def _table_bytes(self) -> int:
        return (self.ranges + 1) * _START.itemsize

    def _batches(self, runs: Sequence[bytes], array_starts: Integers, index: int) -> list["_Batch"]:
        """One range of keys in order, cut into batches of about a chunk's tokens."""
        first, last = _read_each(runs, _START, index * _START.itemsize, 2).reshape(-1, 2).T
        counts, tokens = (last[key] - first[key] for key in ("entry", "token"))
        entries = _read_each(
            runs, _ENTRY, self._table_bytes + first["entry"] * _ENTRY.itemsize, counts
        )
        owners, lengths = np.arange(len(runs)).repeat(counts), entries["length"].astype(np.int64)
        within = lengths.cumsum() - lengths + (last["token"] - tokens.cumsum())[owners]
        places = array_starts[owners] + within[:, None] * list(self.item_bytes.values())
        order = entries["key"].argsort(kind="stable")
        cuts = np.flatnonzero(np.diff(lengths[order].cumsum() // self.chunk_tokens)) + 1
        batches = filter(len, np.split(order, cuts))
        return [_Batch(runs, entries[batch], owners[batch], places[batch]) for batch in batches]

    def _read_batch(self, batch: "_Batch") -> Chunk:
        """As runs are sorted, it takes one range of each run for each array."""
        lengths = batch.entries["length"].astype(np.int64)
        by_run = batch.owners.argsort(kind="stable")
        starts = np.empty_like(lengths)
        starts[by_run] = lengths[by_run].cumsum() - lengths[by_run]
        firsts = np.flatnonzero(np.diff(batch.owners[by_run], prepend=-1))
        runs = [batch.runs[owner] for owner in batch.owners[by_run[firsts]].tolist()]
        tokens, arrays = np.add.reduceat(lengths[by_run], firsts), {}
        for (name, size), places in zip(
            self.item_bytes.items(), batch.places[by_run[firsts]].T, strict=True
        ):
            items = _read_each(runs, np.dtype(f"<u{size}"), places, tokens)
            arrays[name] = _gather(items.data, size, starts, lengths)
        return Chunk(arrays, lengths.cumsum()[batch.entries["ends_document"] > 0].tobytes())


def _read_each(
    runs: Sequence[bytes], kind: np.dtype[Any], offsets: int | Integers, counts: int | Integers
) -> NDArray[Any]:
    """Some items from each run, back to back."""
    offsets, sizes = (
        np.full(len(runs), each, np.int64) for each in (offsets, counts * kind.itemsize)
    )
    return np.frombuffer(_kernel.read_ranges(runs, offsets.data, sizes.data), kind)


def _gather(
    items: bytes | memoryview, size: int, starts: Integers, lengths: Integers
) -> memoryview:
    return _kernel.gather(items, size, starts.data, lengths.data)


@dataclass(frozen=True)
class _Batch:
    runs: Sequence[bytes]
    entries: NDArray[Any]
    owners: Integers  # each entry's run
    places: Integers  # and where in it the entry starts, for each array
