"""Counts a corpus's pre-tokens, in bounded memory.

Each thread counts into its own table, and writes it out as a run when it is full and at the end.
A run is divided into parts by a hash of the word, so the parts are summed independently. One
thread, a spill to disk and a cluster all go this same way.
"""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple, TypeVar

from tokenmill import _kernel
from tokenmill.corpus.corpus import Corpus
from tokenmill.corpus.reader import Reader
from tokenmill.corpus.selection import Selection
from tokenmill.errors import InputError, TokenmillError
from tokenmill.runtime.executor import Executor
from tokenmill.runtime.progress import Advance
from tokenmill.runtime.resources import Runtime
from tokenmill.runtime.spill import read_group, slices, write_groups
from tokenmill.runtime.threads import ordered_map
from tokenmill.sources.block import Block
from tokenmill.sources.cutter import Boundaries
from tokenmill.tokenizer.coder import Coder
from tokenmill.tokenizer.model import Model
from tokenmill.training.settings import CountSettings
from tokenmill.units import format_size

Result = TypeVar("Result")

_FEWEST_PARTS, _MOST_PARTS = 16, 1 << 14
_SMALL_TABLE = 24_000_000
_TABLES_PER_THREAD = 5  # one may be half empty, and stands beside its successor as it grows


class WordCounts(NamedTuple):
    paths: list[Path]  # the kernel's word lists; no word stands twice

    @property
    def size(self) -> int:
        return sum(path.stat().st_size for path in self.paths)

    def word_lists(self) -> Iterator[bytes]:
        return map(Path.read_bytes, self.paths)

    def items(self) -> Iterator[tuple[bytes, int]]:
        for word_list in self.word_lists():
            yield from _kernel.unpack_words(word_list)

    def text_bytes(self) -> int:
        """The size of the text that the words were counted in."""
        return sum(map(_kernel.text_bytes, self.word_lists()))

    def symbols_by_count(self) -> Counter[int]:
        """For each count, the bytes of the words that have it."""
        symbols: Counter[int] = Counter()
        for word_list in self.word_lists():
            symbols.update(_kernel.symbols_by_count(word_list))
        return symbols


def count(
    corpus: Corpus,
    selection: Selection,
    counting: CountSettings,
    runtime: Runtime,
    label: str = "count",
) -> WordCounts:
    """The pre-tokens of the selection's own split."""
    # A selection that decides anything holds for the blocks that it was made on.
    cutter = counting.selected_under if selection.fractions or selection.listing else None
    words = _CountedText(
        replace(selection, training_sample=counting.sample), counting.base, cutter or counting.base
    )
    if counting.in_order:
        return _count_in_order(corpus, words, counting.min_count, runtime, label)
    with (
        corpus.open_executor(runtime) as workers,
        runtime.reporter.stage(label, corpus.size) as advance,
    ):
        parts, table = _parts_and_table(corpus.size, workers.task_runtime or runtime, workers.slots)
        job = partial(_count, words, parts, table)
        runs = [run for made in corpus.map(job, workers, advance) for run in made]

        total = partial(_sum_parts, runs, counting.min_count)
        shares = [range(first, parts, workers.slots) for first in range(min(workers.slots, parts))]
        paths = [path for made in workers.run(total, shares, lambda done: None) for path in made]
    for run in runs:
        run.unlink()
    return WordCounts(paths)


def combine(
    parts: Sequence[tuple[WordCounts, float]], counting: CountSettings, runtime: Runtime
) -> WordCounts:
    """Several texts' counts as one, in which each has its given share of the bytes.

    The text that is the most plentiful for its share counts once, and the others as if repeated.
    """
    word_lists = _weighted(parts)
    try:
        if counting.in_order:
            ordered = _kernel.Counter()
            for word_list in word_lists:
                ordered.add_list(word_list)
                _check_room(ordered, runtime)
            return WordCounts([_written(ordered.drain(1, 1)[0], runtime)])
        hashed, table = _parts_and_table(sum(counts.size for counts, _ in parts), runtime, 1)
        counter, runs = _kernel.Counter(), []
        for word_list in word_lists:
            counter.add_list(word_list)
            if counter.needed_bytes > table:
                runs.append(_write_run(counter, hashed, runtime))
    except OverflowError:
        raise InputError("the mixture's shares lie too far apart to train on; even them") from None
    runs.append(_write_run(counter, hashed, runtime))
    del counter
    paths = _sum_parts(runs, 1, range(hashed), runtime, lambda done: None)
    for run in runs:
        run.unlink()
    return WordCounts(paths)


def _weighted(parts: Sequence[tuple[WordCounts, float]]) -> Iterator[bytes]:
    from fractions import Fraction

    weights = [
        (counts, Fraction(share) / size) for counts, share in parts if (size := counts.text_bytes())
    ]
    least = min((weight for _, weight in weights), default=1)
    factors = [(counts, round(weight / least * 2**32)) for counts, weight in weights]
    if sum(counts.text_bytes() * factor for counts, factor in factors) >> 94 or any(
        factor >> 64 for _, factor in factors
    ):
        raise OverflowError
    for counts, factor in factors:
        yield from (_kernel.scaled_words(word_list, factor) for word_list in counts.word_lists())


