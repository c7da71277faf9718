from tokenmill._kernel_stubs.buffers import Buffer

SIGNATURE_BYTES: int
NO_ITEM: int
SHORTEST_ITEM: int  # in words
TRAINING_RANK: int  # added to a training document's number, so that held-out ones rank first

class Fingerprinter:
    def __init__(self, signs: bool, passages: Buffer | None, filter: Buffer | None, /) -> None:
        """It makes MinHash signatures if it `signs`, and looks for items if it has passages."""
    def add(self, text: Buffer, /) -> None:
        """More of the current document."""
    def end_document(self) -> None: ...
    def add_documents(self, text: Buffer, spans: Buffer, /) -> None:
        """Whole ones, each by its start and stop (uint64)."""
    def take(self) -> tuple[bytes, bytes, bytes]:
        """Of the documents since the last call: 16-byte hashes, signatures, and items (uint32)."""

class PassageCollector:
    def __len__(self) -> int: ...
    def add(self, text: Buffer, item: int, follows: bool, /) -> bool:
        """Whether the string is long enough. If it `follows`, passages run on from the last."""
    def finish(self) -> tuple[bytes, bytes]:
        """The passages and the filter, for a Fingerprinter."""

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
    def __init__(
        self, file: int, fingerprint_bytes: int, least_equal: int, expected_bands: int, /
    ) -> None:
        """`file` is the descriptor of all documents' fingerprints."""
    def add(self, bands: Buffer, /) -> bytes:
        """Each training document that matches, and the rank of what it matches (uint64)."""
