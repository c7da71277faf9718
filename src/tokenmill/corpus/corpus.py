"""Sources read as one text, and the one way through them: on threads, or on Dask."""

import codecs
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, TypeVar

from tokenmill.corpus.reader import Reader
from tokenmill.errors import EmptyError
from tokenmill.options import off_default
from tokenmill.runtime.executor import Executor, open_executor
from tokenmill.runtime.progress import Advance, Reporter
from tokenmill.runtime.resources import Runtime
from tokenmill.runtime.threads import run_in_order
from tokenmill.sources.block import START, Place
from tokenmill.sources.counts import ReadCounts
from tokenmill.sources.formats import format_of, is_serial
from tokenmill.sources.pieces import Piece, into_tasks
from tokenmill.sources.source import Source
from tokenmill.sources.survey import Survey
from tokenmill.units import counted

if TYPE_CHECKING:
    from tokenmill.corpus.unpacked import UnpackedBlocks
    from tokenmill.sources.record import SourceRecord

Result = TypeVar("Result")


class Corpus:
    def __init__(self, sources: list[Source]) -> None:
        self.sources = sources
        self.counts = ReadCounts()  # of the last pass that went through all of it
        self.unpacked: UnpackedBlocks | None = None
        self._records: list[SourceRecord] = []
        self._hashing = threading.Lock()

    @property
    def size(self) -> int:
        return sum(source.size for source in self.sources)

    @property
    def label(self) -> str:
        more = len(self.sources) - 1
        return self.sources[0].label + (f" and {counted(more, 'more source')}" if more else "")

    def empty(self) -> EmptyError:
        return EmptyError(f"{self.sources[0].label} holds no text; name a source that does")

    @cached_property
    def pieces(self) -> list[Piece]:
        pieces: list[Piece] = []
        for number, source in enumerate(self.sources):
            ranges = format_of(source).piece_ranges(source)
            stops = [*(start for start, _ in ranges[1:]), None]
            is_followed = number + 1 < len(self.sources)
            for (start, size), stop in zip(ranges, stops, strict=False):
                pieces.append(Piece(len(pieces), number, source, size, start, stop, is_followed))
        return pieces

    def pieces_from(self, start: Place) -> list[Piece]:
        rest = self.pieces[start.piece :]
        return [replace(first, skip=start.block) for first in rest[:1]] + rest[1:]

    def reader(self, runtime: Runtime, start: Place = START) -> Reader:
        """For work that this machine does alone."""
        reader = Reader(self.pieces_from(start), runtime)
        return replace(reader, at_end=partial(self._sum_up, runtime)) if start == START else reader

    def expect_several_passes(self, runtime: Runtime, corpora: int) -> None:
        """Lets passes on this machine keep what they unpack, until the one that `is_last`."""
        from tokenmill.corpus.unpacked import UnpackedBlocks

        self.unpacked = None if runtime.scheduler else UnpackedBlocks(runtime, corpora)

    @contextmanager
    def open_pass(self, runtime: Runtime, label: str, *, is_last: bool = False) -> Iterator["Pass"]:
        """For work that can be shared out. Its progress is shown under `label`.

        What reading found is said when the pass ends.
        """
        streams = sum(is_serial(piece.source) for piece in self.pieces)
        with (
            open_executor(runtime, streams) as executor,
            runtime.reporter.stage(label, self.size) as advance,
        ):
            text_pass = Pass(self, executor, advance, self.unpacked)
            if self.unpacked and is_last:
                self.unpacked.is_last_pass, self.unpacked = True, None
            yield text_pass
        self._sum_up(runtime, text_pass.counts, text_pass.survey)

    def _sum_up(self, runtime: Runtime, counts: ReadCounts, survey: Survey) -> None:
        self.counts = counts
        for notice in (*counts.notices(self.label), *survey.notices()):
            runtime.reporter.notice(notice)

    def records(self, runtime: Runtime) -> "list[SourceRecord]":
        """The sources as a manifest lists them. The first call reads them all, for their hashes."""
        with self._hashing:
            if not self._records:
                silent = replace(runtime, reporter=Reporter())  # it may run beside another stage
                with open_executor(silent, streams=0) as executor:
                    step = -(-len(self.sources) // executor.slots)
                    tasks = [self.sources[i : i + step] for i in range(0, len(self.sources), step)]
                    done = executor.run(_describe, tasks, lambda done: None)
                    self._records = [record for records in done for record in records]
            return self._records

    def identity(self, runtime: Runtime) -> list[object]:
        """All that the text depends on. A source's name and place are no part of it."""
        return list(map(_identity, self.records(runtime), self.sources))

    def piece_identity(self, piece: Piece, runtime: Runtime) -> object:
        """All that one piece's text depends on, but for whether another source follows."""
        record = self.records(runtime)[piece.source_index]
        return _identity(record, piece.source), piece.start, piece.stop


def _identity(record: "SourceRecord", source: Source) -> object:
    how = source.format, source.compression, off_default(source.reading)
    return record.xxh128, *how, *filter(None, source.spooled or ())


@dataclass
class Pass:
    """One reading of a corpus, as tasks: runs of consecutive pieces, each with a reader."""

    corpus: Corpus
    executor: Executor
    advance: Advance
    unpacked: "UnpackedBlocks | None"
    counts: ReadCounts = field(default_factory=ReadCounts)  # set it to go on from an earlier run
    survey: Survey = field(default_factory=Survey)

    @property
    def is_shared_out(self) -> bool:
        """If so, a job must be picklable, and can share nothing with this thread but files."""
        return self.executor.submit is not None

    def run(
        self, job: Callable[[Reader], Result], pieces: Sequence[Piece] | None = None
    ) -> Iterator[tuple[Result, Place]]:
        """Each task's result, in order, with the place at which the next task starts."""
        pieces = self.corpus.pieces if pieces is None else pieces
        tasks = into_tasks(pieces, self.executor.slots) if self.is_shared_out else [list(pieces)]
        tasks = list(filter(None, tasks))
        # A reader that works alone carries the total on, for its journal to note.
        carried = ReadCounts() if self.is_shared_out else self.counts
        read = partial(_read_task, job, carried, self.unpacked)
        results = self.executor.run(read, tasks, self.advance)
        for (result, counts, survey), task in zip(results, tasks, strict=True):
            self.counts = self.counts + counts if self.is_shared_out else counts
            self.survey.add(survey)
            yield result, Place(task[-1].index + 1)


def _read_task(
    job: Callable[[Reader], Result],
    counts: ReadCounts,
    unpacked: "UnpackedBlocks | None",
    pieces: Sequence[Piece],
    runtime: Runtime,
    advance: Advance,
) -> tuple[Result, ReadCounts, Survey]:
    reader = Reader(pieces, runtime, advance, counts, unpacked=unpacked)
    return job(reader), reader.counts, reader.survey


def _describe(
    sources: Sequence[Source], runtime: Runtime, advance: Advance
) -> "list[SourceRecord]":
    from tokenmill.sources.record import SourceRecord

    def describe(source: Source) -> SourceRecord:
        if verbatim := source.is_plain and not (source.has_rows or source.reading.transcodes):
            with source.blob.open() as file:
                verbatim = file.read(3) != codecs.BOM_UTF8
        if (
            stored := (source.blob.name, source.blob.version, source.digest)
        ) not in runtime.fingerprints:
            runtime.fingerprints[stored] = source.fingerprint()
        return SourceRecord(
            source.name,
            source.size,
            runtime.fingerprints[stored],
            source.has_rows,
            source.revision,
            verbatim,
            len(source.files),
        )

    records: list[SourceRecord] = []
    run_in_order(sources, describe, records.append, runtime.workers)
    return records
