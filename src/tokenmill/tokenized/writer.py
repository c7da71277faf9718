"""The one writer of token arrays. Only the choice of a position is ordered; any thread writes."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import xxhash

from tokenmill import _kernel
from tokenmill.tokenized.array import IDS, MASK, TokenArray
from tokenmill.tokenized.npy import NpyWriter, companion_path


class Target(NamedTuple):
    ids: Path
    offsets: Path
    shard_tokens: int | None = None
    origins: Path | None = None  # only a dataset's arrays have them


class Extent(NamedTuple):
    """A position in an array, or a size."""

    tokens: int = 0
    ends: int = 0  # of documents


class Chunk(NamedTuple):
    """Consecutive tokens."""

    arrays: Mapping[str, bytes | memoryview]  # by name, each with an item for every token
    ends: bytes  # uint64: where documents end, counted from the chunk's start

    def digest(self) -> bytes:
        digest = xxhash.xxh3_64(self.ends)
        for data in self.arrays.values():
            digest.update(data)
        return digest.digest()


class ArrayWriter:
    def __init__(self, target: Target, item_bytes: Mapping[str, int]) -> None:
        """`item_bytes` names the arrays that run parallel, `ids` among them."""
        self.end = Extent()
        self._offsets = NpyWriter(target.offsets, 8)
        self._arrays = {
            name: NpyWriter(
                target.ids if name == IDS else companion_path(target.ids, name),
                size,
                target.shard_tokens,
            )
            for name, size in item_bytes.items()
        }

    def size_of(self, chunk: Chunk) -> Extent:
        return Extent(len(chunk.arrays[IDS]) // self._arrays[IDS].item_bytes, len(chunk.ends) // 8)

    def reserve(self, size: Extent) -> Extent:
        """Gives the next position. Call it in the order of the array."""
        start, self.end = self.end, Extent(self.end.tokens + size.tokens, self.end.ends + size.ends)
        return start

    def write(self, start: Extent, chunk: Chunk) -> None:
        for name, array in self._arrays.items():
            array.write(start.tokens, chunk.arrays[name])
        self._offsets.write(start.ends + 1, _kernel.shifted(chunk.ends, start.tokens))

    def read(self, start: Extent, size: Extent) -> Chunk:
        """What this run or an earlier one wrote there. Damaged files give another chunk."""
        tokens = start.tokens, start.tokens + size.tokens
        ends = self._offsets.read(start.ends + 1, start.ends + 1 + size.ends)
        return Chunk(
            {name: array.read(*tokens) for name, array in self._arrays.items()},
            _kernel.shifted(ends[: len(ends) // 8 * 8], -start.tokens),
        )

    def finish(self) -> TokenArray:
        """A last document without its end-of-text token ends with the array."""
        tokens, separators = self.end
        self._offsets.write(0, bytes(8))
        is_open = self._offsets.read(separators, separators + 1) != tokens.to_bytes(8, "little")
        self._offsets.write(separators + is_open, tokens.to_bytes(8, "little"))
        files = {
            name: array.finish(tokens, is_bool=name == MASK) for name, array in self._arrays.items()
        }
        return TokenArray(files, self._offsets.finish(separators + is_open + 1), separators)
