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
from tokenmill.runtime.threads import Turns, ordered_map
from tokenmill.sources.log import ReadLog
from tokenmill.sources.pieces import Piece
from tokenmill.tokenized.array import MASK, TokenArray
from tokenmill.tokenized.piece_records import PieceRecord, SplitRecord, Writers, append_to_journal
from tokenmill.tokenized.record import Stretch
from tokenmill.tokenized.text_hash import TextHash
from tokenmill.tokenized.writer import ArrayWriter, Chunk, Extent
from tokenmill.tokenizer.documents import Documents


class EncodedSplit(NamedTuple):
    """One split's documents of one block."""

    chunk: Chunk
    text_bytes: int
    changed: list[int]  # the documents that do not decode to themselves, by index
    documents_by_row: bytes
    # These two are None where no manifest is made.
    digest: bytes | None
    decoded: Documents | None
    log: ReadLog | None = None  # what encoding found


EncodedBlock = BlockResult[dict[str, EncodedSplit]]


class _Close(NamedTuple):
    """Gives a record, once the writes before it are done."""

    record: Callable[[], PieceRecord]


_Task = Callable[[], None] | _Close  # The first is a write whose position has been chosen.


class CorpusWriter:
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
                yield _Close(partial(structs.replace, record, by_split=moved))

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
        recorder = _PieceRecorder(piece, key, piece.skip, self.writers)
        for block in blocks:
            if recorder.log["text_bytes"] >= 2 * self._runtime.piece_bytes:
                yield _Close(partial(recorder.record, block.place.block))
                recorder = _PieceRecorder(piece, key, block.place.block, self.writers)
            yield from recorder.place(block)
        yield _Close(partial(recorder.record, None))

    def _run(self, tasks: Iterator[_Task]) -> None:
        def perform(task: _Task) -> _Close | None:
            return task if isinstance(task, _Close) else task()

        for close in filter(None, ordered_map(perform, tasks, self._runtime.workers)):
            self.records.append(record := close.record())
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


class _PieceRecorder:
    """Takes the blocks of one record."""

    def __init__(self, piece: Piece, key: str, first_block: int, writers: Writers) -> None:
        self.log = ReadLog()
        self._piece, self._key, self._first_block = piece, key, first_block
        self._by_split = {split: _SplitRecorder(writer) for split, writer in writers.items()}
        self._file_numbers = {file.name: i for i, file in enumerate(piece.source.files)}
        self._files: list[tuple[int, int]] = []

    def place(self, block: EncodedBlock) -> list[Callable[[], None]]:
        row = self.log["documents"] - block.continues
        self._files += [(self._file_numbers[name], row + first) for name, first in block.files]
        self.log = sum((p.log for p in block.value.values() if p.log), self.log + block.log)
        return [self._by_split[split].place(part, row) for split, part in block.value.items()]

    def record(self, next_block: int | None) -> PieceRecord:
        return PieceRecord(
            key=self._key,
            piece=self._piece.index,
            first_block=self._first_block,
            next_block=next_block,
            counts=dict(self.log.counts),
            by_split={split: recorder.written() for split, recorder in self._by_split.items()},
            is_alone=self._piece.is_alone,
            files=self._files,
        )


class _SplitRecorder:
    """Chooses the positions for one split's share of a piece, and describes that share."""

    def __init__(self, writer: ArrayWriter) -> None:
        self._writer, self._start = writer, writer.end
        self._sizes: list[Extent] = []
        self._rows = bytearray(1)
        self._digests, self._text = xxhash.xxh3_128(), TextHash()
        self._text_bytes = self._changed = 0
        self._last_changed = -1
        self._turns: Turns | None = None  # for the hash of the text, if that is kept
        self._mask: xxhash.xxh3_128 | None = None

    def place(self, part: EncodedSplit, first_row: int) -> Callable[[], None]:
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
        if part.digest is None or (decoded := part.decoded) is None:
            return partial(self._writer.write, start, part.chunk)
        self._digests.update(part.digest)
        if MASK in part.chunk.arrays:
            self._mask = self._mask or xxhash.xxh3_128()
            self._mask.update(part.chunk.arrays[MASK])
        self._turns = self._turns or Turns()
        turn = self._turns.next()

        def hash_and_write() -> None:
            with turn:
                self._text.update(decoded)
            self._writer.write(start, part.chunk)

        return hash_and_write

    def written(self) -> SplitRecord:
        tokens, stretch = sum(size.tokens for size in self._sizes), None
        if self._turns:
            text, mask = self._text, self._mask.hexdigest() if self._mask else None
            stretch = Stretch(0, tokens, text.size, text.hexdigest(), self._changed, mask)
        digest = self._digests.hexdigest()
        rows = zlib.compress(self._rows, 1) if stretch else b""
        return SplitRecord(self._start, self._sizes, digest, self._text_bytes, rows, stretch)
