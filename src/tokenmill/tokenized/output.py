"""A corpus's arrays as they are written: blocks go in, in order, and records of pieces come out."""

import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import xxhash
from msgspec import structs

from tokenmill.corpus.reader import BlockResult
from tokenmill.runtime.resources import Runtime
from tokenmill.runtime.threads import ordered_map
from tokenmill.sources.log import ReadLog
from tokenmill.sources.pieces import Piece
from tokenmill.tokenized.array import TokenArray
from tokenmill.tokenized.pieces import PieceRecord, Writers, Written, append_to_journal
from tokenmill.tokenized.record import Stretch
from tokenmill.tokenized.text_hash import TextHash
from tokenmill.tokenized.writer import ArrayWriter, Chunk, Extent
from tokenmill.tokenizer.documents import Documents


class EncodedPart(NamedTuple):
    """One split's documents of one block."""

    chunk: Chunk
    text_bytes: int
    changed: list[int]  # the documents that do not decode to themselves, by index
    documents_by_row: bytes
    # These two are None where no manifest is made.
    digest: bytes | None
    decoded: Documents | None


EncodedBlock = BlockResult[dict[str, EncodedPart]]
# A write whose position has been chosen, or a record whose writes have all come before it.
_Task = Callable[[], None] | PieceRecord


class Output:
    def __init__(self, writers: Writers, runtime: Runtime, journal: Path | None = None) -> None:
        self.writers = writers
        self.records: list[PieceRecord] = []
        self._runtime, self._journal = runtime, journal

    def keep(self, record: PieceRecord) -> None:
        """Takes over tokens that are already in their place."""
        for split, written in record.by_split.items():
            for size in written.sizes:
                self.writers[split].reserve(size)
        self.records.append(record)

    def copy(self, records: Iterable[PieceRecord], holders: Writers) -> None:
        """Appends the tokens that other files hold."""

        def copy_chunk(split: str, start: Extent, old_start: Extent, size: Extent) -> None:
            self.writers[split].write(start, holders[split].read(old_start, size))

        def tasks() -> Iterator[_Task]:
            for record in records:
                moved = {}
                for split, written in record.by_split.items():
                    moved[split] = structs.replace(written, start=self.writers[split].end)
                    for old_start, size in written.chunks():
                        start = self.writers[split].reserve(size)
                        yield partial(copy_chunk, split, start, old_start, size)
                yield structs.replace(record, by_split=moved)

        self._run(tasks())

    def write(
        self, pieces: Sequence[Piece], keys: Sequence[str], blocks: Iterable[EncodedBlock]
    ) -> None:
        """Appends the pieces' blocks. `keys` are by the pieces' indices."""

        def tasks() -> Iterator[_Task]:
            groups = groupby(blocks, lambda block: block.piece.index)
            index, own = next(groups, (None, iter(())))
            for piece in pieces:
                has_blocks = piece.index == index
                yield from self._place(piece, keys[piece.index], own if has_blocks else ())
                if has_blocks:
                    index, own = next(groups, (None, iter(())))

        self._run(tasks())

    def _place(self, piece: Piece, key: str, blocks: Iterable[EncodedBlock]) -> Iterator[_Task]:
        def start() -> dict[str, _Recorder]:
            return {split: _Recorder(writer) for split, writer in self.writers.items()}

        def record(next_block: int | None) -> PieceRecord:
            by_split = {split: recorder.written() for split, recorder in recorders.items()}
            counts = dict(log.counts)
            return PieceRecord(
                key, piece.index, first, next_block, counts, by_split, piece.is_alone, files
            )

        recorders, log, first = start(), ReadLog(), piece.skip
        files: list[tuple[int, int]] = []
        numbers = {file.name: number for number, file in enumerate(piece.source.files)}
        for block in blocks:
            if log["text_bytes"] >= 2 * self._runtime.piece_bytes:
                yield record(block.place.block)
                recorders, log, first, files = start(), ReadLog(), block.place.block, []
            row = log["documents"] - block.continues
            files += [(numbers[name], row + document) for name, document in block.files]
            log += block.log
            for split, part in block.value.items():
                yield recorders[split].place(part, row)
        yield record(None)

    def _run(self, tasks: Iterator[_Task]) -> None:
        def perform(task: _Task) -> PieceRecord | None:
            return task if isinstance(task, PieceRecord) else task()

        for record in filter(None, ordered_map(perform, tasks, self._runtime.workers)):
            self.records.append(record)
            if self._journal:
                append_to_journal(self._journal, [record])

    def finish(self, pieces: Sequence[Piece]) -> dict[str, TokenArray]:
        """`pieces` are all those of the corpus."""
        arrays = {}
        for split, writer in self.writers.items():
            written = [(pieces[r.piece].source_index, r.by_split[split]) for r in self.records]
            arrays[split] = replace(
                writer.finish(),
                text_bytes=sum(each.text_bytes for _, each in written),
                stretches=[
                    structs.replace(each.stretch, source=source)
                    for source, each in written
                    if each.stretch
                ],
            )
        return arrays


class _Recorder:
    """Chooses the positions for one split's share of a piece, and describes that share."""

    def __init__(self, writer: ArrayWriter) -> None:
        self._writer, self._start = writer, writer.end
        self._sizes: list[Extent] = []
        self._rows = bytearray(1)
        self._digests, self._text = xxhash.xxh3_128(), TextHash()
        self._text_bytes = self._changed = 0
        self._last_changed = -1
        self._has_text_hash = False

    def place(self, part: EncodedPart, first_row: int) -> Callable[[], None]:
        # The block's first row may be the last one so far, where a document goes on.
        self._rows += bytes(first_row + 2 - len(self._rows))
        self._rows[-1] += part.documents_by_row[0]
        self._rows += part.documents_by_row[1:]
        self._sizes.append(size := self._writer.size_of(part.chunk))
        start = self._writer.reserve(size)
        self._text_bytes += part.text_bytes
        if part.changed:  # a long document that is changed in several blocks counts once
            self._changed += len(part.changed) - (
                start.ends + part.changed[0] == self._last_changed
            )
            self._last_changed = start.ends + part.changed[-1]
        if part.digest and part.decoded is not None:
            self._digests.update(part.digest)
            self._text.update(part.decoded)
            self._has_text_hash = True
        return partial(self._writer.write, start, part.chunk)

    def written(self) -> Written:
        tokens, stretch = sum(size.tokens for size in self._sizes), None
        if self._has_text_hash:
            stretch = Stretch(0, tokens, self._text.size, self._text.hexdigest(), self._changed)
        digest = self._digests.hexdigest()
        rows = zlib.compress(self._rows, 1) if stretch else b""
        return Written(self._start, self._sizes, digest, self._text_bytes, rows, stretch)
