"""What is asked of a corpus's documents, as a build's step takes it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from tokenmill.corpus.conditions import Condition
from tokenmill.corpus.contamination import find_benchmarks
from tokenmill.corpus.corpus import Corpus
from tokenmill.corpus.filters import Filters
from tokenmill.corpus.rules import TRAIN
from tokenmill.errors import InputError
from tokenmill.runtime.resources import Runtime


@dataclass(frozen=True)
class Request:
    corpora: dict[str, Corpus]  # by each split that has sources of its own
    fractions: dict[str, float] = field(default_factory=dict)  # of those held out of `train`
    conditions: tuple[Condition, ...] = ()
    dedup: str | None = None
    benchmarks: Corpus | None = None
    takes_tail: bool = True  # whether the tail is held out where hashes leave a split empty

    @classmethod
    def of(
        cls,
        corpora: Mapping[str, Corpus],
        fractions: Mapping[str, float],
        filters: Filters,
        folder: Path,
        runtime: Runtime,
        *,
        takes_tail: bool = True,
        needs_rows: bool = True,
    ) -> "Request":
        """Finds the benchmarks, whose relative paths start at `folder`, but reads nothing.

        Without `needs_rows`, the conditions were meant for other sources, so these may be plain.
        """
        sources = [source for corpus in corpora.values() for source in corpus.sources]
        is_plain = all(source.format == "text" for source in sources)
        if filters.where and is_plain and needs_rows:
            raise InputError(
                f"--where tests the columns of rows, but {sources[0].label} is read as plain text; "
                "if it has rows, name their format with --input-format"
            )
        specs = filters.decontaminate
        benchmarks = find_benchmarks(specs, folder, runtime) if specs else None
        shares = dict(fractions) if TRAIN in corpora else {}
        return cls(dict(corpora), shares, filters.conditions, filters.dedup, benchmarks, takes_tail)

    @property
    def drops(self) -> bool:
        return bool(self.conditions or self.dedup or self.benchmarks)
