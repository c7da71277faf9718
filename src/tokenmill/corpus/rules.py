"""A document's fate, and the chain of rules that decides it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

from tokenmill import _kernel
from tokenmill.corpus.corpus import Corpus
from tokenmill.corpus.listing import Listing
from tokenmill.sources.block import Block, Place, Ranges

if TYPE_CHECKING:
    from tokenmill.corpus.record import Holdout

TRAIN, VALID = "train", "valid"

Tail = tuple[int, int, int]  # the piece, the block, and the row or byte at which it starts


class Dropped(NamedTuple):
    reason: str


Fate = str | Dropped  # a split's name, or why a document is in none


class Rule(NamedTuple):
    fate: Fate  # of the documents that it matches
    matches: Callable[[Block, _kernel.Splitter], Ranges]  # picklable, for Dask's workers
    whole_up_to: int = 0  # it needs each document of up to so many bytes within one block
    opens_at: Place | None = (
        None  # what it takes of this block opens a document, wherever it starts
    )


@dataclass(frozen=True)
class Selection:
    """The first rule that matches a document decides its fate; each sees what the others left."""

    rules: tuple[Rule, ...] = ()
    split: str = TRAIN  # of the documents that no rule matches
    holdout: "Holdout | None" = None  # what the manifest says of the validation split's rule
    fractions: dict[str, float] = field(default_factory=dict)  # the share of each other split
    listing: Listing | None = None  # decides first; the rules then see what it gives `split`

    @property
    def splits(self) -> list[str]:
        return [self.split, *self.fractions]

    @property
    def tail(self) -> Tail | None:
        return self.holdout.tail if self.holdout else None

    @property
    def whole_up_to(self) -> int:
        listed = self.listing.whole_up_to if self.listing else 0
        return max([listed, *(rule.whole_up_to for rule in self.rules)])

    def then(self, *rules: Rule) -> "Selection":
        return replace(self, rules=self.rules + rules)

    def identities(self, corpus: Corpus) -> list[str]:
        """For each source, a value that stays the same while its documents' fates do.

        It holds neither the source's content nor its place in the corpus.
        """
        if self.listing:
            return [repr((self.splits, digest)) for digest in self.listing.digests]
        tails: list[object] = [None] * len(corpus.sources)
        if self.tail:
            piece, *start = self.tail
            number = corpus.pieces[piece].source_index
            earlier = sum(other.source_index == number for other in corpus.pieces[:piece])
            tails = [*["before"] * number, [earlier, *start], *["in"] * (len(tails) - number - 1)]
        return [repr((self.split, self.fractions, tail)) for tail in tails]

    def divide(self, block: Block, splitter: _kernel.Splitter) -> dict[str, Block]:
        """Each split's part of a block."""
        return dict(self._parts(block, splitter))

    def _parts(self, block: Block, splitter: _kernel.Splitter) -> Iterator[tuple[str, Block]]:
        if self.listing:
            block, *others = map(block.select, self.listing.ranges(block, len(self.splits)))
            yield from zip(self.fractions, others, strict=True)
        for rule in self.rules:
            matched = rule.matches(block, splitter)
            if not isinstance(rule.fate, Dropped):
                part = block.select(matched)
                yield (
                    rule.fate,
                    replace(part, continues=False) if block.place == rule.opens_at else part,
                )
            block = block.select(block.outside(matched))
        yield self.split, block
