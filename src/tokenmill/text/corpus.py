"""Sources read as one text, a block at a time, on all threads."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from tokenmill import _kernel, limits
from tokenmill.errors import EmptyError
from tokenmill.parallel import ReadAhead, run_in_order
from tokenmill.runtime import Advance, Runtime
from tokenmill.text.block import BLOCK_BYTES, Block
from tokenmill.text.cutting import Cutter
from tokenmill.text.pieces import Chunk, Piece, text_chunks
from tokenmill.text.source import Source

Result = TypeVar("Result")

LONGEST_HELD_OUT = 4 << 20  # a document must lie in one block to be judged by its hash
_HOLDOUT_SALT, _SAMPLE_SALT = 1, 2
_AHEAD_BYTES = 24 << 20  # Parquet unpacks a page at a time, and a page may be many blocks
_WORKING_BYTES_PER_BYTE = 20  # of a pre-token that is being merged


@dataclass(frozen=True)
class Holdout:
    fraction: float
    # (piece, chunk, row or byte) at which the held-out tail starts; None draws documents by hash.
    tail: tuple[int, int, int] | None = None


@dataclass(frozen=True)
class Corpus:
    sources: list[Source]
    holdout: Holdout | None = None

    @property
    def size(self) -> int:
        return sum(source.size for source in self.sources)

    def empty(self) -> EmptyError:
        return EmptyError(f"{self.sources[0].label} holds no text; name a source that does")


class Place(NamedTuple):
    piece: Piece
    chunk: int


class Reader:
    """Reads pieces for one tokenizer: its split and special tokens decide where blocks end."""

    def __init__(
        self,
        splitter: _kernel.Splitter,
        end_of_text: str | None,
        holdout: Holdout | None,
        runtime: Runtime,
    ) -> None:
        self.splitter = splitter
        self.end_of_text = end_of_text.encode() if end_of_text else None
        self.holdout = holdout
        self.runtime = runtime
        longest = min(limits.PRE_TOKEN_BYTES, runtime.budget // _WORKING_BYTES_PER_BYTE)
        self.cutter = Cutter(splitter, longest, LONGEST_HELD_OUT if holdout else 0)

    def chunks(self, pieces: Sequence[Piece]) -> Iterator[tuple[Place, Chunk]]:
        for piece in pieces:
            for index, chunk in islice(enumerate(self._chunks_of(piece)), piece.skip, None):
                yield Place(piece, index), chunk

    def _chunks_of(self, piece: Piece) -> Iterator[Chunk]:
        match piece.source.format:
            case "jsonl":
                from tokenmill.text import jsonl

                return jsonl.chunks(piece, self.cutter)
            case "csv":
                from tokenmill.text import delimited

                return delimited.chunks(piece)
            case "parquet":
                from tokenmill.text import parquet

                return parquet.chunks(piece)
        return text_chunks(piece, self.cutter, self.end_of_text)

    def divide(self, place: Place, block: Block) -> tuple[Block, ...]:
        """The block or, with a holdout, its training part and its held-out part."""
        if self.holdout is None:
            return (block,)
        if self.holdout.tail is None:
            return block.divide(self._draw(block, _HOLDOUT_SALT, self.holdout.fraction, whole=True))
        here, there = (place.piece.index, place.chunk), self.holdout.tail[:2]
        start = self.holdout.tail[2] if here == there else 0 if here > there else len(block)
        return block.divide([(start, len(block))])

    def sample(self, block: Block, fraction: float | None) -> Block:
        """A seeded sample of the documents. One longer than a block is sampled block by block."""
        if fraction is None:
            return block
        return block.select(self._draw(block, _SAMPLE_SALT, fraction, whole=False))

    def _draw(
        self, block: Block, salt: int, fraction: float, *, whole: bool
    ) -> list[tuple[int, int]]:
        threshold = min(int(fraction * 2**64), 2**64 - 1)
        longest = LONGEST_HELD_OUT if whole and block.row_ends is None else len(block.text)
        parts = (block.text, block.row_ends, None)
        return self.splitter.draw(parts, salt, threshold, longest, whole and block.continues)

    def run(
        self,
        pieces: Sequence[Piece],
        work: Callable[[tuple[Block, ...]], Result],
        finish: Callable[[Place, Result], Any],
        advance: Advance,
    ) -> None:
        """Calls `work` on every divided block, on all threads, and `finish` in order."""
        # Once glibc has freed one large allocation, it keeps and reuses smaller ones. Without
        # this, each block's buffers are faulted in afresh, at up to a quarter of the time.
        bytes(16 * BLOCK_BYTES)
        one_at_a_time = threading.Lock()
        last: tuple[Piece, int] | None = None
        said_crlf = False

        def work_on(item: tuple[Place, Chunk]) -> tuple[Place, int, bool, Result]:
            place, chunk = item
            block = chunk.load()
            is_huge = len(block.text) > 8 * BLOCK_BYTES + LONGEST_HELD_OUT
            has_crlf = not said_crlf and b"\r" in block.text and b"\r\n" in block.text
            with one_at_a_time if is_huge else nullcontext(), block.decoding():
                return place, chunk.reached, has_crlf, work(self.divide(place, block))

        def finish_one(done: tuple[Place, int, bool, Result]) -> None:
            nonlocal last, said_crlf
            place, reached, has_crlf, result = done
            source = place.piece.source
            if has_crlf and not said_crlf and source.reading.newlines == "keep":
                said_crlf = True
                self.runtime.reporter.notice(
                    f"{source.label} has CRLF line ends, which are kept; --newlines lf folds them"
                )
            finish(place, result)
            reached = min(reached, place.piece.size)
            advance(reached - (last[1] if last and last[0] is place.piece else 0))
            last = place.piece, reached

        workers, chunks = self.runtime.workers, self.chunks(pieces)
        room = min(_AHEAD_BYTES, self.runtime.budget // 16)
        try:
            with (
                closing(ReadAhead(chunks, lambda item: max(item[1].size, BLOCK_BYTES), room))
                if workers > 1 and any(piece.is_stream for piece in pieces)
                else nullcontext(chunks)
            ) as items:
                run_in_order(items, work_on, finish_one, workers)
        finally:  # a changed file also explains any error that it caused
            for piece in pieces:
                piece.source.check_unchanged()
