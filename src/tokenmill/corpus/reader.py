"""One machine's share of a corpus, read a block at a time on all its threads."""

import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Generic, NamedTuple, TypeVar

from tokenmill.corpus.stages import Transform, transforms_for
from tokenmill.limits import MIB
from tokenmill.runtime.progress import Advance
from tokenmill.runtime.resources import Runtime, raise_malloc_threshold
from tokenmill.runtime.threads import ordered_map
from tokenmill.sources import unencodable
from tokenmill.sources.block import Block, FileStart, Place
from tokenmill.sources.cutter import Boundaries, Cutter
from tokenmill.sources.formats import read_blocks
from tokenmill.sources.log import ReadLog
from tokenmill.sources.pieces import LazyBlock, Piece
from tokenmill.tokenizer.coder import UnknownByteError

Result = TypeVar("Result")

_HUGE_BLOCK = 12 * MIB  # larger ones take turns, to keep to the memory cap


class _PendingBlock(NamedTuple):
    piece: Piece
    place: Place
    lazy: LazyBlock
    transforms: Sequence[Transform]


class BlockResult(NamedTuple, Generic[Result]):
    piece: Piece
    place: Place
    log: ReadLog
    continues: bool  # these two as in the block
    files: Sequence[FileStart]
    value: Result


@dataclass
class Reader:
    pieces: Sequence[Piece]
    runtime: Runtime
    advance: Advance = lambda done: None
    log: ReadLog = field(default_factory=ReadLog)  # of the blocks so far

    def blocks(
        self, boundaries: Boundaries, *, keeps_documents: bool = False, columns: Sequence[str] = ()
    ) -> Generator[Block, None, None]:
        """Each block in turn, with nothing read ahead."""
        cutter = Cutter.within(self.runtime, boundaries, keeps_documents)
        return (_load(pending) for pending in self._pending(cutter, columns))

    def map(
        self,
        work: Callable[[Block], Result],
        boundaries: Boundaries,
        *,
        keeps_documents: bool = False,
        columns: Sequence[str] = (),
        transform: Transform = lambda block: block,
    ) -> Iterator[BlockResult[Result]]:
        """Calls `work` on every block, on all threads, and gives the results in order."""
        raise_malloc_threshold()
        cutter = Cutter.within(self.runtime, boundaries, keeps_documents)
        one_at_a_time = threading.Lock()

        def work_on(pending: _PendingBlock) -> tuple[BlockResult[Result], int]:
            piece, place, lazy, _ = pending
            block = transform(_load(pending))
            try:
                with (
                    one_at_a_time if len(block.text) > _HUGE_BLOCK else nullcontext(),
                    block.decoding(),
                ):
                    read = block.full_log, block.continues, block.files
                    result = BlockResult(piece, place, *read, work(block))
            except UnknownByteError as error:
                where = unencodable.first_place(error.byte, piece.source, cutter)
                raise UnknownByteError(error.byte, where) from None
            return result, min(lazy.reached, piece.size)

        piece, before = None, 0
        try:
            pending = self._pending(cutter, columns)
            for result, reached in ordered_map(work_on, pending, self.runtime.workers):
                self.log += result.log
                self.advance(reached - (before if result.piece is piece else 0))
                piece, before = result.piece, reached
                yield result
        finally:  # a changed file also explains any error that it caused
            for blob in dict.fromkeys(piece.source.blob for piece in self.pieces):
                blob.check_unchanged()

    def _pending(self, cutter: Cutter, columns: Sequence[str]) -> Iterator[_PendingBlock]:
        for piece in self.pieces:
            blocks = read_blocks(piece, cutter, columns)
            transforms = list(transforms_for(piece.source, cutter, self.runtime))
            for index, lazy in islice(enumerate(blocks), piece.skip, None):
                yield _PendingBlock(piece, Place(piece.index, index), lazy, transforms)


def _load(pending: _PendingBlock) -> Block:
    piece, place, lazy, transforms = pending
    block = replace(lazy.block(), source=piece.source, place=place)
    for transform in transforms:
        block = transform(block)
    return block
