"""Gives each document of a matched table its final fate, and accounts for it."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import BinaryIO

import numpy
import xxhash

from tokenmill import _kernel
from tokenmill.corpus import reasons
from tokenmill.corpus.contamination import Items
from tokenmill.corpus.corpus import Corpus
from tokenmill.corpus.duplicates import NO_MATCH
from tokenmill.corpus.listing import ListingWriter
from tokenmill.corpus.rules import TRAIN, Selection
from tokenmill.corpus.scanning import File, Scanned
from tokenmill.corpus.table import DROPPED, FATES, FIRST_REASON, TAIL_FATE, Column, ColumnFile
from tokenmill.errors import InputError
from tokenmill.sources.block import Place

_REASONS = list(reasons.REASONS)

Note = Callable[[Column], None]  # takes dropped documents


@dataclass(frozen=True)
class ScannedText:
    """The sources of one split of one corpus."""

    name: str  # the corpus's
    corpus: Corpus
    shares: Selection  # as it holds splits out, before anything is dropped
    needed: list[str]  # the splits that may not end up empty
    dedup: str | None
    items: Items | None
    tasks: list[Scanned]


@dataclass
class Tally:
    read: int = 0
    dropped: Counter[str] = field(default_factory=Counter)

    @property
    def by_reason(self) -> dict[str, int]:
        return {reason: self.dropped[reason] for reason in _REASONS if self.dropped[reason]}


class Accountant:
    """Knows where each document of the texts lies. It takes the texts in the table's order."""

    def __init__(
        self,
        texts: Sequence[ScannedText],
        segments: ColumnFile,
        exact: ColumnFile | None,
        near: ColumnFile | None,
    ) -> None:
        self.names = list(_REASONS)  # the file of dropped documents is given their numbers
        self._segments, self._exact, self._near = segments, exact, near
        self._settled = 0
        self._first_item_names: dict[str, int] = {}
        tasks, documents = [], 0
        for text in texts:
            corpus, splits = self._number([text.name]), self._number(text.shares.splits)
            if text.items:
                self._first_item_names[text.name] = self._number(text.items.names)
            last: File | None = None
            rows = 0  # so far, in that file
            for task in filter(lambda task: task.files, text.tasks):
                rows = rows if task.files[0] == last and not last.name else 0
                files = [file.name or text.corpus.sources[file.source].name for file in task.files]
                tasks.append((documents, corpus, splits, self._number(files), rows))
                documents += sum(task.blocks[3::4])
                last, rows = task.files[-1], task.last_rows + (rows if len(files) == 1 else 0)
        fields = ("first", "corpus", "splits", "files", "rows")
        self._tasks = numpy.array(tasks, [(name, "i8") for name in fields])

    def _number(self, names: Sequence[str]) -> int:
        self.names += names
        return len(self.names) - len(names)

    def settle(
        self, text: ScannedText, listing: BinaryIO, tally: Tally, note: Note | None
    ) -> tuple[int, list[str]]:
        """Writes the text's listing. Returns its number of blocks, and each source's digest."""
        writer, pieces = ListingWriter(listing), text.corpus.pieces
        digests = [b""] * len(text.corpus.sources)
        own, empty, last_fate = Tally(), set(map(text.shares.splits.index, text.needed)), 0
        for place, length, rows in self._blocks(text):
            segments = self._segments.read(rows)
            fates, ranks = self._fates(text, segments, rows)
            if len(fates):
                if segments["continues"][0] and fates[0] == 0 and last_fate >= FIRST_REASON:
                    fates[0] = last_fate
                last_fate = fates[-1]
            own.read += int(segments["is_counted"].sum())
            if len(gone := numpy.flatnonzero((fates >= FIRST_REASON) & segments["is_counted"])):
                counts = numpy.bincount(fates[gone] - FIRST_REASON).tolist()
                own.dropped.update(dict(zip(_REASONS, counts, strict=False)))
                if note:
                    numbers = rows.start + gone
                    note(self._named(text, numbers, segments[gone], fates[gone], ranks[gone]))

            if (tail := text.shares.tail) and tail[:2] == place:
                segments, fates = _cut_at_tail(segments, fates, tail[2])
            empty -= {split for split in empty if segments["has_text"][fates == split].any()}
            writer.add(place, length, ranges := _ranges(segments, fates))
            source = pieces[place.piece].source_index
            digests[source] = xxhash.xxh3_128_digest(b"%b%d:%b" % (digests[source], length, ranges))
        if empty:
            raise _left_empty(text, text.shares.splits[min(empty)], own)
        tally.read += own.read
        tally.dropped += own.dropped
        return writer.finish(), [digest.hex() for digest in digests]

    def _blocks(self, text: ScannedText) -> Iterator[tuple[Place, int, range]]:
        for task in text.tasks:
            for piece, block, length, count in zip(*[iter(task.blocks)] * 4, strict=True):
                self._settled += count
                yield Place(piece, block), length, range(self._settled - count, self._settled)

    def _fates(self, text: ScannedText, segments: Column, rows: range) -> tuple[Column, Column]:
        """With the rank of the document that each copy matched."""
        fates, ranks = segments["fate"].copy(), numpy.full(len(rows), NO_MATCH, "u8")
        near = self._near if text.dedup == "near" else None
        for matches, of_held_out, of_earlier in (
            (near, reasons.HELD_OUT_NEAR_COPY, reasons.NEAR_COPY),
            (self._exact, reasons.HELD_OUT_COPY, reasons.EXACT_COPY),
        ):
            if matches is not None:
                found = matches.read(rows)
                goes = found < (NO_MATCH if text.dedup else _kernel.TRAINING_RANK)
                ranks[goes], fates[goes] = found[goes], FATES[of_earlier]
                fates[found < _kernel.TRAINING_RANK] = FATES[of_held_out]
        return fates, ranks

    def _named(
        self, text: ScannedText, numbers: Column, segments: Column, fates: Column, ranks: Column
    ) -> Column:
        rows = numpy.full(len(numbers), -1, DROPPED)
        task, rows["source"], rows["row"] = self._locate(numbers, segments)
        rows["split"], rows["reason"] = task["splits"], fates - FIRST_REASON
        if (copies := ranks != NO_MATCH).any():
            numbers = (ranks[copies] % _kernel.TRAINING_RANK).astype("i8")
            matched = self._segments.take(numbers)
            task, source, row = self._locate(numbers, matched)
            split = numpy.where(matched["reaches_tail"], TAIL_FATE, matched["fate"])
            rows["matched_corpus"][copies] = task["corpus"]
            rows["matched_split"][copies] = task["splits"] + split
            rows["matched_source"][copies], rows["matched_row"][copies] = source, row
        if text.items:
            holds_item = fates == FATES[reasons.CONTAMINATED]
            items, firsts = segments["item"][holds_item], numpy.array(text.items.first_items)
            source = firsts.searchsorted(items, "right") - 1
            rows["matched_source"][holds_item] = self._first_item_names[text.name] + source
            rows["matched_row"][holds_item] = items - firsts[source]
        return rows

    def _locate(self, numbers: Column, segments: Column) -> tuple[Column, Column, Column]:
        """Each document's task, the number of its file's name, and its row there."""
        task = self._tasks[self._tasks["first"].searchsorted(numbers, "right") - 1]
        row = segments["row"] + task["rows"] * (segments["file"] == 0)
        return task, task["files"] + segments["file"], row


