from tokenmill._kernel_stubs.buffers import Buffer

def shifted(positions: Buffer, by: int, /) -> bytes:
    """Adds to each uint64."""

def gather(ids: Buffer, id_bytes: int, starts: Buffer, lengths: Buffer, /) -> memoryview:
    """The bytes of those ranges of ids, back to back. Starts and lengths have 64 bits."""

def sum_segments(ids: Buffer, id_bytes: int, ends: Buffer, position: int, /) -> bytes:
    """A uint64 for each segment; those of a document's segments add up to the document's."""

class Packer:
    """Best-fit decreasing. `counts` has a uint64 for each length, from 0 to that of a row."""

    def __init__(self, counts: Buffer, /) -> None: ...
    @property
    def rows(self) -> int: ...
    @property
    def segments(self) -> int: ...
    def place(self, starts: Buffer, lengths: Buffer, first: int, window: bytearray, /) -> None:
        """Writes (row, start, length), as uint64, for those whose place is in the window."""
    def rewind(self) -> None:
        """Lets the same segments stream past again, for another window."""
