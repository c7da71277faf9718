"""Writes one token array with its offsets, and keeps the record of what went into it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import xxhash

from tokenmill import _kernel
from tokenmill.manifest import Stretch
from tokenmill.text.block import Block
from tokenmill.tokenized.array import TokenArray
from tokenmill.tokenized.npy import NpyFiles, NpyWriter
from tokenmill.tokenized.stretches import TextHash
from tokenmill.tokenizer.coder import Encoding

_COPY_ITEMS = 1 << 20


@dataclass(frozen=True)
class Target:
    ids: Path
    offsets: Path
    shard_tokens: int | None = None
    is_final: bool = False  # whether this run is done with the array once it is written


class ArrayWriter:
    """With `keeps_record`, it hashes the text for the manifest and its own output for resuming."""

    def __init__(self, target: Target, id_bytes: int, keeps_record: bool) -> None:
        self._ids = NpyWriter(target.ids, id_bytes, target.shard_tokens, is_final=target.is_final)
        self._offsets = NpyWriter(target.offsets, 8)
        self._keeps_record = keeps_record
        self._text_bytes = 0
        self._stretches: list[Stretch] = []
        self._text, self._stretch_start = TextHash(), 0
        self._hashes = [xxhash.xxh3_64(), xxhash.xxh3_64()]
        self._noted_stretches = 0
        self._offsets.append(bytes(8))

    def _write(self, ids: bytes | memoryview, ends: bytes) -> None:
        for writer, digest, data in zip(
            (self._ids, self._offsets), self._hashes, (ids, ends), strict=True
        ):
            writer.append(data)
            if self._keeps_record:
                digest.update(data)

    def append(self, block: Block, encoding: Encoding, text_bytes: int) -> None:
        self._write(encoding.ids, _kernel.shifted(encoding.document_ends, self._ids.length))
        self._text_bytes += text_bytes
        if self._keeps_record:
            self._text.update(block)

    def end_stretch(self, source: int) -> None:
        if self._keeps_record and (tokens := self._ids.length - self._stretch_start):
            self._stretches.append(Stretch(source, tokens, self._text.size, self._text.hexdigest()))
        self._text, self._stretch_start = TextHash(), self._ids.length

    def append_array(self, part: TokenArray) -> None:
        """Appends, and then deletes, an array that another worker wrote."""
        ids, offsets, base = part.id_files, part.offset_files, self._ids.length
        for start, stop in _steps(0, part.tokens):
            self._write(ids.read(start, stop), b"")
        for start, stop in _steps(1, part.separators + 1):
            self._write(b"", _kernel.shifted(offsets.read(start, stop), base))
        self._text_bytes += part.text_bytes
        self._stretches += part.stretches
        self._stretch_start = self._ids.length
        for path in part.paths:
            path.unlink()

    def checkpoint(self) -> dict[str, Any]:
        """What has been written since the last checkpoint. Call it between stretches."""
        self.close()
        note = {
            "lengths": [self._ids.length, self._offsets.length],
            "hashes": [digest.hexdigest() for digest in self._hashes],
            "text_bytes": self._text_bytes,
            "stretches": msgspec.to_builtins(self._stretches[self._noted_stretches :]),
        }
        self._hashes = [xxhash.xxh3_64(), xxhash.xxh3_64()]
        self._noted_stretches = len(self._stretches)
        return note

    def holds(self, note: dict[str, Any]) -> bool:
        """Whether the files really hold what the next checkpoint says was written."""
        for writer, stop, expected in zip(
            (self._ids, self._offsets), note["lengths"], note["hashes"], strict=True
        ):
            digest = xxhash.xxh3_64()
            for data in writer.read(writer.length, stop):
                digest.update(data)
            if digest.hexdigest() != expected:
                return False
        return True

    def restore(self, note: dict[str, Any]) -> None:
        self._ids.length, self._offsets.length = note["lengths"]
        self._text_bytes = note["text_bytes"]
        self._stretches += [Stretch(**stretch) for stretch in note["stretches"]]
        self._stretch_start, self._noted_stretches = self._ids.length, len(self._stretches)

    def close(self) -> None:
        self._ids.close()
        self._offsets.close()

    def finish(self) -> TokenArray:
        tokens, offsets = self._ids.length, self._offsets
        separators = offsets.length - 1
        if (end := tokens.to_bytes(8, "little")) not in offsets.read(separators, separators + 1):
            offsets.append(end)  # the last document has no separator
        ids, ends = NpyFiles(self._ids.finish()), NpyFiles(offsets.finish())
        return TokenArray(ids, ends, separators, self._text_bytes, self._stretches)


def _steps(start: int, stop: int) -> Iterator[tuple[int, int]]:
    return ((first, min(first + _COPY_ITEMS, stop)) for first in range(start, stop, _COPY_ITEMS))
