"""The options that drop documents, and the filter on rows."""

from collections.abc import Sequence

from tokenmill.corpus.conditions import Condition
from tokenmill.corpus.corpus import Corpus
from tokenmill.errors import InputError
from tokenmill.options import group, option
from tokenmill.runtime.progress import Reporter
from tokenmill.sources.block import Block
from tokenmill.sources.pieces import Piece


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
        return _columns(self.conditions)


class RowFilter:
    """Applies conditions to blocks, and learns on the way whether the rows suit them."""

    def __init__(self, conditions: Sequence[Condition]) -> None:
        self.conditions = conditions
        self.columns = _columns(conditions)
        self._sources: set[int] = set()  # that have rows with columns
        self._found: set[tuple[int, Condition]] = set()  # each source that has its column
        self._compared: set[Condition] = set()
        self._unlike: dict[Condition, str] = {}  # a value that is of another kind

    def passing(self, block: Block, piece: Piece) -> list[bool] | None:
        """For each row; None where there is nothing to test, as in plain text."""
        if not self.conditions or piece.source.format == "text" or not len(block):
            return None
        self._sources.add(piece.source_index)
        passes = [True] * len(block)
        for condition in self.conditions:
            if (cells := block.columns.get(condition.column)) is None:
                passes = [False] * len(block)
                continue
            self._found.add((piece.source_index, condition))
            results = condition.results(cells)
            if (unknown := results.count(None)) < len(results):
                self._compared.add(condition)
            if unknown > cells.count(None):
                for cell, result in zip(cells, results, strict=True):
                    if result is None and cell is not None and cell == cell:  # NaN is as null
                        self._unlike.setdefault(condition, repr(cell)[:40])
                        break
            passes = [bool(a and b) for a, b in zip(passes, results, strict=True)]
        return passes

    def learn_from(self, other: "RowFilter") -> None:
        self._sources |= other._sources
        self._found |= other._found
        self._compared |= other._compared
        self._unlike |= other._unlike

    def check(self, corpus: Corpus, reporter: Reporter) -> None:
        """Once all of a corpus has been seen."""
        for condition in self.conditions if self._sources else ():
            start, unlike = f"--where {condition.text!r}", self._unlike.get(condition)
            lacking = [n for n in sorted(self._sources) if (n, condition) not in self._found]
            if lacking:
                problem = f"no row of {_labels(corpus, lacking)} has a column {condition.column!r}"
                if len(lacking) == len(self._sources):
                    raise InputError(f"{start}: {problem}; check its name")
                reporter.notice(f"{start}: {problem}, so none of them is kept")
            if unlike and condition not in self._compared:
                raise InputError(
                    f"{start}: the column holds values such as {unlike}; compare it with one of "
                    "that kind"
                )
            if unlike:
                reporter.notice(f"{start}: rows with another kind of value, as {unlike}, fail it")
        plain = [n for n, source in enumerate(corpus.sources) if source.format == "text"]
        if plain and self.conditions:
            reporter.notice(f"--where passes all of {_labels(corpus, plain)}: text has no columns")


def _columns(conditions: Sequence[Condition]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(condition.column for condition in conditions))


def _labels(corpus: Corpus, sources: Sequence[int]) -> str:
    more = f" and {len(sources) - 1:,} more" if len(sources) > 1 else ""
    return corpus.sources[sources[0]].label + more
