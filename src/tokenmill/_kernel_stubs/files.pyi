from collections.abc import Iterable, Sequence

from tokenmill._kernel_stubs.buffers import Buffer

def read_at(path: bytes, offset: int, size: int, /) -> bytes:
    """Gives fewer bytes only at the file's end."""

def read_ranges(paths: Sequence[bytes], offsets: Buffer, sizes: Buffer, /) -> bytes:
    """One whole range of each file, back to back. Offsets and sizes have 64 bits."""

def write_at(path: bytes, offset: int, data: Buffer, is_mapped: bool, /) -> None:
    """Makes the file if need be. A mapped write is slower, but waits for no other writer."""

def release_memory() -> None:
    """Gives the system what the C library has kept of freed memory."""

def concatenate(parts: Iterable[Buffer], /) -> bytes: ...
