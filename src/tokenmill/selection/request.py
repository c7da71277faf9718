"""What is asked of a corpus's documents, and the answer, as a build's step takes and keeps them."""

from collections.abc import Mapping
from dataclasses import field
from pathlib import Path

from tokenmill.errors import InputError
from tokenmill.frozen import frozen
from tokenmill.manifest import Holdout, Record
from tokenmill.runtime.resources import Runtime
from tokenmill.selection import holdout
from tokenmill.selection.conditions import Condition
from tokenmill.selection.contamination import find_benchmarks
from tokenmill.selection.filters import Filters
from tokenmill.selection.listing import Listing
from tokenmill.selection.rules import TRAIN, Selection
from tokenmill.text.corpus import Corpus


@frozen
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


class Listed(Record, frozen=True):
    """The fates of the documents in one split's sources."""

    file: str  # this and the next two: of the listing
    blocks: int
    digests: list[str]
    holdout: Holdout | None
    fractions: dict[str, float]

    def selection(self, split: str, path: Path) -> Selection:
        listing = Listing(path.absolute(), self.blocks, self.digests, holdout.LONGEST_HELD_OUT)
        return Selection((), split, self.holdout, self.fractions, listing)


class Indexed(Record, frozen=True):
    by_split: dict[str, Listed]
    read: int
    dropped: dict[str, int]  # by reason
    file: str  # names the dropped documents
