"""Indexes and matches documents, gives each its final fate, and accounts for the dropped ones."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, nullcontext
from dataclasses import replace
from functools import cache, partial
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import numpy

from tokenmill import _kernel
from tokenmill.corpus import reasons
from tokenmill.corpus.dropped import DroppedWriter, dropped_rows
from tokenmill.corpus.duplicates import Duplicates
from tokenmill.corpus.index import Stages, TaskIndex, index_documents
from tokenmill.corpus.matcher import NO_MATCH, Matcher, Matches
from tokenmill.corpus.record import Account
from tokenmill.corpus.selection import FateFile, Selection, SplitText
from tokenmill.corpus.splits import TRAIN
from tokenmill.corpus.table import (
    ABSENT,
    HELD_OUT,
    TRAINING,
    Column,
    ColumnFile,
    concatenate,
)
from tokenmill.errors import InputError
from tokenmill.runtime.resources import Runtime
from tokenmill.runtime.spill import write_groups
from tokenmill.runtime.threads import ordered_map
from tokenmill.sources.block import FIRST_REASON, SKIP_REASONS
from tokenmill.tokenizer.model import Model

_CHUNK = 1 << 16  # documents that are settled at once


class _SplitIndex(NamedTuple):
    text: SplitText
    causes: list[str]  # of its fates, from FIRST_REASON on
    tasks: list[TaskIndex]
    first_documents: list[int]  # each task's among all documents, and then where the last stops

    @property
    def documents(self) -> range:
        return range(self.first_documents[0], self.first_documents[-1])


def settle(
    texts: Sequence[SplitText], model: Model, runtime: Runtime, folder: Path, lists_dropped: bool
) -> dict[str, tuple[dict[str, Selection], Account]]:
    """By corpus: each split's selection with its listing, and the account of all its documents."""
    kinds = {text.matching for text in texts} - {None}
    matcher = Duplicates("near" in kinds) if kinds else None
    indexed, documents = [], 0
    for text in texts:
        causes = _causes([other for other in texts if other.name == text.name])
        tasks = _index(text, causes, matcher, model, runtime)
        firsts = list(accumulate((task.documents for task in tasks), initial=documents))
        indexed.append(_SplitIndex(text, causes, tasks, firsts))
        documents = firsts[-1]
    table = concatenate([task.table for each in indexed for task in each.tasks])
    matches = list(matcher.match(table, runtime)) if matcher else []
    for each in indexed:
        each.causes.extend([m.held_out_reason for m in matches] + [m.reason for m in matches])

    ledger, results = _Ledger(indexed, table["documents"], matches, runtime), {}
    folder.mkdir(parents=True, exist_ok=True)
    for name in dict.fromkeys(text.name for text in texts):
        by_split, path = {}, folder / f"{name}_dropped.parquet"
        counts: Counter[str] = Counter()
        own = [each for each in indexed if each.text.name == name]
        with closing(DroppedWriter(path)) if lists_dropped else nullcontext() as dropped:
            for each in own:
                counts.update(ledger.settle(each, dropped))
                split = each.text.selection.split
                place = (folder / f"{name}_{split}.listing").absolute()
                write_groups(place, _fates_by_block(each, ledger.fates))
                listing = FateFile(str(place), _first_blocks(each, runtime))
                by_split[split] = replace(each.text.selection, listing=listing)
        read = sum(len(each.documents) for each in own)
        in_order = {why: counts[why] for why in own[0].causes if counts[why]}
        results[name] = by_split, Account(read, in_order, path.name)
    for column in (*table.values(), *(each.ranks for each in matches), ledger.fates):
        column.path.unlink()
    return results


def _causes(texts: Sequence[SplitText]) -> list[str]:
    filters = (stage for text in texts for stage in (*text.first_filters, *text.last_filters))
    return list(dict.fromkeys([*SKIP_REASONS, *(why for s in filters for why in s.reasons)]))


