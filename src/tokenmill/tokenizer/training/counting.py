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

from tokenmill import _kernel
from tokenmill.runtime.progress import Advance
from tokenmill.runtime.resources import Runtime
from tokenmill.runtime.threads import run_in_order
from tokenmill.selection.rules import Selection
from tokenmill.text.block import Block
from tokenmill.text.corpus import Corpus
from tokenmill.text.reader import Reader
from tokenmill.tokenizer.coder import Coder
from tokenmill.tokenizer.model import Model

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
    corpus: Corpus,
    selection: Selection,
    base: Model,
    runtime: Runtime,
    min_count: int = 1,
    label: str = "count",
) -> WordCounts:
    """The pre-tokens of the selection's own split, as the tokenizer `base` cuts them."""
    with corpus.open_pass(runtime, label) as text_pass:
        workers = text_pass.executor
        # Enough parts for one's table to fit a thread's memory, even if no word repeats.
        each = workers.task_runtime or runtime
        parts = max(
            32 * corpus.size * each.workers // each.budget, 4 * workers.slots * each.workers
        )
        parts = min(max(parts, _FEWEST_PARTS), _MOST_PARTS)
        # Small tables are the quicker, so they grow only as far as keeps the runs few.
        table = max(_SMALL_TABLE, corpus.size // 1024)
        table = min(table, each.budget // each.workers // _TABLES_PER_THREAD)
        count = partial(_count, selection, base, parts, table)
        runs = [run for made, _ in text_pass.run(count) for run in made]

        total = partial(_sum_parts, runs, min_count)
        shares = [range(first, parts, workers.slots) for first in range(min(workers.slots, parts))]
        paths = [path for made in workers.run(total, shares, lambda done: None) for path in made]
    for run in runs:
        run.unlink()
    return WordCounts(paths)


def _count(
    selection: Selection, base: Model, parts: int, largest_table: int, reader: Reader
) -> list[Path]:
    coder, runtime = Coder(base), reader.runtime
    counters: dict[int, _kernel.Counter] = defaultdict(_kernel.Counter)  # by thread
    runs: list[Path] = []

    def write_run(counter: _kernel.Counter) -> None:
        lists, bounds = counter.drain(parts, 1)
        runs.append(path := runtime.scratch_file(".run"))
        with path.open("wb") as file:
            file.write(array("Q", [8 * len(bounds) + bound for bound in bounds]))
            file.write(lists)

    def count_block(whole: Block) -> None:
        counter = counters[threading.get_ident()]
        block = selection.divide(whole, coder.splitter)[selection.split]
        counter.add_text(coder.splitter, coder.parts(block.text, block.row_ends))
        if counter.needed_bytes > largest_table:
            write_run(counter)

    reader.run(coder.boundaries, selection.whole_up_to, count_block)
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


def passages(corpus: Corpus, selection: Selection, base: Model, runtime: Runtime) -> Iterator[str]:
    """The same text between its special tokens. A long passage is cut only at safe places."""
    coder = Coder(base)
    for whole in corpus.reader(runtime).blocks(coder.boundaries, selection.whole_up_to):
        block = selection.divide(whole, coder.splitter)[selection.split]
        with block.decoding():
            for start, stop in coder.splitter.passages((block.text, block.row_ends, None)):
                if start < stop:
                    yield block.text[start:stop].decode()


def pre_tokens(
    corpus: Corpus, selection: Selection, base: Model, runtime: Runtime
) -> Iterator[bytes]:
    """Its pre-tokens in order, cut by `regex` and not by the kernel."""
    for passage in passages(corpus, selection, base, runtime):
        yield from map(str.encode, base.pre_tokenizer.pre_tokens(passage))
