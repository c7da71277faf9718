"""The items of benchmarks, as the passages by which the kernel finds them in a document."""

import mmap
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tokenmill import _kernel
from tokenmill.corpus import reasons
from tokenmill.corpus.corpus import Corpus
from tokenmill.corpus.stages import Filter
from tokenmill.errors import InputError
from tokenmill.runtime.resources import Runtime
from tokenmill.sources.block import Block
from tokenmill.sources.discovery import discover
from tokenmill.sources.source import Reading, Source
from tokenmill.sources.strings import strings
from tokenmill.units import format_size

_BYTES_PER_PASSAGE = 3 * 16  # while their list grows, it stands beside one of twice its size


def _mapped(path: Path) -> memoryview:
    with path.open("rb") as file:
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


@dataclass(frozen=True)
class BenchmarkOverlap(Filter):
    """An item is a row of a benchmark. They are numbered through all of its sources."""

    passages: Path  # this and the next: scratch files, which the tasks on one machine share
    filter: Path
    names: list[str]  # this and the next: of each source
    first_items: list[int]

    @classmethod
    def of(
        cls, benchmarks: Corpus, end_of_text: str | None, runtime: Runtime
    ) -> "BenchmarkOverlap":
        return _read_items(benchmarks, end_of_text, runtime)

    @property
    def reason(self) -> str:
        return reasons.CONTAMINATED

    def mask(self, block: Block) -> bytes:
        return bytes(item != _kernel.NO_ITEM for item in self._items(block))

    def matched(self, block: Block) -> Sequence[tuple[str, int]]:
        found = ((bisect_right(self.first_items, item) - 1, item) for item in self._items(block))
        return [(self.names[source], item - self.first_items[source]) for source, item in found]

    def _items(self, block: Block) -> memoryview:
        from tokenmill.corpus.table import text_spans

        finder = _kernel.Fingerprinter(False, _mapped(self.passages), _mapped(self.filter))
        finder.add_documents(block.text, text_spans(block).tobytes())
        return memoryview(finder.take()[2]).cast("I")


def find_benchmarks(specs: Sequence[str], folder: Path, runtime: Runtime) -> Corpus:
    with _advising_no_flag():
        return Corpus(discover(specs, Reading(), runtime, folder, split=None, columns=None).sources)


def _strings(source: Source, end_of_text: str | None) -> Iterator[tuple[int, str]]:
    with _advising_no_flag():
        yield from strings(source, end_of_text)


@contextmanager
def _advising_no_flag() -> Iterator[None]:
    """A reader's advice names its flags, which apply to the corpus and not to a benchmark."""
    try:
        yield
    except InputError as error:
        cause, _, advice = error.message.rpartition("; ")
        if not re.search("--(encoding|errors|bad-rows|quoting|input-format)", advice):
            raise
        raise InputError(
            f"--decontaminate: {cause}; no flag changes how a benchmark is read, so give a mended "
            "copy in UTF-8"
        ) from None


def _read_items(benchmarks: Corpus, end_of_text: str | None, runtime: Runtime) -> BenchmarkOverlap:
    collector, first_items, too_short = _kernel.PassageCollector(), [0], 0
    with runtime.reporter.stage("read benchmarks", benchmarks.size) as advance:
        for source in benchmarks.sources:
            row, usable, is_text = -1, set(), source.format == "text"
            rows_seen: set[int] = set()
            for row, text in _strings(source, end_of_text):
                data = text.encode(errors="replace")
                follows = is_text and bool(rows_seen)
                if collector.add(data, first_items[-1] + row, follows):
                    usable.add(row)
                if text.strip():
                    rows_seen.add(row)
                if len(collector) * _BYTES_PER_PASSAGE > runtime.budget:
                    raise InputError(
                        f"--decontaminate: {source.label} has more text than --max-memory "
                        f"{format_size(runtime.max_memory)} leaves room for; raise that"
                    )
            too_short += len(rows_seen - usable)
            first_items.append(first_items[-1] + row + 1)
            advance(source.size)
    least = f"{_kernel.SHORTEST_ITEM} words"
    if not len(collector):
        raise InputError(
            f"--decontaminate: {benchmarks.sources[0].label} has no string of {least} or more, so "
            "nothing could match it; check that it is the right file"
        )
    if too_short:
        runtime.reporter.notice(
            f"--decontaminate: {too_short:,} of the rows or lines have no string of {least} or "
            "more, and are too short to be found on their own"
        )
    passages, filter = (runtime.scratch_file(kind).absolute() for kind in (".passages", ".filter"))
    for path, content in zip((passages, filter), collector.finish(), strict=True):
        path.write_bytes(content)
    names = [source.name for source in benchmarks.sources]
    return BenchmarkOverlap(passages, filter, names, first_items[:-1])
