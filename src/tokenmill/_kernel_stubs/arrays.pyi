from tokenmill._kernel_stubs.buffers import Buffer

def shifted(positions: Buffer, by: int, /) -> bytes:
    """Adds to each uint64."""
