from tokenmill._kernel_stubs.buffers import Buffer
from tokenmill._kernel_stubs.fates import _Documents

SIGNATURE_BANDS: int  # of eight bytes each
SAMPLE_BYTES: int
SHORTEST_ITEM: int  # in words
TRAINING_RANK: int  # added to a training document's number, so that held-out ones rank first

class Fingerprinter:
    def __init__(self, hashes: bytes, bands: bytes = b"", samples: bytes = b"", /) -> None:
        """The paths of the files for 16-byte hashes, and for the two parts of signatures."""
    def add(self, text: Buffer, /) -> None:
        """More of the current document."""
    def end_document(self, row: int, /) -> None: ...
    def add_documents(
        self, documents: _Documents, described: Buffer, first: int, row: int, /
    ) -> None:
        """Whole ones from `first` on, as `describe_documents` gave them, to the rows from `row`."""

def find_items(
    documents: _Documents, fates: bytes, passages: Buffer, filter: Buffer, /
) -> tuple[bytes, list[int]]:
    """A mask of the documents without a fate that hold an item, and the item in each."""

class PassageCollector:
    def __init__(self, most_words: int, /) -> None:
        """Once its length is over `most_words`, it only counts."""
    def __len__(self) -> int: ...
    def add(self, text: Buffer, item: int, is_line: bool, /) -> bool:
        """Whether the string can be found on its own. Passages run on from line to line."""
    def finish(self) -> tuple[bytes, bytes]:
        """The passages and the filter, for `find_items`."""

def distribute_bands(
    fingerprints: Buffer,
    fingerprint_bytes: int,
    roles: Buffer,
    first_document: int,
    first_band: int,
    bands: int,
    parts: int,
    /,
) -> tuple[memoryview, list[int]]:
    """The bands, and the bounds of each part's held-out and training ones.

    A document's role is a byte: 0 leaves it out, 1 is held out, and 2 is for training.
    """

class BandMatcher:
    def __init__(self, file: int, fingerprint_bytes: int, expected_bands: int, /) -> None:
        """`file` is the descriptor of all documents' fingerprints."""
    def add(self, bands: Buffer, /) -> bytes:
        """Each training document that matches, and the rank of what it matches (uint64)."""
