"""The options that drop documents."""

from tokenmill import limits
from tokenmill.corpus.conditions import Condition
from tokenmill.errors import InputError
from tokenmill.options import group, option


@group("dropping documents")
class Filters:
    where: tuple[str, ...] = option(
        default=(),
        help="keep the documents that match, as in \"language in ['en', 'de'] and "
        'text.words >= 50"',
        metavar="CONDITION",
        example=["score >= 3"],
    )
    dedup: str | None = option(
        default=None,
        help="drop duplicates from training (default: only exact copies of held-out documents)",
        choices=("exact", "near", "none"),
    )
    decontaminate: tuple[str, ...] = option(
        default=(),
        help="drop training documents that share 13 words in a row with this benchmark",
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
        if len(self.conditions) > limits.CONDITIONS:  # parsing them fails now, before any reading
            raise InputError(
                f"--where is given more than the limit of {limits.CONDITIONS} times; join some "
                "of the conditions with `and`"
            )

    @property
    def conditions(self) -> tuple[Condition, ...]:
        return tuple(map(Condition.parse, dict.fromkeys(self.where)))

    @property
    def columns(self) -> tuple[str, ...]:
        """Those that a reader must give beside the text."""
        tested = (each.column for condition in self.conditions for each in condition.comparisons)
        return tuple(dict.fromkeys(column.name for column in tested if not column.is_measure))
