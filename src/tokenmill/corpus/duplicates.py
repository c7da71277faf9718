"""Finds the copies in a table of documents, in bounded memory.

The documents are taken in chunks, and each chunk's bands are written out, divided into parts by
their hash. Each part is matched on its own, and writes its matches divided into chunks again. So
one thread, a small memory cap and a cluster all go the same way, and give the same result.
"""

import os
from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import numpy

from tokenmill import _kernel
from tokenmill.corpus.table import ABSENT, Column, ColumnFile, Table
from tokenmill.runtime.executor import Executor, open_executor
from tokenmill.runtime.progress import Advance
from tokenmill.runtime.resources import Runtime
from tokenmill.runtime.threads import run_in_order

NO_MATCH = 2**64 - 1

_BANDS_AT_ONCE = 8  # each round reads all signatures, and its bands take as much disk as they do
_SMALL = 1 << 18  # documents in a chunk, or bands in a part: so few stay in the processor's cache
_BYTES_PER_DOCUMENT, _BYTES_PER_BAND = 500, 150  # the most that a chunk, or a part, takes


class Likeness(NamedTuple):
    column: str  # of the fingerprints
    bands: int
    least_equal: int  # of their bytes


EXACT = Likeness("hashes", 1, 16)
# A pair with a similarity of 0.9 fails one test or the other once in 4,000 times.
NEAR = Likeness("signatures", _kernel.SIGNATURE_BYTES // 8, round(0.8 * _kernel.SIGNATURE_BYTES))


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
    documents, matches = len(table["segments"]), ColumnFile.new("u8", runtime)
    with (
        open_executor(runtime, streams=0) as executor,
        runtime.reporter.stage(f"match {likeness.column}", likeness.bands, "bands") as advance,
    ):
        each = executor.task_runtime or runtime
        memory = each.budget // each.workers
        for first in range(0, likeness.bands, _BANDS_AT_ONCE):
            bands = range(likeness.bands)[first : first + _BANDS_AT_ONCE]
            size = _share(documents, memory // _BYTES_PER_DOCUMENT)
            chunks = [range(documents)[start : start + size] for start in range(0, documents, size)]
            total = documents * len(bands)
            parts = total // _share(total, memory // _BYTES_PER_BAND) + 1
            search = _Round(table, likeness, settled, bands, chunks, parts)

            runs = _share_out(executor, partial(_distribute, search), len(chunks))
            found = _share_out(executor, partial(_match, search, runs), parts)
            keep = partial(_keep_first, search, found, matches)
            run_in_order(range(len(chunks)), keep, lambda done: None, runtime.workers)
            for path in (*runs, *found):
                path.unlink()
            advance(len(bands))
    return matches


def _share(total: int, most: int) -> int:
    """Small shares are the quicker, so they grow only as far as keeps them few."""
    return min(max(_SMALL, total // 64), most)


Work = Callable[[Runtime, int], Path]


def _share_out(executor: Executor, work: Work, count: int) -> list[Path]:
    step = -(-count // executor.slots) or 1
    tasks = [range(count)[start : start + step] for start in range(0, count, step)]
    done = executor.run(partial(_on_threads, work), tasks, lambda done: None)
    return [path for paths in done for path in paths]


def _on_threads(work: Work, numbers: range, runtime: Runtime, advance: Advance) -> list[Path]:
    paths: list[Path] = []
    run_in_order(numbers, partial(work, runtime), paths.append, runtime.workers)
    return paths


def _distribute(search: _Round, runtime: Runtime, chunk: int) -> Path:
    rows, column = search.chunks[chunk], search.table[search.likeness.column]
    roles, fingerprints = search.table["segments"].read(rows)["role"].copy(), column.read(rows)
    if search.settled is not None:
        roles[search.settled.read(rows) != NO_MATCH] = ABSENT
    if search.likeness == NEAR:  # a text without words has a signature of zeros, and is like none
        roles[fingerprints[:, 0] == 0] = ABSENT
    bands, bounds = _kernel.distribute_bands(
        fingerprints.data,
        column.kind.itemsize,
        roles.data,
        rows.start,
        search.bands.start,
        len(search.bands),
        search.parts,
    )
    with (path := runtime.scratch_file(".bands")).open("wb") as file:
        file.write(bands)
        file.write(array("Q", bounds))
    return path


def _match(search: _Round, runs: Sequence[Path], runtime: Runtime, part: int) -> Path:
    column, sizes = search.table[search.likeness.column], [0]
    expected = search.chunks[-1].stop * len(search.bands) // search.parts
    path = runtime.scratch_file(".matches")
    with column.path.open("rb", buffering=0) as fingerprints, path.open("wb") as file:
        matcher = _kernel.BandMatcher(
            fingerprints.fileno(), column.kind.itemsize, search.likeness.least_equal, expected
        )
        for run in runs:  # the held-out documents
            matcher.add(_read_group(run, 2 * part, 2 * search.parts))
        for run in runs:
            sizes.append(file.write(matcher.add(_read_group(run, 2 * part + 1, 2 * search.parts))))
        file.write(array("Q", accumulate(sizes)))
    return path


def _keep_first(search: _Round, found: Sequence[Path], matches: ColumnFile, chunk: int) -> None:
    rows = search.chunks[chunk]
    ranks: Column = (
        matches.read(rows) if search.bands.start else numpy.full(len(rows), NO_MATCH, "u8")
    )
    for path in found:
        pairs = numpy.frombuffer(_read_group(path, chunk, len(search.chunks)), "u8")
        numpy.minimum.at(ranks, (pairs[::2] - rows.start).astype("i8"), pairs[1::2])
    matches.write(rows.start, ranks)


def _read_group(path: Path, number: int, groups: int) -> bytes:
    """From a file of groups, which ends with their bounds."""
    with path.open("rb", buffering=0) as file:
        file.seek(8 * (number - groups - 1), os.SEEK_END)
        start, stop = array("Q", file.read(16))
        return os.pread(file.fileno(), stop - start, start)
