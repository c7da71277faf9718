"""The choice of a corpus's documents, as a manifest describes it."""

from tokenmill.runtime.record import Record


class TailStart(Record, frozen=True):
    """Formats 1 and 2 do not say where a tail starts."""

    source: int | None = None  # an index into the array's `sources`
    offset: int | None = None  # the bytes of that source's text before it


class Holdout(Record, frozen=True):
    """How the validation split was taken from the training sources."""

    fraction: float
    tail: TailStart | None  # None for documents that were chosen by their hash


class Account(Record, frozen=True):
    """What became of the documents in a corpus's sources."""

    read: int
    dropped: dict[str, int]  # by reason
    file: str  # the Parquet file that names each dropped document
