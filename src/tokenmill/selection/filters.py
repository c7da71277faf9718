"""The options that drop documents."""

from tokenmill.options import group, option
from tokenmill.selection.conditions import Condition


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
        help="keep the first of each group of copies, and none of a held-out document",
        choices=("exact", "near"),
    )
    decontaminate: tuple[str, ...] = option(
        default=(),
        help="drop training documents that share 13 words in a row with any string in SRC",
        metavar="SRC",
    )

    def __post_init__(self) -> None:
        _ = self.conditions  # fails now, before any text is read

    @property
    def conditions(self) -> tuple[Condition, ...]:
        return tuple(map(Condition.parse, self.where))

    @property
    def columns(self) -> tuple[str, ...]:
        """Those that a reader must give beside the text."""
        return tuple(dict.fromkeys(condition.column for condition in self.conditions))
