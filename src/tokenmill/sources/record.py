"""A source, as a manifest describes it."""

from tokenmill.runtime.record import Record


class SourceRecord(Record, frozen=True):
    name: str  # an address, or a path that starts at the file or folder that was named
    bytes: int
    xxh128: str  # of the file as stored
    rows: bool  # whether special tokens stay text in it, as in rows
    revision: str | None  # the Hub's commit, or a server's ETag
    verbatim: bool  # whether the array decodes to these very bytes
    files: int = 1  # many small ones are listed as one source
