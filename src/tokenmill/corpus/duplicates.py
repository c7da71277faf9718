"""Finds the copies in a table of documents, in bounded memory.

The documents are taken in chunks, and each chunk's bands are written out, divided into parts by
their hash. Each part is matched on its own, and writes its matches divided into chunks again. So
one thread, a small memory cap and a cluster all go the same way, and give the same result.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy

from tokenmill import _kernel
from tokenmill.corpus import reasons
from tokenmill.corpus.matcher import NO_MATCH, Fingerprints, Matcher, Matches
from tokenmill.corpus.table import ABSENT, Column, ColumnFile, Table
from tokenmill.runtime.executor import Executor, open_executor
from tokenmill.runtime.progress import Advance
from tokenmill.runtime.resources import Runtime
from tokenmill.runtime.spill import read_group, slices, write_groups
from tokenmill.runtime.threads import ordered_map

_BANDS_AT_ONCE = 8  # each round reads all signatures, and its bands take as much disk as they do
_SMALL = 1 << 18  # documents in a chunk, or bands in a part: so few stay in the processor's cache
_BYTES_PER_DOCUMENT, _BYTES_PER_BAND = 500, 150  # the most that a chunk, or a part, takes


class Likeness(NamedTuple):
    name: str
    band_column: str  # finds the candidates
    bands: int
    proof_column: str  # decides among them


EXACT = Likeness("hashes", "hashes", 1, "hashes")
NEAR = Likeness("signatures", "bands", _kernel.SIGNATURE_BANDS, "samples")


@dataclass(frozen=True)
class Duplicates(Matcher):
    finds_near: bool

    @property
    def columns(self) -> Mapping[str, Any]:
        near = {"bands": ("u8", NEAR.bands), "samples": ("u1", _kernel.SAMPLE_BYTES)}
        return {"hashes": ("u8", 2), **(near if self.finds_near else {})}

    def fingerprints(self, table: Table) -> Fingerprints:
        return _kernel.Fingerprinter(*(bytes(table[name].path) for name in self.columns))

    def match(self, table: Table, runtime: Runtime) -> Iterator[Matches]:
        exact = find_copies(table, EXACT, runtime)
        yield Matches("exact", exact, reasons.EXACT_COPY, reasons.HELD_OUT_COPY)
        if self.finds_near:
            near = find_copies(table, NEAR, runtime, exact)
            yield Matches("near", near, reasons.NEAR_COPY, reasons.HELD_OUT_NEAR_COPY)


@dataclass(frozen=True)
class _Round:
    """The search by some of the bands."""

    table: Table
    likeness: Likeness
    settled: ColumnFile | None  # the matches of documents that take no part
    bands: range
    chunks: list[range]
    parts: int


def find_copies(
    table: Table, likeness: Likeness, runtime: Runtime, settled: ColumnFile | None = None
) -> ColumnFile:
    """For each training document, the rank of a held-out or earlier one that is like it."""
    documents, matches = len(table["documents"]), ColumnFile.new("u8", runtime)
    with (
        open_executor(runtime, streams=0) as executor,
        runtime.reporter.stage(f"match {likeness.name}", likeness.bands, "bands") as advance,
    ):
        each = executor.task_runtime or runtime
        memory, threads = each.budget // each.workers, executor.slots * each.workers
        for first in range(0, likeness.bands, _BANDS_AT_ONCE):
            bands = range(likeness.bands)[first : first + _BANDS_AT_ONCE]
            size = _share(documents, memory // _BYTES_PER_DOCUMENT, threads)
            chunks = [range(documents)[start : start + size] for start in range(0, documents, size)]
            total = documents * len(bands)
            parts = total // _share(total, memory // _BYTES_PER_BAND, threads) + 1
            search = _Round(table, likeness, settled, bands, chunks, parts)

            runs = _share_out(executor, partial(_distribute, search), len(chunks))
            found = _share_out(executor, partial(_match, search, runs), parts)
            keep = partial(_keep_first, search, found, matches)
            list(ordered_map(keep, range(len(chunks)), runtime.workers))
            for path in (*runs, *found):
                path.unlink()
            advance(len(bands))
    return matches


def _share(total: int, most: int, threads: int) -> int:
    """Small shares are the quicker, so they grow only as far as keeps them few."""
    size = min(max(_SMALL, total // 64), total // threads + 1)
    return min(max(size, _SMALL // 8), most)


Work = Callable[[Runtime, int], Path]


def _share_out(executor: Executor, work: Work, count: int) -> list[Path]:
    step = -(-count // executor.slots) or 1
    tasks = [range(count)[start : start + step] for start in range(0, count, step)]
    done = executor.run(partial(_on_threads, work), tasks, lambda done: None)
    return [path for paths in done for path in paths]


def _on_threads(work: Work, numbers: range, runtime: Runtime, advance: Advance) -> list[Path]:
    return list(ordered_map(partial(work, runtime), numbers, runtime.workers))


def _distribute(search: _Round, runtime: Runtime, chunk: int) -> Path:
    rows, column = search.chunks[chunk], search.table[search.likeness.band_column]
    roles, fingerprints = search.table["documents"].read(rows)["role"].copy(), column.read(rows)
    if search.settled is not None:
        roles[search.settled.read(rows) != NO_MATCH] = ABSENT
    bands, bounds = _kernel.distribute_bands(
        fingerprints.data,
        column.kind.itemsize,
        roles.data,
        rows.start,
        search.bands.start,
        len(search.bands),
        search.parts,
    )
    return write_groups(runtime.scratch_file(".bands"), slices(bands, bounds))


def _match(search: _Round, runs: Sequence[Path], runtime: Runtime, part: int) -> Path:
    column = search.table[search.likeness.proof_column]
    expected = search.chunks[-1].stop * len(search.bands) // search.parts
    with column.path.open("rb", buffering=0) as fingerprints:
        matcher = _kernel.BandMatcher(fingerprints.fileno(), column.kind.itemsize, expected)
        for run in runs:  # the held-out documents
            matcher.add(read_group(run, 2 * part))
        matches = (matcher.add(read_group(run, 2 * part + 1)) for run in runs)
        return write_groups(runtime.scratch_file(".matches"), matches)


def _keep_first(search: _Round, found: Sequence[Path], matches: ColumnFile, chunk: int) -> None:
    rows = search.chunks[chunk]
    ranks: Column = (
        matches.read(rows) if search.bands.start else numpy.full(len(rows), NO_MATCH, "u8")
    )
    for path in found:
        if len(pairs := numpy.frombuffer(read_group(path, chunk), "i8")):
            numpy.minimum.at(ranks, pairs[::2] - rows.start, pairs[1::2].view("u8"))
    matches.write(rows.start, ranks)
