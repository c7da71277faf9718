"""Sources read as one text, and the one way through them: on threads, or on Dask."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Self, TypeVar

import msgspec
import xxhash

import tokenmill
from tokenmill.corpus import reasons
from tokenmill.corpus.reader import Reader
from tokenmill.corpus.splits import TRAIN
from tokenmill.errors import EmptyError, InputError
from tokenmill.runtime.executor import Executor, open_executor
from tokenmill.runtime.progress import Advance, Reporter
from tokenmill.runtime.resources import Runtime
from tokenmill.runtime.threads import ordered_map
from tokenmill.sources.discovery import LeftOut, discover
from tokenmill.sources.formats import is_serial, piece_ranges
from tokenmill.sources.log import ReadLog
from tokenmill.sources.pieces import Piece, into_tasks
from tokenmill.sources.record import SourceRecord
from tokenmill.sources.source import ReadOptions, Source
from tokenmill.tokenizer.model import Model
from tokenmill.units import counted

Result = TypeVar("Result")


class Corpus:
    def __init__(self, sources: list[Source], *, is_reordered: bool = False) -> None:
        """`is_reordered` says that its documents will be shuffled or mixed."""
        self.sources, self.is_reordered = sources, is_reordered
        self.left_out: list[LeftOut] = []  # this and the next: as `discover` has found them
        self.other_splits: dict[str, list[str]] = {}
        self._may_end_open = True  # whether text may follow the last file's last separator
        self.log = ReadLog()  # of the last pass through it
        self._pieces: list[Piece] = []
        self._records: list[SourceRecord] = []
        self._hashing = threading.Lock()

    @classmethod
    def find(
        cls,
        specs: Sequence[str],
        reading: ReadOptions,
        model: Model,
        runtime: Runtime,
        folder: Path = Path(),
        *,
        split: str = TRAIN,
        columns: Sequence[str] = (),
        is_reordered: bool = False,
        is_preview: bool = False,
    ) -> Self:
        """The sources that `specs` name, made ready for a tokenizer like `model`."""
        found = discover(
            specs,
            reading,
            runtime,
            folder,
            model.separator,
            split=split,
            columns=columns,
            joins_text=model.joins_text,
            is_preview=is_preview,
        )
        corpus = cls(found.sources, is_reordered=is_reordered)
        corpus.left_out, corpus.other_splits = found.left_out, found.other_splits
        corpus._may_end_open = _may_end_open(found.sources[-1], model)
        return corpus

    @property
    def size(self) -> int:
        return sum(source.size for source in self.sources)

    @property
    def label(self) -> str:
        more = len(self.sources) - 1
        return self.sources[0].label + (f" and {counted(more, 'more source')}" if more else "")

    @property
    def file_names(self) -> list[str]:
        return [file.name for source in self.sources for file in source.files]

    def empty(self) -> EmptyError:
        if (first := self.sources[0]).is_chat and first.reading.bad_rows == "skip":
            return EmptyError(f"no row of {first.label} gives an example; --bad-rows stop says why")
        return EmptyError(f"{self.sources[0].label} holds no text; name a source that does")

    def check_one_kind(self) -> None:
        """An array has conversations or text. Only a tokenizer can be trained on both at once."""
        for source in self.sources:
            if source.reading.chat and not source.is_chat:
                raise InputError(
                    f"{source.label} is text, and --chat reads rows; name its --input-format, or "
                    "make it a part of a mixture, with a table of its own"
                )

    @property
    def is_alone(self) -> bool:
        """Whether it is one file, in its own order."""
        return not self.is_reordered and [len(source.files) for source in self.sources] == [1]

    def pieces(self, runtime: Runtime) -> list[Piece]:
        if not self._pieces:
            is_alone = self.is_alone
            for number, source in enumerate(self.sources):
                ranges = piece_ranges(source, runtime.piece_bytes)
                stops = [*(start for start, _ in ranges[1:]), None]
                for (start, size), stop in zip(ranges, stops, strict=False):
                    index = len(self._pieces)
                    self._pieces.append(Piece(index, number, source, size, start, stop, is_alone))
        return self._pieces

    def open_executor(self, runtime: Runtime) -> AbstractContextManager[Executor]:
        streams = sum(is_serial(piece.source) for piece in self.pieces(runtime))
        return open_executor(runtime, streams)

    def map(
        self,
        job: Callable[[Reader], Result],
        executor: Executor,
        advance: Advance,
        pieces: Sequence[Piece] | None = None,
    ) -> Iterator[Result]:
        """Gives the job a reader for each task, which is a run of pieces. The results are in order.

        Where the executor shares tasks out, the job must be picklable, and can share nothing with
        this thread but files. It ends by saying what reading found; whoever names `pieces` reports
        the counts of the whole.
        """
        due = self.pieces(executor.runtime) if pieces is None else pieces
        tasks = into_tasks(due, executor.slots) if executor.shares_out else [list(due)]
        total = ReadLog()
        for result, log in executor.run(partial(_read, job), list(filter(None, tasks)), advance):
            total += log
            yield result
        self.report(
            total if pieces is None else ReadLog({}, total.notices), executor.runtime.reporter
        )

    def report(self, log: ReadLog, reporter: Reporter) -> None:
        self.log = log
        for notice in log.summary(self.label):
            reporter.notice(notice)
        if failed := {why: n for why, n in log.counts.items() if why.startswith(reasons.WHERE)}:
            reporter.notice(reasons.summary(log["documents"], failed))

    def records(self, runtime: Runtime) -> list[SourceRecord]:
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

    def remembered(self, question: str, answer: Callable[[], bytes]) -> bytes:
        """Something that takes reading the sources. It is kept for later runs if one is remote."""
        files = [file for source in self.sources for file in source.files]
        if not (remote := next((file.blob for file in files if file.blob.is_remote), None)):
            return answer()
        state = [(f.blob.name, f.blob.version, f.format, f.reading, f.stop) for f in files]
        return remote.remembered(f"{question} {tokenmill.__version__} {state}", answer)

    def identity(self, runtime: Runtime) -> str:
        """A hash of all that the text depends on. A source's name and place are no part of it."""
        sources = map(_identity, self.records(runtime), self.sources)
        return xxhash.xxh3_128_hexdigest(
            msgspec.json.encode([self.is_alone and self._may_end_open, *sources])
        )

    def piece_identity(self, piece: Piece, runtime: Runtime) -> object:
        """All that one piece's text depends on."""
        record = self.records(runtime)[piece.source_index]
        return _identity(record, piece.source), piece.start, piece.stop


