"""Writes one token array with its offsets, and keeps the record of what went into it."""

import operator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from tokenmill import _kernel
from tokenmill.tokenized.array import TokenArray
from tokenmill.tokenized.npy import NpyFiles, NpyWriter
from tokenmill.tokenized.portions import Portion, TokenHash
from tokenmill.tokenized.record import PieceRecord, Stretch
from tokenmill.tokenized.stretches import TextHash
from tokenmill.tokenizer.coder import Encoding


class Target(NamedTuple):
    ids: Path
    offsets: Path
    shard_tokens: int | None = None
    is_final: bool = False  # whether this run is done with the array once it is written


class Origin(NamedTuple):
    """The text that a stretch came from, for a rerun to know it by."""

    key: str  # its piece's
    read_counts: dict[str, int]
    is_continued: bool  # whether the stretch before is of the same piece


class ArrayWriter:
    """With `keeps_record`, it hashes the text for the manifest and its own output for resuming."""

    def __init__(self, target: Target, id_bytes: int, keeps_record: bool) -> None:
        self._ids = NpyWriter(target.ids, id_bytes, target.shard_tokens, is_final=target.is_final)
        self._offsets = NpyWriter(target.offsets, 8)
        self._keeps_record = keeps_record
        self._text_bytes = 0
        self._stretches: list[Stretch] = []
        self._pieces: list[PieceRecord] = []
        self._offsets.append(bytes(8))
        self._start_stretch()
        self._start_checkpoint()

    def _sizes(self) -> tuple[int, int, int]:
        return self._ids.length, self._offsets.length, self._text_bytes

    def _start_stretch(self) -> None:
        self._text, self._tokens, self._before = TextHash(), TokenHash(), self._sizes()
        self._changed = self._last_changed = 0

    def _start_checkpoint(self) -> None:
        self._unnoted, self._noted = TokenHash(), (len(self._stretches), len(self._pieces))

    def _write(self, ids: bytes | memoryview, ends: bytes) -> None:
        self._ids.append(ids)
        self._offsets.append(ends)
        if self._keeps_record:
            self._unnoted.update(ids, ends)

    def append(self, encoding: Encoding, text_bytes: int, *, has_key: bool) -> None:
        if encoding.changed:
            first, last = (self._offsets.length + encoding.changed[at] for at in (0, -1))
            self._changed += len(encoding.changed) - (first == self._last_changed)
            self._last_changed = last
        if has_key:
            within = self._ids.length - self._before[0]
            self._tokens.update(encoding.ids, _kernel.shifted(encoding.document_ends, within))
        self._write(encoding.ids, _kernel.shifted(encoding.document_ends, self._ids.length))
        self._text_bytes += text_bytes
        if self._keeps_record:
            self._text.update(encoding.decoded)

    def end_stretch(self, source: int, origin: Origin | None) -> None:
        tokens, separators, text_bytes = map(operator.sub, self._sizes(), self._before)
        if self._keeps_record and tokens:
            size, digest = self._text.size, self._text.hexdigest()
            self._stretches.append(Stretch(source, tokens, size, digest, self._changed))
        if origin:
            key, counts, is_continued = origin
            sizes, digest = (tokens, separators, text_bytes), self._tokens.hexdigest()
            self._pieces.append(PieceRecord(key, *sizes, digest, counts, is_continued))
        self._start_stretch()

    def append_portion(self, portion: Portion) -> None:
        for ids, ends in portion.read(self._ids.length):
            self._write(ids, ends)
        self._text_bytes += portion.text_bytes
        self._stretches += portion.stretches
        self._pieces += portion.pieces
        self._start_stretch()

    def checkpoint(self) -> dict[str, Any]:
        """What has been written since the last checkpoint. Call it between stretches."""
        self.close()
        note = {
            "sizes": self._sizes(),
            "hash": self._unnoted.hexdigest(),
            "stretches": msgspec.to_builtins(self._stretches[self._noted[0] :]),
            "pieces": msgspec.to_builtins(self._pieces[self._noted[1] :]),
        }
        self._start_checkpoint()
        return note

    def holds(self, note: dict[str, Any]) -> bool:
        """Whether the files really hold what the next checkpoint says was written."""
        found, (ids_stop, offsets_stop, _) = TokenHash(), note["sizes"]
        for ids in self._ids.read(self._ids.length, ids_stop):
            found.update(ids, b"")
        for ends in self._offsets.read(self._offsets.length, offsets_stop):
            found.update(b"", ends)
        return bool(found.hexdigest() == note["hash"])

    def restore(self, note: dict[str, Any]) -> None:
        self._ids.length, self._offsets.length, self._text_bytes = note["sizes"]
        self._stretches += msgspec.convert(note["stretches"], list[Stretch])
        self._pieces += msgspec.convert(note["pieces"], list[PieceRecord])
        self._start_stretch()
        self._start_checkpoint()

    def close(self) -> None:
        self._ids.close()
        self._offsets.close()

    def finish(self) -> TokenArray:
        tokens, offsets = self._ids.length, self._offsets
        separators = offsets.length - 1
        if (end := tokens.to_bytes(8, "little")) not in offsets.read(separators, separators + 1):
            offsets.append(end)  # the last document has no separator
        ids, ends = NpyFiles(self._ids.finish()), NpyFiles(offsets.finish())
        return TokenArray(ids, ends, separators, self._text_bytes, self._stretches, self._pieces)
