"""The options that drop documents, and the filter on rows."""

from collections.abc import Sequence
from dataclasses import dataclass

from tokenmill.corpus import reasons
from tokenmill.corpus.conditions import Condition
from tokenmill.corpus.stages import Filter
from tokenmill.errors import InputError
from tokenmill.options import group, option
from tokenmill.sources.block import Block


@group("dropping documents")
class Filters:
    where: tuple[str, ...] = option(
        default=(),
        help="keep only the rows that match, as in \"score >= 3\" or \"language in ['en', 'de']\"",
        metavar="CONDITION",
        example=["score >= 3"],
    )
    dedup: str | None = option(
        default=None,
        help="keep the first of each group of copies; none keeps even copies of held-out documents",
        choices=("exact", "near", "none"),
    )
    decontaminate: tuple[str, ...] = option(
        default=(),
        help="drop training documents that share 13 words in a row with any string in SRC",
        metavar="SRC",
    )

    sample: float | None = option(
        default=None,
        help="keep this share of the training documents; a smaller share is a subset of a larger",
        metavar="FRACTION",
        example=0.5,
    )

    def __post_init__(self) -> None:
        if self.sample is not None and not 0 < self.sample <= 1:
            raise InputError(f"--sample must be above 0 and at most 1, not {self.sample}")
        _ = self.conditions  # fails now, before any text is read

    @property
    def conditions(self) -> tuple[Condition, ...]:
        return tuple(map(Condition.parse, self.where))

    @property
    def columns(self) -> tuple[str, ...]:
        """Those that a reader must give beside the text."""
        return tuple(dict.fromkeys(condition.column for condition in self.conditions))


@dataclass(frozen=True)
class Where(Filter):
    condition: Condition

    @property
    def reason(self) -> str:
        return reasons.WHERE

    @property
    def columns(self) -> Sequence[str]:
        return [self.condition.column]

    def mask(self, block: Block) -> bytes:
        cells = block.columns.get(self.condition.column, [None] * len(block))
        return bytes(not passes for passes in self.condition.results(cells))
