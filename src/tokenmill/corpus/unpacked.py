"""Blocks that were slow to unpack, kept in scratch files for the next pass over their corpus."""

import shutil
import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import xxhash

from tokenmill.errors import InputError, TokenmillError
from tokenmill.runtime.resources import Runtime
from tokenmill.sources.block import Block
from tokenmill.sources.cutting import Cutter
from tokenmill.sources.formats import is_serial
from tokenmill.sources.pieces import LazyBlock, Piece

Unpack = Callable[[], Iterator[LazyBlock]]

_EXPANSION = 4  # the bytes of text to expect from a stored one


class _Kept(NamedTuple):
    path: Path  # holds the text, and then the rows' ends
    text_bytes: int
    digest: int
    lazy: LazyBlock  # loads the block without those two


class UnpackedBlocks:
    """A kept block equals one that is read afresh, so nothing depends on which were kept."""

    def __init__(self, runtime: Runtime, corpora: int) -> None:
        """So many `corpora` keep their blocks at the same time, and share the room."""
        self.is_last_pass = False
        self._runtime = runtime
        # More than the system can cache would have to come back from the disk.
        room = min(runtime.max_memory // 2, shutil.disk_usage(runtime.scratch).free // 8)
        self._room = room // corpora
        self._lock = threading.Lock()
        self._pieces: dict[tuple[int, object], list[_Kept | None]] = {}

    def blocks(self, piece: Piece, cutter: Cutter, unpack: Unpack) -> Iterator[LazyBlock]:
        key = piece.index, cutter.identity
        if (kept := self._pieces.get(key)) and all(kept):
            yield from (each.lazy._replace(load=partial(self._read, each)) for each in kept if each)
        elif self._is_worth_keeping(piece, cutter):
            kept = []
            for index, lazy in enumerate(unpack()):
                kept.append(None)
                explain = partial(_explain_bad_utf8, unpack, index)
                yield lazy._replace(load=partial(self._keep, lazy, explain, kept, index))
            self._pieces[key] = kept
        else:
            yield from unpack()

    def _is_worth_keeping(self, piece: Piece, cutter: Cutter) -> bool:
        is_wanted = not self.is_last_pass and cutter.identity is not None
        return is_wanted and is_serial(piece.source) and piece.size * _EXPANSION < self._room

    def _keep(
        self,
        lazy: LazyBlock,
        explain: Callable[[], InputError],
        kept: list[_Kept | None],
        index: int,
    ) -> Block:
        block = lazy.load()
        text, ends = block.text, block.row_ends or b""
        with self._lock:
            self._room -= len(text) + len(ends)
            if self._room < 0:
                return block
        path = self._runtime.scratch_file(".block")
        with path.open("wb") as file:
            file.writelines((text, ends))
        emptied = replace(
            block, text=b"", row_ends=block.row_ends and b"", explain_bad_utf8=explain
        )
        lazy = lazy._replace(load=lambda: emptied)
        kept[index] = _Kept(path, len(text), _digest(text, ends), lazy)
        return block

    def _read(self, kept: _Kept) -> Block:
        with kept.path.open("rb") as file:
            text, ends = file.read(kept.text_bytes), file.read()
        if _digest(text, ends) != kept.digest:
            raise TokenmillError(f"{kept.path} changed during the run; rerun the build")
        if self.is_last_pass:
            kept.path.unlink()
        emptied = kept.lazy.load()
        return replace(emptied, text=text, row_ends=None if emptied.row_ends is None else ends)


def _digest(text: bytes, ends: bytes) -> int:
    return xxhash.xxh3_64_intdigest(text, xxhash.xxh3_64_intdigest(ends))


def _explain_bad_utf8(unpack: Unpack, index: int) -> InputError:
    """A block's own explanation holds its text, so it is not kept but made again."""
    return next(islice(unpack(), index, None)).block().explain_bad_utf8()
