"""The answer to a `Request`, as a build's step keeps it."""

from pathlib import Path

from tokenmill.corpus import holdout
from tokenmill.corpus.listing import Listing
from tokenmill.corpus.record import Holdout
from tokenmill.corpus.rules import Selection
from tokenmill.runtime.record import Record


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
