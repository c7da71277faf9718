"""One machine's share of a corpus, read a block at a time on all its threads."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from tokenmill.runtime.progress import Advance
from tokenmill.runtime.resources import Runtime
from tokenmill.runtime.threads import ReadAhead, run_in_order
from tokenmill.sources import lacking
from tokenmill.sources.block import BLOCK_BYTES, Block, Place, UnknownByteError
from tokenmill.sources.counts import ReadCounts
from tokenmill.sources.cutting import Boundaries, Cutter
from tokenmill.sources.formats import format_of, is_serial
from tokenmill.sources.pieces import LazyBlock, Piece
from tokenmill.sources.survey import Survey, remarks

if TYPE_CHECKING:
    from tokenmill.corpus.unpacked import UnpackedBlocks

Result = TypeVar("Result")

_AHEAD_BYTES = 24 << 20  # Parquet decompresses a page at a time, and a page may be many blocks
_HUGE_BLOCK = 12 * BLOCK_BYTES  # larger ones take turns, to keep to the memory cap


class _Due(NamedTuple):
    piece: Piece
    place: Place
    lazy: LazyBlock


class _Read(NamedTuple):
    """What is kept of a block until its turn comes."""

    piece: Piece
    place: Place
    reached: int
    counts: ReadCounts
    survey: Survey
    notices: dict[str, str]


@dataclass
class Reader:
    pieces: Sequence[Piece]
    runtime: Runtime
    advance: Advance = lambda done: None
    counts: ReadCounts = field(default_factory=ReadCounts)  # of the blocks that have been finished
    at_end: Callable[[ReadCounts, Survey], None] = lambda counts, survey: None
    survey: Survey = field(default_factory=Survey)
    unpacked: "UnpackedBlocks | None" = None
    _said: set[str] = field(default_factory=set)

    def blocks(
        self, boundaries: Boundaries, whole_up_to: int = 0, columns: Sequence[str] = ()
    ) -> Iterator[Block]:
        """Each block in turn, in this thread. No document of up to `whole_up_to` bytes is cut."""
        cutter = Cutter.within(self.runtime.budget, boundaries, whole_up_to)
        for due in self._find_blocks(cutter, columns):
            block, read = self._load(due, boundaries)
            self._note(read)
            yield block
        self.at_end(self.counts, self.survey)

    def run(
        self,
        boundaries: Boundaries,
        whole_up_to: int,
        work: Callable[[Block], Result],
        finish: Callable[[Piece, Place, Result], Any] = lambda *done: None,
        columns: Sequence[str] = (),
    ) -> None:
        """Calls `work` on every block, on all threads, and `finish` on its results in order."""
        # Once glibc has freed one large allocation, it keeps and reuses smaller ones. Without
        # this, each block's buffers are faulted in afresh, at up to a quarter of the time.
        bytes(16 * BLOCK_BYTES)
        cutter = Cutter.within(self.runtime.budget, boundaries, whole_up_to)
        one_at_a_time = threading.Lock()
        last: tuple[Piece, int] | None = None

        def work_on(due: _Due) -> tuple[_Read, Result]:
            block, read = self._load(due, boundaries)
            try:
                with (
                    one_at_a_time if len(block.text) > _HUGE_BLOCK else nullcontext(),
                    block.decoding(),
                ):
                    return read, work(block)
            except UnknownByteError as error:
                where = lacking.first_place(error.byte, due.piece.source, cutter)
                raise UnknownByteError(error.byte, where) from None

        def finish_one(done: tuple[_Read, Result]) -> None:
            nonlocal last
            read, result = done
            finish(read.piece, read.place, result)
            self._note(read)
            reached = min(read.reached, read.piece.size)
            self.advance(reached - (last[1] if last and last[0] is read.piece else 0))
            last = read.piece, reached

        workers, found = self.runtime.workers, self._find_blocks(cutter, columns)
        room = min(_AHEAD_BYTES, self.runtime.budget // 16)
        try:
            with (
                closing(ReadAhead(found, lambda due: max(due.lazy.size, BLOCK_BYTES), room))
                if workers > 1 and any(is_serial(piece.source) for piece in self.pieces)
                else nullcontext(found)
            ) as items:
                run_in_order(items, work_on, finish_one, workers)
        finally:  # a changed file also explains any error that it caused
            for piece in self.pieces:
                piece.source.blob.check_unchanged()
        self.at_end(self.counts, self.survey)

    def _find_blocks(self, cutter: Cutter, columns: Sequence[str]) -> Iterator[_Due]:
        for piece in self.pieces:
            unpack = partial(format_of(piece.source).blocks, piece, cutter, columns)
            unpacked = None if columns else self.unpacked
            blocks = unpacked.blocks(piece, cutter, unpack) if unpacked else unpack()
            for index, lazy in islice(enumerate(blocks), piece.skip, None):
                yield _Due(piece, Place(piece.index, index), lazy)

    def _load(self, due: _Due, boundaries: Boundaries) -> tuple[Block, _Read]:
        piece, place, lazy = due
        source = piece.source
        block = replace(lazy.block(), place=place)
        if source.spooled and not (piece.start or place.block):
            block = replace(block, replacements=source.spooled.replacements)
        if boundaries.lacking and source.reading.errors == "replace":
            block = lacking.without_lacking(block, boundaries)
        survey = Survey()
        if piece.source_index not in self.survey.separated:
            survey.note(piece, block, boundaries)
        notices = remarks(block, source, boundaries, self._said)
        return block, _Read(piece, place, lazy.reached, ReadCounts.of(block), survey, notices)

    def _note(self, read: _Read) -> None:
        self.counts += read.counts
        self.survey.add(read.survey)
        for subject, notice in read.notices.items():
            if subject not in self._said:
                self._said.add(subject)
                self.runtime.reporter.notice(notice)
