"""One machine's share of a corpus, read a block at a time on all its threads."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, TypeVar

from tokenmill import limits
from tokenmill.runtime.progress import Advance
from tokenmill.runtime.resources import Runtime
from tokenmill.runtime.threads import ReadAhead, run_in_order
from tokenmill.text.block import BLOCK_BYTES, Block, Place
from tokenmill.text.cutting import Boundaries, Cutter
from tokenmill.text.formats import format_of, is_serial
from tokenmill.text.pieces import LazyBlock, Piece

Result = TypeVar("Result")

_AHEAD_BYTES = 24 << 20  # Parquet decompresses a page at a time, and a page may be many blocks
_HUGE_BLOCK = 12 * BLOCK_BYTES  # larger ones take turns, to keep to the memory cap
_WORKING_BYTES_PER_BYTE = 20  # of a pre-token that is being merged


@dataclass(frozen=True)
class Reader:
    pieces: Sequence[Piece]
    runtime: Runtime
    advance: Advance = lambda done: None

    def blocks(self, boundaries: Boundaries, whole_up_to: int = 0) -> Iterator[Block]:
        """Each block in turn, in this thread. No document of up to `whole_up_to` bytes is cut."""
        for _, place, lazy in self._find_blocks(boundaries, whole_up_to):
            yield replace(lazy.load(), place=place)

    def run(
        self,
        boundaries: Boundaries,
        whole_up_to: int,
        work: Callable[[Block], Result],
        finish: Callable[[Piece, Place, Result], Any] = lambda *done: None,
    ) -> None:
        """Calls `work` on every block, on all threads, and `finish` on its results in order."""
        # Once glibc has freed one large allocation, it keeps and reuses smaller ones. Without
        # this, each block's buffers are faulted in afresh, at up to a quarter of the time.
        bytes(16 * BLOCK_BYTES)
        one_at_a_time = threading.Lock()
        last: tuple[Piece, int] | None = None
        said_crlf = False

        def work_on(item: tuple[Piece, Place, LazyBlock]) -> tuple[Piece, Place, int, bool, Result]:
            piece, place, lazy = item
            block = replace(lazy.load(), place=place)
            has_crlf = not said_crlf and b"\r" in block.text and b"\r\n" in block.text
            with (
                one_at_a_time if len(block.text) > _HUGE_BLOCK else nullcontext(),
                block.decoding(),
            ):
                return piece, place, lazy.reached, has_crlf, work(block)

        def finish_one(done: tuple[Piece, Place, int, bool, Result]) -> None:
            nonlocal last, said_crlf
            piece, place, reached, has_crlf, result = done
            if has_crlf and not said_crlf and piece.source.reading.newlines == "keep":
                said_crlf = True
                self.runtime.reporter.notice(
                    f"{piece.source.label} has CRLF line ends, which are kept; --newlines lf folds "
                    "them"
                )
            finish(piece, place, result)
            reached = min(reached, piece.size)
            self.advance(reached - (last[1] if last and last[0] is piece else 0))
            last = piece, reached

        workers, found = self.runtime.workers, self._find_blocks(boundaries, whole_up_to)
        room = min(_AHEAD_BYTES, self.runtime.budget // 16)
        try:
            with (
                closing(ReadAhead(found, lambda item: max(item[2].size, BLOCK_BYTES), room))
                if workers > 1 and any(is_serial(piece.source) for piece in self.pieces)
                else nullcontext(found)
            ) as items:
                run_in_order(items, work_on, finish_one, workers)
        finally:  # a changed file also explains any error that it caused
            for piece in self.pieces:
                piece.source.check_unchanged()

    def _find_blocks(
        self, boundaries: Boundaries, whole_up_to: int
    ) -> Iterator[tuple[Piece, Place, LazyBlock]]:
        longest = min(limits.PRE_TOKEN_BYTES, self.runtime.budget // _WORKING_BYTES_PER_BYTE)
        cutter = Cutter(boundaries, longest, whole_up_to)
        for piece in self.pieces:
            blocks = format_of(piece.source).blocks(piece, cutter)
            for index, lazy in islice(enumerate(blocks), piece.skip, None):
                yield piece, Place(piece.index, index), lazy