def _index(
    text: SplitText, causes: list[str], matcher: Matcher | None, model: Model, runtime: Runtime
) -> list[TaskIndex]:
    first, last = (
        [(stage, FIRST_REASON + causes.index(stage.reasons[0])) for stage in filters]
        for filters in (text.first_filters, text.last_filters)
    )
    split, corpus = text.selection.split, text.corpus
    own_role = TRAINING if split == TRAIN else HELD_OUT if text.is_compared else ABSENT
    roles = bytearray([own_role, *[HELD_OUT] * (FIRST_REASON - 1)]).ljust(256, bytes([ABSENT]))
    filters = [*first, *text.selection.holdouts, *last]
    for stage, fate in filters:
        roles[fate] = own_role if stage.leaves_originals else roles[fate]
    stages = Stages(filters, matcher, bytes(roles), text.matching in ("exact", "near"))
    with (
        corpus.open_executor(runtime) as executor,
        runtime.reporter.stage(f"index {text.name} {split}", corpus.size) as advance,
    ):
        tasks = list(corpus.map(partial(index_documents, stages, model), executor, advance))
    if not tasks:
        raise corpus.empty()
    return tasks


def _fates_by_block(indexed: _SplitIndex, fates: ColumnFile) -> Iterator[bytes]:
    with fates.path.open("rb", buffering=0) as file:
        for task, offset in zip(indexed.tasks, indexed.first_documents, strict=False):
            for first, count in zip(task.blocks[1::3], task.blocks[2::3], strict=True):
                yield os.pread(file.fileno(), count, offset + first)


def _first_blocks(indexed: _SplitIndex, runtime: Runtime) -> list[int]:
    blocks = Counter(piece for task in indexed.tasks for piece in task.blocks[::3])
    pieces = range(len(indexed.text.corpus.pieces(runtime)))
    return list(accumulate((blocks[piece] for piece in pieces), initial=0))


class _ChunkFates(NamedTuple):
    """What became of a chunk of documents."""

    counts: Column  # by fate
    counts_with_text: Column
    dropped: Any  # rows for the file


