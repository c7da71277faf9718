"""The sources of one split, and what is known of their content."""

import codecs
import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tokenmill import crew
from tokenmill.errors import InputError
from tokenmill.manifest import SourceRecord
from tokenmill.parallel import run_in_order
from tokenmill.runtime import Advance, Reporter, Runtime
from tokenmill.text.corpus import Corpus
from tokenmill.text.source import Source


class Inputs:
    def __init__(self, sources: list[Source], output: Path, runtime: Runtime) -> None:
        self.corpus = Corpus(sources)
        self._runtime = replace(runtime, reporter=Reporter())  # it may run beside another stage
        self._records: list[SourceRecord] = []
        self._hashing = threading.Lock()
        inside, scratch = output.absolute(), runtime.scratch.absolute()
        for source in sources:
            path = source.content
            if (
                isinstance(path, Path)
                and path.is_relative_to(inside)
                and not path.is_relative_to(scratch)
            ):
                raise InputError(
                    f"the source {source.label} lies inside the output folder; keep the two apart"
                )

    def records(self) -> list[SourceRecord]:
        """The first call reads every source."""
        with self._hashing:
            if not self._records:
                sources = self.corpus.sources
                with crew.assemble(self._runtime, streams=0) as workers:
                    step = -(-len(sources) // workers.slots)
                    tasks = [sources[i : i + step] for i in range(0, len(sources), step)]
                    done = workers.run(_describe, tasks, lambda done: None)
                    self._records = [record for records in done for record in records]
            return self._records

    def identity(self) -> list[object]:
        """All that the text depends on. A source's name and place are no part of it."""
        pairs = zip(self.records(), self.corpus.sources, strict=True)
        return [
            (record.xxh128, source.format, source.compression, source.reading)
            for record, source in pairs
        ]


def _describe(sources: Sequence[Source], runtime: Runtime, advance: Advance) -> list[SourceRecord]:
    def describe(source: Source) -> SourceRecord:
        with source.open() as file:
            verbatim = source.is_plain and not source.has_rows and file.read(3) != codecs.BOM_UTF8
        return SourceRecord(
            source.name,
            source.size,
            source.fingerprint(),
            source.has_rows,
            source.revision,
            verbatim,
        )

    records: list[SourceRecord] = []
    run_in_order(sources, describe, records.append, runtime.workers)
    return records
