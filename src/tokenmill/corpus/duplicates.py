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
    column: str  # of the fingerprints
    bands: int
    least_equal: int  # of their bytes


EXACT = Likeness("hashes", 1, 16)
# A pair with a similarity of 0.9 fails one test or the other once in 4,000 times.
NEAR = Likeness("signatures", _kernel.SIGNATURE_BYTES // 8, round(0.8 * _kernel.SIGNATURE_BYTES))


@dataclass(frozen=True)
class Duplicates(Matcher):
    finds_near: bool

    @property
    def columns(self) -> Mapping[str, Any]:
        near = {NEAR.column: ("u8", NEAR.bands)} if self.finds_near else {}
        return {EXACT.column: ("u8", 2), **near}

    def fingerprints(self) -> Fingerprints:
        return _Fingerprints(self)

    def match(self, table: Table, runtime: Runtime) -> Iterator[Matches]:
        exact = find_copies(table, EXACT, runtime)
        yield Matches("exact", exact, reasons.EXACT_COPY, reasons.HELD_OUT_COPY)
        if self.finds_near:
            near = find_copies(table, NEAR, runtime, exact)
            yield Matches("near", near, reasons.NEAR_COPY, reasons.HELD_OUT_NEAR_COPY)


class _Fingerprints(Fingerprints):
    def __init__(self, matcher: Duplicates) -> None:
        self._columns = matcher.columns
        self._kernel = _kernel.Fingerprinter(matcher.finds_near, None, None)

    def add_documents(self, text: bytes, spans: Column) -> None:
        self._kernel.add_documents(text, spans.tobytes())

    def add(self, text: bytes) -> None:
        self._kernel.add(text)

    def end_document(self) -> None:
        self._kernel.end_document()

    def take(self) -> Mapping[str, Column]:
        found = zip(self._columns.items(), self._kernel.take(), strict=False)
        return {name: numpy.frombuffer(data, numpy.dtype(kind)) for (name, kind), data in found}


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
            list(ordered_map(keep, range(len(chunks)), runtime.workers))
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
    return list(ordered_map(partial(work, runtime), numbers, runtime.workers))


def _distribute(search: _Round, runtime: Runtime, chunk: int) -> Path:
    rows, column = search.chunks[chunk], search.table[search.likeness.column]
    roles, fingerprints = search.table["documents"].read(rows)["role"].copy(), column.read(rows)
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
    return write_groups(runtime.scratch_file(".bands"), slices(bands, bounds))


def _match(search: _Round, runs: Sequence[Path], runtime: Runtime, part: int) -> Path:
    column = search.table[search.likeness.column]
    expected = search.chunks[-1].stop * len(search.bands) // search.parts
    with column.path.open("rb", buffering=0) as fingerprints:
        matcher = _kernel.BandMatcher(
            fingerprints.fileno(), column.kind.itemsize, search.likeness.least_equal, expected
        )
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
        pairs = numpy.frombuffer(read_group(path, chunk), "u8")
        numpy.minimum.at(ranks, (pairs[::2] - rows.start).astype("i8"), pairs[1::2])
    matches.write(rows.start, ranks)
