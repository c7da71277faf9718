"""Indexes and matches documents, gives each its final fate, and accounts for the dropped ones."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import numpy

from tokenmill import _kernel
from tokenmill.corpus import reasons
from tokenmill.corpus.dropped import DroppedWriter
from tokenmill.corpus.duplicates import Duplicates
from tokenmill.corpus.index import Stages, TaskIndex, index_documents
from tokenmill.corpus.matcher import NO_MATCH, Matcher, Matches
from tokenmill.corpus.record import Account
from tokenmill.corpus.selection import Listing, Selection, SplitText
from tokenmill.corpus.splits import TRAIN
from tokenmill.corpus.table import (
    ABSENT,
    DROPPED,
    HELD_OUT,
    TRAINING,
    Column,
    ColumnFile,
    concatenate,
)
from tokenmill.errors import InputError
from tokenmill.runtime.resources import Runtime
from tokenmill.runtime.spill import write_groups
from tokenmill.sources.block import FIRST_REASON, SKIP_REASONS
from tokenmill.tokenizer.model import Model

# Each file of documents. The last three are numbers of names; `splits` is that of its own split.
_FILE = numpy.dtype([(name, "i8") for name in ("first_document", "name", "corpus", "splits")])


class _Indexed(NamedTuple):
    text: SplitText
    tasks: list[TaskIndex]
    first_documents: list[int]  # each task's, among all documents


def settle(
    texts: Sequence[SplitText], model: Model, runtime: Runtime, folder: Path, lists_dropped: bool
) -> dict[str, tuple[dict[str, Selection], Account]]:
    """By corpus: each split's selection with its listing, and the account of all its documents."""
    kinds = {text.matching for text in texts} - {None}
    matcher = Duplicates("near" in kinds) if kinds else None
    filters = (stage for text in texts for stage in (*text.first_filters, *text.last_filters))
    causes = list(dict.fromkeys([*SKIP_REASONS, *(stage.reason for stage in filters)]))

    indexed, documents = [], 0
    for text in texts:
        tasks = _index(text, causes, matcher, model, runtime)
        *firsts, documents = accumulate((task.documents for task in tasks), initial=documents)
        indexed.append(_Indexed(text, tasks, firsts))
    table = concatenate([task.table for each in indexed for task in each.tasks])
    matches = list(matcher.match(table, runtime)) if matcher else []
    causes += [each.held_out_reason for each in matches] + [each.reason for each in matches]

    ledger, results = _Ledger(indexed, table["documents"], matches, causes), {}
    folder.mkdir(parents=True, exist_ok=True)
    for name in dict.fromkeys(text.name for text in texts):
        by_split, path = {}, folder / f"{name}_dropped.parquet"
        counts: Counter[str] = Counter()
        own = [each for each in indexed if each.text.name == name]
        with ExitStack() as stack:
            dropped = DroppedWriter(path, ledger.names) if lists_dropped else None
            if dropped:
                stack.enter_context(closing(dropped))
            for each in own:
                split = each.text.selection.split
                place = (folder / f"{name}_{split}.listing").absolute()
                write_groups(place, ledger.fates_by_block(each, counts, dropped))
                listing = Listing(str(place), _first_blocks(each, runtime))
                by_split[split] = replace(each.text.selection, listing=listing)
        read = sum(task.documents for each in own for task in each.tasks)
        account = Account(read, {why: counts[why] for why in causes if counts[why]}, path.name)
        results[name] = by_split, account
    for column in (*table.values(), *(each.ranks for each in matches)):
        column.path.unlink()
    return results


