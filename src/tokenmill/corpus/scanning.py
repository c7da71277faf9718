"""The one pass over a corpus that fills the table of its documents."""

from array import array
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy

from tokenmill import _kernel
from tokenmill.corpus import holdout, reasons
from tokenmill.corpus.conditions import Condition
from tokenmill.corpus.contamination import Passages
from tokenmill.corpus.corpus import Corpus
from tokenmill.corpus.filters import RowFilter
from tokenmill.corpus.reader import Reader
from tokenmill.corpus.rules import TRAIN, Selection
from tokenmill.corpus.table import (
    ABSENT,
    FATES,
    FIRST_REASON,
    HELD_OUT,
    SEGMENT,
    TRAINING,
    Column,
    Table,
    new_table,
)
from tokenmill.runtime.progress import Reporter
from tokenmill.sources.block import Block, Place
from tokenmill.sources.cutting import Boundaries
from tokenmill.sources.pieces import Piece


class File(NamedTuple):
    source: int
    name: str  # empty, unless the source stands for many small files


@dataclass
class Scanned:
    """What one task found. Its segments count files, and the first file's rows, from its start."""

    table: Table
    row_filter: RowFilter
    blocks: "array[int]" = field(default_factory=lambda: array("Q"))  # place, length, segments
    files: list[File] = field(default_factory=list)
    last_rows: int = 0  # in the last of the files


