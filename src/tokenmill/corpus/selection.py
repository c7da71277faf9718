"""Which split each document of a corpus goes to, in the form that later passes follow."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import xxhash

from tokenmill.corpus.corpus import Corpus
from tokenmill.corpus.holdout import Tail, holdouts
from tokenmill.corpus.reader import BlockResult, Reader
from tokenmill.corpus.record import Holdout
from tokenmill.corpus.sample import training_sample
from tokenmill.corpus.splits import TRAIN, VALID
from tokenmill.corpus.stages import Filter
from tokenmill.errors import TokenmillError
from tokenmill.runtime.spill import read_group
from tokenmill.sources.block import BAD_ROW, Block
from tokenmill.sources.cutter import Boundaries
from tokenmill.sources.pieces import Piece

Result = TypeVar("Result")
NumberedFilters = Sequence[tuple[Filter, int]]  # each with the fate that it gives


def with_fates(block: Block, filters: NumberedFilters) -> Block:
    """The first filter that chooses a document decides its fate."""
    for stage, fate in filters:
        block = block.with_fate(stage.mask(block), fate)
    return block


@dataclass(frozen=True)
class FateFile:
    """A spill file of fates, with a group for each block."""

    path: str  # absolute, for Dask's workers
    first_blocks: list[int]  # each piece's, and then the number of all blocks

    def fates(self, piece: int, block: int) -> bytes:
        group = self.first_blocks[piece] + block
        return read_group(Path(self.path), group) if group < self.first_blocks[piece + 1] else b""

    def digest(self, piece: int) -> str | None:
        """None if a piece loses no document but those that could not be read."""
        digest, drops = xxhash.xxh3_128(), False
        for block in range(self.first_blocks[piece + 1] - self.first_blocks[piece]):
            digest.update(fates := self.fates(piece, block))
            drops = drops or bool(fates.translate(None, bytes(range(BAD_ROW + 1))))
        return digest.hexdigest() if drops else None


@dataclass(frozen=True)
class Selection:
    """Holdouts are applied as the text is read. Where documents are dropped, a listing decides."""

    split: str = TRAIN  # whose sources these are
    fractions: dict[str, float] = field(default_factory=dict)  # the share of each other split
    tail: Tail | None = None
    listing: FateFile | None = None
    training_sample: float | None = None  # the share of `split` that it takes
    # In place of a listing, where nobody needs to know which rows go: it spares a pass.
    row_filter: Filter | None = None

    @property
    def splits(self) -> list[str]:
        """A split's number here is the fate of its documents."""
        return [self.split, *self.fractions]

    @property
    def holdout(self) -> Holdout | None:
        if VALID not in self.fractions:
            return None
        return Holdout(self.fractions[VALID], self.tail.start if self.tail else None)

    @property
    def keeps_documents(self) -> bool:
        """Whether it needs documents whole. A pass that decides nothing may cut them anywhere."""
        return bool(self.fractions or self.listing or self.training_sample)

    @property
    def columns(self) -> Sequence[str]:
        return self.row_filter.columns if self.row_filter else ()

    @cached_property
    def holdouts(self) -> NumberedFilters:
        return [(each, fate) for fate, each in enumerate(holdouts(self.fractions, self.tail), 1)]

    def identity(self, piece: Piece) -> object:
        """Stays the same while the fates of a piece's documents do, wherever the piece moves."""
        tail: object = None
        if self.tail and piece.index == self.tail.place.piece:
            tail = self.tail.start.offset, self.tail.ends_head
        elif self.tail:
            tail = piece.index > self.tail.place.piece
        if self.row_filter:
            return self.split, self.row_filter.reasons
        return self.split, self.fractions, tail, self.listing and self.listing.digest(piece.index)

    def map(
        self, work: Callable[[dict[str, Block]], Result], reader: Reader, boundaries: Boundaries
    ) -> Iterator[BlockResult[Result]]:
        """Calls `work` on each block's documents, by split."""
        return reader.map(
            lambda block: work(self.divide(block)),
            boundaries,
            keeps_documents=self.keeps_documents,
            columns=self.columns,
            transform=self.filtered,
        )

    def filtered(self, block: Block) -> Block:
        """With the fates that the row filter gives, which its log counts by their reasons."""
        if not self.row_filter:
            return block
        mask, first = self.row_filter.mask(block), BAD_ROW + 1
        block = block.with_fate(mask, first)
        reasons = enumerate(self.row_filter.reasons, first)
        return block.logged(**{reason: block.fates.count(fate) for fate, reason in reasons})

    def divide(self, block: Block) -> dict[str, Block]:
        block = self._with_fates(block)
        parts = dict(zip(self.splits, self.tail.divide(block), strict=False)) if self.tail else {}
        for fate, split in enumerate(self.splits):
            if split not in parts:
                parts[split] = block.take(fate)
        if self.training_sample is not None:
            parts[self.split] = training_sample(parts[self.split], self.training_sample)
        return parts

    def _with_fates(self, block: Block) -> Block:
        if self.listing is None:
            return with_fates(block, self.holdouts)
        if len(fates := self.listing.fates(*block.place)) != len(block):
            raise TokenmillError(
                "the text is not cut as it was when its documents were chosen; rerun once the "
                "sources are at rest"
            )
        return replace(block, fates=fates)


@dataclass(frozen=True)
class SplitText:
    """The sources of one split of one corpus, with the stages that their documents pass."""

    name: str  # the corpus's
    corpus: Corpus
    selection: Selection  # as it holds splits out, before anything is dropped
    first_filters: Sequence[Filter]  # before the holdouts
    last_filters: Sequence[Filter]  # after them
    matching: str | None  # what it loses: "exact" or "near" duplicates, or those of "held-out" text
    is_compared: bool  # whether other documents are compared with its own
    needed: list[str]  # the splits that may not end up empty