class _Ledger:
    """Knows where each document of the table lies, and what it matched."""

    def __init__(
        self,
        indexed: Sequence[_SplitIndex],
        documents: ColumnFile,
        matches: Sequence[Matches],
        runtime: Runtime,
    ) -> None:
        self.fates = ColumnFile.new("u1", runtime)  # the final ones
        self._documents, self._matches, self._runtime = documents, matches, runtime
        self._names: list[str] = []  # the file of dropped documents is given their numbers
        number = cache(self._number)
        files, items = [], []
        for text, _, tasks, firsts in indexed:
            corpus, splits = number(text.name), self._number(*text.selection.splits)
            last_source = None
            for task, first in zip(tasks, firsts, strict=False):
                for source, name, document in task.files:
                    if name or source != last_source:  # else it goes on from the task before
                        own = self._number(name or text.corpus.sources[source].name)
                        files.append((first + document, own, corpus, splits))
                    last_source = source
                items += [(first + i, number(name), row) for i, (name, row) in task.matched.items()]
        # Of each file of documents. The last is the name of its own split, which the others follow.
        self._firsts, self._sources, self._corpora, self._splits = _transposed(files, 4)
        self._items = _transposed(sorted(items), 3)  # that the filters have matched

    def _number(self, *names: str) -> int:
        self._names += names
        return len(self._names) - len(names)

    def settle(self, indexed: _SplitIndex, dropped: DroppedWriter | None) -> dict[str, int]:
        """Counts and lists the dropped documents, and refuses a split that is left empty."""
        text, rows = indexed.text, indexed.documents
        chunks = (rows[start : start + _CHUNK] for start in range(0, len(rows), _CHUNK))
        work = partial(self._settle, indexed, self._number(*indexed.causes) if dropped else None)
        counts, counts_with_text = numpy.zeros((2, 256), "i8")
        for settled in ordered_map(work, chunks, self._runtime.workers):
            counts += settled.counts
            counts_with_text += settled.counts_with_text
            if dropped and settled.dropped:
                dropped.add(settled.dropped)
        # The document that a tail cuts is listed as held out, but its start stays in training.
        counts_with_text[0] += bool(text.selection.tail and text.selection.tail.cut is not None)
        by_cause = zip(indexed.causes, counts[FIRST_REASON:].tolist(), strict=False)
        lost = {cause: count for cause, count in by_cause if count}
        for fate, split in enumerate(text.selection.splits):
            if split in text.needed and not counts_with_text[fate]:
                raise _left_empty(indexed, split, lost)
        return lost

    def _settle(self, indexed: _SplitIndex, first_cause: int | None, rows: range) -> _ChunkFates:
        """It lists the dropped ones if it is given the number of their first cause's name."""
        documents = self._documents.read(rows)
        fates, ranks = self._fates(indexed, documents, rows)
        self.fates.write(rows.start, fates)
        dropped = None
        if first_cause is not None and len(gone := numpy.flatnonzero(fates >= FIRST_REASON)):
            columns = self._places(rows.start + gone, ranks[gone])
            columns["reason"] = fates[gone].astype("i8") + (first_cause - FIRST_REASON)
            dropped = dropped_rows(columns, self._names)
        counts = numpy.bincount(fates, minlength=256)
        blank = numpy.bincount(fates[~documents["has_text"]], minlength=256)
        return _ChunkFates(counts, counts - blank, dropped)

    def _fates(self, indexed: _SplitIndex, documents: Column, rows: range) -> tuple[Column, Column]:
        """With the rank of the document that each duplicate matched."""
        matching = indexed.text.matching
        fates, ranks = documents["fate"].copy(), numpy.full(len(rows), NO_MATCH, "u8")
        below = _kernel.TRAINING_RANK if matching == "held-out" else NO_MATCH
        for kind, column, *causes in reversed(self._matches if matching else ()):
            if kind in ("exact", matching):
                found = column.read(rows)
                goes = found < below
                of_earlier, of_held_out = (FIRST_REASON + indexed.causes.index(c) for c in causes)
                ranks[goes], fates[goes] = found[goes], of_earlier
                fates[found < _kernel.TRAINING_RANK] = of_held_out
        return fates, ranks

    def _places(self, numbers: Column, ranks: Column) -> dict[str, Column]:
        """Where these dropped documents lie, and where those lie that they matched."""
        corpus, split, source, row = numpy.full((4, len(numbers)), -1)
        copies = numpy.flatnonzero(ranks != NO_MATCH)
        matched = (ranks[copies] % _kernel.TRAINING_RANK).astype("i8")
        file = self._file_of(matched)
        corpus[copies], split[copies] = self._corpora[file], self._splits[file]
        source[copies], row[copies] = self._sources[file], matched - self._firsts[file]
        is_held_out = ranks[copies] < _kernel.TRAINING_RANK
        split[copies[is_held_out]] += self._documents.take(matched[is_held_out])["fate"]

        start, stop = self._items[0].searchsorted([numbers[0], numbers[-1] + 1])
        documents, *items = self._items[:, start:stop]
        places = numbers.searchsorted(documents)
        source[places], row[places] = items

        file = self._file_of(numbers)
        return {
            "split": self._splits[file],
            "source": self._sources[file],
            "row": numbers - self._firsts[file],
            "matched_corpus": corpus,
            "matched_split": split,
            "matched_source": source,
            "matched_row": row,
        }

    def _file_of(self, numbers: Column) -> Column:
        files: Column = self._firsts.searchsorted(numbers, "right") - 1
        return files


def _transposed(rows: Sequence[Sequence[int]], width: int) -> Column:
    return numpy.array(rows, "i8").reshape(-1, width).T.copy()


def _left_empty(indexed: _SplitIndex, split: str, dropped: dict[str, int]) -> InputError:
    corpus, read = indexed.text.corpus, len(indexed.documents)
    if not dropped:
        return corpus.empty()
    advice = "drop less"
    if split == TRAIN and {reasons.HELD_OUT_COPY, reasons.HELD_OUT_NEAR_COPY} & dropped.keys():
        advice = "hold out other text, or keep the copies with --dedup none"
    return InputError(
        f"{corpus.sources[0].label}: no text is left for the {split} split, since "
        f"{reasons.summary(read, dropped)}; {advice}"
    )
