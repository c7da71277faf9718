from tokenmill._kernel_stubs.buffers import Buffer

def shifted(positions: Buffer, by: int, /) -> bytes:
    """Adds to each uint64."""

def gather(ids: Buffer, id_bytes: int, starts: Buffer, lengths: Buffer, /) -> memoryview:
    """The bytes of those ranges of ids, back to back. Starts and lengths have 64 bits."""

def sum_segments(ids: Buffer, id_bytes: int, ends: Buffer, position: int, /) -> bytes:
    """A uint64 for each segment; those of a document's segments add up to the document's."""
