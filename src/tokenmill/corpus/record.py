"""The choice of a corpus's documents, as a manifest describes it."""

from tokenmill.runtime.record import Record


class Holdout(Record, frozen=True):
    """How the validation split was taken from the training sources."""

    fraction: float
    # The piece, block, and row or byte at which the tail starts; None for documents by hash.
    tail: tuple[int, int, int] | None


class Account(Record, frozen=True):
    """What became of the documents in a corpus's sources."""

    read: int
    dropped: dict[str, int]  # by reason
    file: str  # the Parquet file that names each dropped document