def _may_end_open(source: Source, model: Model) -> bool:
    """If not, being alone changes none of its documents, and a shuffle can reuse the tokenizer."""
    if source.has_rows or not source.parses_specials:
        return False
    ending = (model.separator or "").encode()
    if not (ending and source.is_plain) or source.blob.is_remote or source.stop:
        return True
    return source.blob.read_at(max(source.size - len(ending), 0), len(ending)) != ending


def _identity(record: SourceRecord, source: Source) -> object:
    how = source.format, source.compression, source.parses_specials, source.reading
    return record.xxh128, *how, source.stop, source.partitions


def _read(
    job: Callable[[Reader], Result], pieces: Sequence[Piece], runtime: Runtime, advance: Advance
) -> tuple[Result, ReadLog]:
    reader = Reader(pieces, runtime, advance)
    return job(reader), reader.log


def _describe(sources: Sequence[Source], runtime: Runtime, advance: Advance) -> list[SourceRecord]:
    def describe(source: Source) -> SourceRecord:
        stored = source.blob.name, source.blob.version, source.digest
        if stored not in runtime.fingerprints:
            runtime.fingerprints[stored] = source.fingerprint()
        return SourceRecord(
            source.name,
            source.size,
            runtime.fingerprints[stored],
            not source.parses_specials,
            source.revision,
            source.is_verbatim,
            len(source.files),
        )

    return list(ordered_map(describe, sources, runtime.workers))