@dataclass
class _ScannedBlock:
    segments: Column
    hashes: Column
    signatures: Column
    length: int
    names: list[str]  # of its files, if its source stands for many
    last_rows: int  # in the last of those, or in all of it
    head: bytes | None  # the text of a first segment that continues a document
    unfinished: _kernel.Fingerprinter | None  # has read a stream's last segment, which may go on

    def go_on(self, text: bytes, reaches_tail: bool) -> None:
        """Adds a later block's part of the last document."""
        if self.unfinished:
            self.unfinished.add(text)
            self.segments["reaches_tail"][-1] = reaches_tail

    def store(self, where: Column | slice, fingerprinter: _kernel.Fingerprinter) -> None:
        hashes, signatures, items = fingerprinter.take()
        self.hashes[where] = numpy.frombuffer(hashes, "u8").reshape(-1, 2)
        self.segments["item"][where] = numpy.frombuffer(items, "u4")
        if signatures:
            self.signatures[where] = numpy.frombuffer(signatures, "u8").reshape(len(items) // 4, -1)


def scan(
    selection: Selection,
    conditions: tuple[Condition, ...],
    passages: Passages | None,
    columns: tuple[str, ...],
    make_boundaries: Callable[[], Boundaries],
    reader: Reader,
) -> Scanned:
    """`selection` holds the splits out. `columns` are those of the table that are wanted."""
    boundaries = make_boundaries()
    result = Scanned(new_table(columns, reader.runtime), RowFilter(conditions))
    scanner = _Scanner(selection, passages, boundaries, reader, result)
    reader.run(
        boundaries,
        holdout.LONGEST_HELD_OUT,
        scanner.scan,
        scanner.add,
        columns=result.row_filter.columns,
    )
    scanner.finish()
    return result


class _Scanner:
    """Any thread scans a block. The results are added in order, which joins long documents."""

    def __init__(
        self,
        selection: Selection,
        passages: Passages | None,
        boundaries: Boundaries,
        reader: Reader,
        result: Scanned,
    ) -> None:
        self._selection, self._boundaries = selection, boundaries
        self._reader, self._result = reader, result
        self._pieces = {piece.index: piece for piece in reader.pieces}
        self._passages = passages.open() if passages else (None, None)
        self._signs = "signatures" in result.table
        self._waiting: list[_ScannedBlock] = []  # for the first one's last document to end
        self._written = 0

    def scan(self, block: Block) -> _ScannedBlock:
        piece, is_stream = self._pieces[block.place.piece], block.row_ends is None
        segments, spans = self._stream_segments(block) if is_stream else self._row_segments(block)
        for split, rule in reversed(list(enumerate(self._selection.rules, 1))):
            edges = numpy.array(rule.matches(block, self._boundaries.splitter), "u4").ravel()
            segments["fate"][edges.searchsorted(segments["start"], "right") % 2 == 1] = split
        if (passes := self._result.row_filter.passing(block, piece)) is not None:
            rows = numpy.flatnonzero(segments["start"] < segments["stop"])
            segments["fate"][rows[~numpy.array(passes)]] = FATES[reasons.WHERE]
        for position, reason in block.passed_over:
            segments["fate"][position] = FATES[reason]
        trains = (segments["fate"] == 0) & (self._selection.split == TRAIN)
        segments["role"] = numpy.where(trains, TRAINING, HELD_OUT)
        segments["role"][(segments["fate"] >= FIRST_REASON) | segments["continues"]] = ABSENT

        count, width = len(segments), _kernel.SIGNATURE_BYTES // 8 * self._signs
        hashes, signatures = numpy.zeros((count, 2), "u8"), numpy.zeros((count, width), "u8")
        names, last_rows = _number_by_file(block, segments)
        found = _ScannedBlock(
            segments, hashes, signatures, len(block), names, last_rows, None, None
        )
        whole = segments["role"] != ABSENT
        if count and segments["continues"][0]:
            found.head = block.text[: spans[0, 1]]
        if is_stream and count and whole[-1]:
            whole[-1] = False
            start, stop = spans[-1].tolist()
            if stop == len(block) and not block.text[start:].decode(errors="replace").strip():
                # White space after a file's last separator joins the next file's first document.
                segments["role"][-1] = ABSENT
                segments["is_counted"][-1] &= not piece.is_followed
            else:
                found.unfinished = _kernel.Fingerprinter(self._signs, *self._passages)
                found.unfinished.add(memoryview(block.text)[start:stop])
        fingerprinter = _kernel.Fingerprinter(self._signs, *self._passages)
        fingerprinter.add_documents(block.text, spans[whole].tobytes())
        found.store(whole, fingerprinter)
        return found

    def _row_segments(self, block: Block) -> tuple[Column, Column]:
        """One for each row, even if the reader passed over it; and the bytes of each one's text."""
        is_read = numpy.ones(len(block) + len(block.passed_over), numpy.bool_)
        is_read[[position for position, _ in block.passed_over]] = False
        segments = numpy.zeros(len(is_read), SEGMENT)
        segments["row"], segments["is_counted"] = numpy.arange(len(is_read)), True
        segments["stop"] = is_read.cumsum()
        segments["start"] = segments["stop"] - is_read
        edges = numpy.frombuffer(bytes(8) + (block.row_ends or b""), "u8")
        return segments, numpy.stack([edges[segments["start"]], edges[segments["stop"]]], 1)

    def _stream_segments(self, block: Block) -> tuple[Column, Column]:
        """One for each document; and the bytes of each one's text."""
        ends = self._document_ends(block)
        segments = numpy.zeros(len(ends), SEGMENT)
        segments["start"][1:], segments["stop"] = ends[:-1], ends
        segments["row"] = numpy.arange(len(ends)) - block.continues
        segments["continues"][:1] = block.continues
        segments["is_counted"] = ~segments["continues"]
        segments["reaches_tail"] = self._reaches_tail(block, ends)
        starts, stops = segments["start"].astype("u8"), self._text_stops(block, ends)
        return segments, numpy.stack([starts, numpy.maximum(starts, stops)], 1)

    def _reaches_tail(self, block: Block, ends: Column) -> Column:
        tail = self._selection.tail
        if tail is None or block.place != tail[:2]:
            return numpy.full(len(ends), tail is not None and block.place > tail[:2])
        return ends > tail[2]

    def _document_ends(self, block: Block) -> Column:
        ends = _kernel.document_ends(self._boundaries.splitter, (block.text, None, None))
        return numpy.frombuffer(ends, "u8")

    def _text_stops(self, block: Block, ends: Column) -> Column:
        """Where the documents end without their separators."""
        separator = self._boundaries.end_of_text or b""
        stops = ends - numpy.minimum(ends, len(separator))
        if not block.text.endswith(separator):
            stops[-1:] = len(block)
        return stops

    def add(self, piece: Piece, place: Place, found: _ScannedBlock) -> None:
        result, segments = self._result, found.segments
        files = [File(piece.source_index, name) for name in found.names or [""]]
        if found.names or result.files[-1:] != files:
            result.files += files
            result.last_rows = 0
        segments["file"] += len(result.files) - len(files)
        segments["row"] += result.last_rows
        result.last_rows += found.last_rows
        result.blocks.extend((*place, found.length, len(segments)))

        if found.head is not None and self._waiting:
            self._waiting[0].go_on(found.head, segments["reaches_tail"][0])
        if found.head is None or len(segments) > 1:
            self._write_waiting()
        found.head = None
        self._waiting.append(found)

    def finish(self) -> None:
        """A task reads its last document to the end, though that may lie in the next task."""
        last = self._reader.pieces[-1]
        if self._waiting and self._waiting[0].unfinished and last.stop is not None:
            rest = [piece for piece in Corpus([last.source]).pieces if piece.start >= last.stop]
            rest = [replace(piece, index=index) for index, piece in enumerate(rest, last.index + 1)]
            reader = Reader(rest, replace(self._reader.runtime, reporter=Reporter()))
            for block in reader.blocks(self._boundaries, holdout.LONGEST_HELD_OUT):
                if not block.continues:
                    break
                ends = self._document_ends(block)
                text = block.text[: self._text_stops(block, ends)[0]]
                self._waiting[0].go_on(text, self._reaches_tail(block, ends)[0])
                if len(ends) > 1:
                    break
        self._write_waiting()

    def _write_waiting(self) -> None:
        for found in self._waiting:
            if found.unfinished:
                found.unfinished.end_document()
                found.store(slice(-1, None), found.unfinished)
            segments = found.segments
            segments["has_text"] = (found.hashes[:, 0] != 0) | segments["continues"]
            trains = segments["role"] == TRAINING
            holds_item = trains & (segments["item"] != _kernel.NO_ITEM)
            segments["fate"][holds_item] = FATES[reasons.CONTAMINATED]
            segments["role"][holds_item] = ABSENT
            # A document in which the tail starts is held out in part, so its copies must go.
            segments["role"][trains & segments["reaches_tail"]] = HELD_OUT
            for name, column in self._result.table.items():
                column.write(self._written, getattr(found, name))
            self._written += len(segments)
        self._waiting.clear()


def _number_by_file(block: Block, segments: Column) -> tuple[list[str], int]:
    """Numbers the rows within each of a block's files. Returns their names, and the last's rows."""
    rows = segments["row"]
    if block.files:
        if block.row_ends is None:  # by its last byte, since white space may come from the last
            starts = numpy.array([file.start for file in block.files])
            firsts = segments["stop"].searchsorted(starts, "right")
        else:
            firsts = numpy.array([file.rows_before for file in block.files])
        segments["file"] = firsts.searchsorted(numpy.arange(len(rows)), "right") - 1
        rows -= rows[firsts[segments["file"]]]
    return [file.name for file in block.files], int(rows[-1]) + 1 if len(rows) else 0