class _CountedText(NamedTuple):
    """Which text is counted, and how it is cut."""

    selection: Selection
    base: Model  # cuts it into pre-tokens
    cutter: Model  # cuts it into blocks

    def map(self, work: Callable[[Coder, Block], Result], reader: Reader) -> Iterator[Result]:
        coder, split = Coder(self.base), self.selection.split
        boundaries = Boundaries.of(coder if self.cutter is self.base else Coder(self.cutter))
        results = self.selection.map(lambda parts: work(coder, parts[split]), reader, boundaries)
        return (result.value for result in results)


def _parts_and_table(size: int, runtime: Runtime, machines: int) -> tuple[int, int]:
    """Into how many parts a run is divided, and how large a thread's table may grow."""
    # Enough parts for one's table to fit a thread's memory, even if no word repeats.
    parts = max(32 * size * runtime.workers // runtime.budget, 4 * machines * runtime.workers)
    # Small tables are the quicker, so they grow only as far as keeps the runs few.
    table = max(_SMALL_TABLE, size // 1024)
    return (
        min(max(parts, _FEWEST_PARTS), _MOST_PARTS),
        min(table, runtime.budget // runtime.workers // _TABLES_PER_THREAD),
    )


def _count(words: _CountedText, parts: int, largest_table: int, reader: Reader) -> list[Path]:
    counters: dict[int, _kernel.Counter] = defaultdict(_kernel.Counter)  # by thread
    write_run = partial(_write_run, parts=parts, runtime=reader.runtime)

    def count_block(coder: Coder, block: Block) -> Path | None:
        counter = counters[threading.get_ident()]
        for documents in block.to_encode(coder.model):
            coder.count(counter, documents)
        return write_run(counter) if counter.needed_bytes > largest_table else None

    runs = list(filter(None, words.map(count_block, reader)))
    return [*runs, *ordered_map(write_run, counters.values(), reader.runtime.workers)]


def _count_in_order(
    corpus: Corpus, words: _CountedText, min_count: int, runtime: Runtime, label: str
) -> WordCounts:
    """One table takes the blocks in turn, so it can be neither shared out nor spilled."""
    counter = _kernel.Counter()

    def count_blocks(reader: Reader) -> None:
        for coder, block in words.map(lambda *given: given, reader):
            with block.decoding():
                for documents in block.to_encode(coder.model):
                    coder.count(counter, documents)
            _check_room(counter, runtime)

    with runtime.reporter.stage(label, corpus.size) as advance:
        list(corpus.map(count_blocks, Executor(runtime), advance))
    return WordCounts([_written(counter.drain(1, min_count)[0], runtime)])


def _check_room(counter: _kernel.Counter, runtime: Runtime) -> None:
    if counter.needed_bytes * _TABLES_PER_THREAD > runtime.budget:
        raise TokenmillError(
            f"the distinct pre-tokens do not fit in {format_size(runtime.max_memory)}, where "
            "--like minbpe keeps them in the order of the text; raise --max-memory, train on less "
            "with --train-sample, or follow another trainer"
        )


def _write_run(counter: _kernel.Counter, parts: int, runtime: Runtime) -> Path:
    return write_groups(runtime.scratch_file(".run"), slices(*counter.drain(parts, 1)))


def _written(word_list: bytes | memoryview, runtime: Runtime) -> Path:
    path = runtime.scratch_file(".words")
    path.write_bytes(word_list)
    return path


def _sum_parts(
    runs: Sequence[Path], min_count: int, parts: range, runtime: Runtime, advance: Advance
) -> list[Path]:
    counters: dict[int, _kernel.Counter] = defaultdict(_kernel.Counter)  # by thread

    def sum_part(part: int) -> Path:
        counter = counters[threading.get_ident()]
        for run in runs:
            counter.add_list(read_group(run, part))
        return _written(counter.drain(1, min_count)[0], runtime)

    return list(ordered_map(sum_part, parts, runtime.workers))


def passages(corpus: Corpus, selection: Selection, base: Model, runtime: Runtime) -> Iterator[str]:
    """The text that `count` counts, between its special tokens. Cuts change no id."""
    coder = Coder(base)
    reader = Reader(corpus.pieces(runtime), runtime)
    for result in selection.map(itemgetter(selection.split), reader, Boundaries.of(coder)):
        block = result.value
        with block.decoding():
            for documents in block.to_encode(base):
                if documents is block:
                    text, spans = block.text, coder.splitter.passages(block.for_kernel())
                else:  # `passages` takes each row whole, with its control tokens.
                    text, spans = coder.splitter.prepared(documents.for_kernel())
                yield from (text[start:stop].decode() for start, stop in spans if start < stop)