def _cut_at_tail(segments: Column, fates: Column, start: int) -> tuple[Column, Column]:
    """Makes two of a segment within which the tail starts."""
    for at in numpy.flatnonzero((segments["start"] < start) & (start < segments["stop"])):
        segments = numpy.insert(segments, at, segments[at])
        fates = numpy.insert(fates, at + 1, TAIL_FATE)
        segments["stop"][at] = segments["start"][at + 1] = start
    return segments, fates


def _ranges(segments: Column, fates: Column) -> bytes:
    """The runs of segments that go to one split, as a listing holds them."""
    firsts = numpy.flatnonzero(numpy.diff(fates.astype("i8"), prepend=-1))
    lasts = numpy.append(firsts, len(fates))[1:] - 1
    runs = numpy.stack([segments["start"][firsts], segments["stop"][lasts], fates[firsts]], 1)
    return runs[fates[firsts] < FIRST_REASON].tobytes()


def _left_empty(text: ScannedText, split: str, tally: Tally) -> InputError:
    if not (dropped := tally.by_reason):
        return text.corpus.empty()
    held_out = {reasons.HELD_OUT_COPY, reasons.HELD_OUT_NEAR_COPY} & dropped.keys()
    advice = "hold out other text" if held_out and split == TRAIN else "drop less"
    return InputError(
        f"{text.corpus.sources[0].label}: no text is left for the {split} split, since "
        f"{reasons.summary(tally.read, dropped)}; {advice}"
    )
