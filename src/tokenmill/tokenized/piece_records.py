"""The record of an encoded piece of text, by which a later run or another worker reuses its tokens.

The same record serves to resume after a kill, to append to a corpus, and to join a cluster's work.
Nothing is synced to the disk: whatever is reused is first checked by its hash.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
import xxhash

from tokenmill.runtime.record import Record
from tokenmill.sources.pieces import Piece
from tokenmill.tokenized.record import Stretch
from tokenmill.tokenized.writer import ArrayWriter, Extent

Writers = Mapping[str, ArrayWriter]  # by split


class SplitRecord(Record, frozen=True):
    """What one split got of a piece."""

    start: Extent
    sizes: list[Extent]  # of its chunks
    hash: str  # of the chunks' digests
    text_bytes: int
    # Compressed: the number of its documents that began in each row. The first count is for the row
    # that an earlier record began, since a held-out tail may start inside it.
    rows: bytes
    stretch: Stretch | None  # None where it got nothing, or no manifest is made

    def chunks(self) -> Iterator[tuple[Extent, Extent]]:
        """Each one's position and size."""
        start = self.start
        for size in self.sizes:
            yield start, size
            start = Extent(start.tokens + size.tokens, start.ends + size.ends)

    def is_held_by(self, writer: ArrayWriter) -> bool:
        digests = b"".join(writer.read(*chunk).digest() for chunk in self.chunks())
        return xxhash.xxh3_128_hexdigest(digests) == self.hash


class PieceRecord(Record, frozen=True):
    """A compressed file is one piece however large it is, so it may have several records."""

    key: str  # a hash of all that the piece's tokens depend on
    piece: int  # its index in the corpus
    first_block: int
    next_block: int | None  # None at the piece's end
    counts: dict[str, int]  # of its ReadLog
    by_split: dict[str, SplitRecord]
    is_alone: bool  # like its piece
    files: list[tuple[int, int]]  # in a bundle: each file's index there, and its first row here

    def serves(self, piece: Piece) -> bool:
        """For a piece with the same key. Only how a file ends depends on whether it is alone."""
        return self.is_alone == piece.is_alone or "open_ends" not in self.counts

    def is_held_by(self, writers: Writers) -> bool:
        return self.by_split.keys() == writers.keys() and all(
            written.is_held_by(writers[split]) for split, written in self.by_split.items()
        )


def by_key(records: Sequence[PieceRecord]) -> dict[str, list[PieceRecord]]:
    """Each piece's records. Of a source that was named twice, the last will do."""
    found: dict[str, list[PieceRecord]] = {}
    for record in records:
        found[record.key] = [*found.get(record.key, ()), record] if record.first_block else [record]
    return found


def append_to_journal(path: Path, records: Sequence[PieceRecord]) -> None:
    with path.open("ab") as file:
        for line in map(msgspec.json.encode, records):
            file.write(b"%s %s\n" % (xxhash.xxh3_64_hexdigest(line).encode(), line))


def read_journal(path: Path) -> Iterator[PieceRecord]:
    """Up to the first line that is torn."""
    with suppress(FileNotFoundError, msgspec.DecodeError), path.open("rb") as file:
        for raw in file:
            digest, _, line = raw[:-1].partition(b" ")
            if digest != xxhash.xxh3_64_hexdigest(line).encode():
                return
            yield msgspec.json.decode(line, type=PieceRecord)
