"""Counts a corpus's pre-tokens, in bounded memory.

Each thread counts into its own table, and writes it out as a run when it is full and at the end.
A run is divided into parts by a hash of the word, so the parts are summed independently. One
thread, a spill to disk and a cluster all go this same way.
"""

import os
import threading
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tokenmill import _kernel, crew
from tokenmill.parallel import run_in_order
from tokenmill.runtime import Advance, Runtime
from tokenmill.text.block import Block
from tokenmill.text.corpus import Corpus, Holdout
from tokenmill.text.pieces import Piece, into_tasks, plan
from tokenmill.tokenizer.coder import Coder
from tokenmill.tokenizer.rules import Training

_FEWEST_PARTS, _MOST_PARTS = 64, 1 << 14
_SMALL_TABLE = 24_000_000
_TABLES_PER_THREAD = 5  # one may be half empty, and stands beside its successor as it grows


@dataclass(frozen=True)
class WordCounts:
    paths: list[Path]  # the kernel's word lists; no word stands twice

    def items(self) -> Iterator[tuple[bytes, int]]:
        for path in self.paths:
            yield from _kernel.unpack_words(path.read_bytes())


def count_words(
    corpus: Corpus, training: Training, runtime: Runtime, label: str = "count"
) -> WordCounts:
    pieces = plan(corpus.sources)
    with (
        crew.assemble(runtime, sum(piece.is_stream for piece in pieces)) as workers,
        runtime.reporter.stage(label, corpus.size) as advance,
    ):
        # Enough parts for one's table to fit a thread's memory, even if no word repeats.
        each = workers.task_runtime or runtime
        parts = max(
            32 * corpus.size * each.workers // each.budget, 4 * workers.slots * each.workers
        )
        parts = min(max(parts, _FEWEST_PARTS), _MOST_PARTS)
        # Small tables are the quicker, so they grow only as far as keeps the runs few.
        table = max(_SMALL_TABLE, corpus.size // 1024)
        table = min(table, each.budget // each.workers // _TABLES_PER_THREAD)
        count = partial(_count, corpus.holdout, training, parts, table)
        tasks = into_tasks(pieces, workers.slots)
        runs = [run for made in workers.run(count, tasks, advance) for run in made]

        total = partial(_sum_parts, runs, training.min_word_count)
        shares = [range(first, parts, workers.slots) for first in range(min(workers.slots, parts))]
        paths = [path for made in workers.run(total, shares, lambda done: None) for path in made]
    for run in runs:
        run.unlink()
    return WordCounts(paths)


def _count(
    holdout: Holdout | None,
    training: Training,
    parts: int,
    largest_table: int,
    pieces: Sequence[Piece],
    runtime: Runtime,
    advance: Advance,
) -> list[Path]:
    coder = Coder(training.model([]))
    reader = coder.reader(holdout, runtime)
    counters: dict[int, _kernel.Counter] = defaultdict(_kernel.Counter)  # by thread
    runs: list[Path] = []

    def write_run(counter: _kernel.Counter) -> None:
        lists, bounds = counter.drain(parts, 1)
        runs.append(path := runtime.scratch_file(".run"))
        with path.open("wb") as file:
            file.write(array("Q", [8 * len(bounds) + bound for bound in bounds]))
            file.write(lists)

    def count_block(splits: tuple[Block, ...]) -> None:
        counter = counters[threading.get_ident()]
        block = reader.sample(splits[0], training.train_sample)
        counter.add_text(coder.splitter, coder.parts(block.text, block.row_ends))
        if counter.needed_bytes > largest_table:
            write_run(counter)

    reader.run(pieces, count_block, lambda place, done: None, advance)
    run_in_order(counters.values(), write_run, lambda done: None, runtime.workers)
    return runs


def _sum_parts(
    runs: Sequence[Path], min_count: int, parts: range, runtime: Runtime, advance: Advance
) -> list[Path]:
    counters: dict[int, _kernel.Counter] = defaultdict(_kernel.Counter)  # by thread

    def sum_part(part: int) -> Path:
        counter = counters[threading.get_ident()]
        for run in runs:
            with run.open("rb", buffering=0) as file:
                start, stop = array("Q", os.pread(file.fileno(), 16, 8 * part))
                counter.add_list(os.pread(file.fileno(), stop - start, start))
        path = runtime.scratch_file(".words")
        path.write_bytes(counter.drain(1, min_count)[0])
        return path

    paths: list[Path] = []
    run_in_order(parts, sum_part, paths.append, runtime.workers)
    return paths


def passages(corpus: Corpus, training: Training, runtime: Runtime) -> Iterator[str]:
    """The training text between special tokens. A long passage is cut only at safe places."""
    reader = Coder(training.model([])).reader(corpus.holdout, runtime)
    for place, chunk in reader.chunks(plan(corpus.sources)):
        block = reader.sample(reader.divide(place, chunk.load())[0], training.train_sample)
        with block.decoding():
            for start, stop in reader.splitter.passages((block.text, block.row_ends, None)):
                if start < stop:
                    yield block.text[start:stop].decode()


def pre_tokens(corpus: Corpus, training: Training, runtime: Runtime) -> Iterator[bytes]:
    """The training text's pre-tokens in order, split by `regex` and not by the kernel."""
    for passage in passages(corpus, training, runtime):
        yield from map(str.encode, training.split.pieces(passage))
