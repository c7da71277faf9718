"""The items of benchmarks, as the passages by which the kernel finds them in a document."""

import mmap
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import ClassVar

from tokenmill import _kernel
from tokenmill.corpus import reasons
from tokenmill.corpus.corpus import Corpus
from tokenmill.corpus.stages import Filter
from tokenmill.errors import InputError
from tokenmill.runtime.resources import Runtime
from tokenmill.sources.block import Block
from tokenmill.sources.discovery import discover
from tokenmill.sources.source import ReadOptions, Source
from tokenmill.sources.strings import strings
from tokenmill.units import format_size

_BYTES_PER_WORD = 48  # its passage, a copy of that, and its part of the filter


def _mapped(path: Path) -> memoryview:
    with path.open("rb") as file:
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


@dataclass(frozen=True)
class BenchmarkOverlap(Filter):
    """An item is a row of a benchmark. They are numbered through all of its sources."""

    names_matches: ClassVar[bool] = True
    passages: Path  # this and the next: scratch files, which the tasks on one machine share
    filter: Path
    names: list[str]  # this and the next: of each source
    first_items: list[int]

    @property
    def reasons(self) -> Sequence[str]:
        return [reasons.CONTAMINATED]

    def mask(self, block: Block) -> bytes:
        return self._find(block)[0]

    def matched(self, block: Block) -> Sequence[tuple[str, int]]:
        found = ((bisect_right(self.first_items, item) - 1, item) for item in self._find(block)[1])
        return [(self.names[source], item - self.first_items[source]) for source, item in found]

    def _find(self, block: Block) -> tuple[bytes, list[int]]:
        return _kernel.find_items(block, block.fates, _mapped(self.passages), _mapped(self.filter))


def find_benchmarks(specs: Sequence[str], folder: Path, runtime: Runtime) -> Corpus:
    with _advising_no_flag():
        return Corpus(
            discover(specs, ReadOptions(), runtime, folder, split=None, columns=None).sources
        )


def _strings(
    source: Source, end_of_text: str | None, runtime: Runtime
) -> Iterator[tuple[int, str]]:
    try:
        with _advising_no_flag():
            yield from strings(source, end_of_text, runtime)
    except InputError as error:
        if "--max-memory" not in error.message or source.compression:
            raise
        # Its row is too long to be read. Each two bytes may be a word, which is read in two ways.
        raise _too_large(source.label, source.size + 1, runtime) from None


def _too_large(label: str, words: int, runtime: Runtime) -> InputError:
    needed = runtime.max_memory - runtime.budget + words * _BYTES_PER_WORD
    return InputError(
        f"--decontaminate: {label} has more text than --max-memory "
        f"{format_size(runtime.max_memory)} leaves room for; --max-memory {needed // 10**6 + 1}MB "
        "would do"
    )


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


def read_benchmarks(
    benchmarks: Corpus, end_of_text: str | None, runtime: Runtime
) -> BenchmarkOverlap:
    most_words = runtime.budget // _BYTES_PER_WORD
    collector, first_items, too_short = _kernel.PassageCollector(most_words), [0], 0
    with runtime.reporter.stage("read benchmarks", benchmarks.size) as advance:
        for source in benchmarks.sources:
            row, is_line = -1, source.format == "text"
            for row, own in groupby(_strings(source, end_of_text, runtime), itemgetter(0)):
                texts = [text.encode(errors="replace") for _, text in own]
                usable = [collector.add(text, first_items[-1] + row, is_line) for text in texts]
                too_short += not any(usable) and any(map(bytes.strip, texts))
            first_items.append(first_items[-1] + row + 1)
            advance(source.size)
    if len(collector) > most_words:
        raise _too_large(benchmarks.label, len(collector), runtime)
    passages, filter = collector.finish()
    least = f"{_kernel.SHORTEST_ITEM} words"
    if not passages:
        raise InputError(
            f"--decontaminate: {benchmarks.sources[0].label} has no string of {least} or more, "
            "other than a mere series or what many examples share, so nothing could match it; "
            "check that it is the right file"
        )
    if too_short:
        runtime.reporter.notice(
            f"--decontaminate: {too_short:,} of the rows or lines have no string of {least} or "
            "more, and are too short to be found on their own"
        )
    paths = [runtime.scratch_file(kind).absolute() for kind in (".passages", ".filter")]
    for path, content in zip(paths, (passages, filter), strict=True):
        path.write_bytes(content)
    names = [source.name for source in benchmarks.sources]
    return BenchmarkOverlap(paths[0], paths[1], names, first_items[:-1])