def _index(
    text: SplitText, causes: list[str], matcher: Matcher | None, model: Model, runtime: Runtime
) -> list[TaskIndex]:
    first, last = (
        [(stage, FIRST_REASON + causes.index(stage.reason)) for stage in filters]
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
    _check_columns(text, stages.columns, tasks)
    return tasks


def _check_columns(text: SplitText, wanted: Sequence[str], tasks: Sequence[TaskIndex]) -> None:
    found: dict[int, set[str]] = {}
    for task in tasks:
        for source, columns in task.columns.items():
            found.setdefault(source, set()).update(columns)
    for source, columns in found.items():
        for column in wanted:
            if column not in columns:
                raise InputError(
                    f"--where: no row of {text.corpus.sources[source].label} has a column "
                    f"{column!r}; check its name, or give that source a corpus of its own"
                )


def _first_blocks(indexed: _Indexed, runtime: Runtime) -> list[int]:
    blocks = Counter(piece for task in indexed.tasks for piece in task.blocks[::3])
    pieces = range(len(indexed.text.corpus.pieces(runtime)))
    return list(accumulate((blocks[piece] for piece in pieces), initial=0))


class _Ledger:
    """Knows where each document of the table lies, and what it matched."""

    def __init__(
        self,
        indexed: Sequence[_Indexed],
        documents: ColumnFile,
        matches: Sequence[Matches],
        causes: list[str],
    ) -> None:
        self.names = list(causes)  # the file of dropped documents is given their numbers
        self._documents, self._matches, self._causes = documents, matches, causes
        files = []
        for text, tasks, firsts in indexed:
            corpus, splits = self._number([text.name]), self._number(text.selection.splits)
            last_source = None
            for task, first in zip(tasks, firsts, strict=True):
                for source, name, document in task.files:
                    if name or source != last_source:  # else it goes on from the task before
                        own = self._number([name or text.corpus.sources[source].name])
                        files.append((first + document, own, corpus, splits))
                    last_source = source
        self._files = numpy.array(files, _FILE)

    def _number(self, names: Sequence[str]) -> int:
        self.names += names
        return len(self.names) - len(names)

    def fates_by_block(
        self, indexed: _Indexed, counts: Counter[str], dropped: DroppedWriter | None
    ) -> Iterator[bytes]:
        """Counts and lists the dropped documents on the way, and refuses an empty split."""
        text, tasks, firsts = indexed
        own: Counter[str] = Counter()
        empty, settled = set(map(text.selection.splits.index, text.needed)), firsts[0]
        for task, offset in zip(tasks, firsts, strict=True):
            for first, count in zip(task.blocks[1::3], task.blocks[2::3], strict=True):
                rows = range(offset + first, offset + first + count)
                documents = self._documents.read(rows)
                fates, ranks = self._fates(text, documents, rows)
                empty -= {split for split in empty if documents["has_text"][fates == split].any()}
                gone = numpy.flatnonzero(fates >= FIRST_REASON)
                gone = gone[gone >= settled - rows.start]  # a long document counts once
                numbers = numpy.bincount(fates[gone] - FIRST_REASON).tolist()
                own.update(dict(zip(self._causes, numbers, strict=False)))
                if dropped and len(gone):
                    named = self._named(rows.start + gone, fates[gone], ranks[gone])
                    self._add_matched(named, (first + gone).tolist(), task)
                    dropped.add(named)
                settled = rows.stop
                yield fates.tobytes()
        # The document that a tail cuts is listed as held out, but its start stays in training.
        if empty := empty - (
            {0} if text.selection.tail and text.selection.tail.cut is not None else set()
        ):
            raise _left_empty(indexed, text.selection.splits[min(empty)], +own)
        counts.update(own)

    def _fates(self, text: SplitText, documents: Column, rows: range) -> tuple[Column, Column]:
        """With the rank of the document that each duplicate matched."""
        fates, ranks = documents["fate"].copy(), numpy.full(len(rows), NO_MATCH, "u8")
        below = _kernel.TRAINING_RANK if text.matching == "held-out" else NO_MATCH
        for kind, column, *causes in reversed(self._matches if text.matching else ()):
            if kind in ("exact", text.matching):
                found = column.read(rows)
                goes = found < below
                of_earlier, of_held_out = (FIRST_REASON + self._causes.index(c) for c in causes)
                ranks[goes], fates[goes] = found[goes], of_earlier
                fates[found < _kernel.TRAINING_RANK] = of_held_out
        return fates, ranks

    def _named(self, numbers: Column, fates: Column, ranks: Column) -> Column:
        rows = numpy.full(len(numbers), -1, DROPPED)
        file = self._file_of(numbers)
        rows["source"], rows["row"] = file["name"], numbers - file["first_document"]
        rows["split"], rows["reason"] = file["splits"], fates - FIRST_REASON
        if (copies := ranks != NO_MATCH).any():
            numbers = (ranks[copies] % _kernel.TRAINING_RANK).astype("i8")
            file = self._file_of(numbers)
            rows["matched_corpus"][copies] = file["corpus"]
            splits = self._documents.take(numbers)["fate"]
            splits[splits >= FIRST_REASON] = 0  # an original that is outside the sample
            rows["matched_split"][copies] = file["splits"] + splits
            rows["matched_source"][copies] = file["name"]
            rows["matched_row"][copies] = numbers - file["first_document"]
        return rows

    def _add_matched(self, rows: Column, numbers: Sequence[int], task: TaskIndex) -> None:
        for at, number in enumerate(numbers if task.matched else ()):
            if found := task.matched.get(number):
                rows["matched_source"][at], rows["matched_row"][at] = (
                    self._number([found[0]]),
                    found[1],
                )

    def _file_of(self, numbers: Column) -> Column:
        return self._files[self._files["first_document"].searchsorted(numbers, "right") - 1]


def _left_empty(indexed: _Indexed, split: str, dropped: dict[str, int]) -> InputError:
    corpus, read = indexed.text.corpus, sum(task.documents for task in indexed.tasks)
    if not dropped:
        return corpus.empty()
    advice = "drop less"
    if split == TRAIN and {reasons.HELD_OUT_COPY, reasons.HELD_OUT_NEAR_COPY} & dropped.keys():
        advice = "hold out other text, or keep the copies with --dedup none"
    return InputError(
        f"{corpus.sources[0].label}: no text is left for the {split} split, since "
        f"{reasons.summary(read, dropped)}; {advice}"
    )
