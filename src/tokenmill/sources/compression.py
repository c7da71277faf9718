"""Decompression in bounded chunks. Every byte of a file is accounted for, or it is refused."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, BinaryIO

from tokenmill.errors import InputError

CHUNK_BYTES = 1 << 18


def decompressed(file: BinaryIO, compression: str | None, label: str) -> Iterator[bytes]:
    """Chunks of at most CHUNK_BYTES, none of them empty."""
    chunks, errors = _open(file, compression)
    try:
        yield from chunks
    except errors as error:
        if getattr(error, "errno", None):  # the disk's fault, not the file's
            raise
        raise InputError(
            f"{label} is not a whole {compression} file ({error}); fetch or compress it again"
        ) from None


def _open(
    file: BinaryIO, compression: str | None
) -> tuple[Iterator[bytes], tuple[type[Exception], ...]]:
    """The chunks, and what they raise for a damaged file."""
    if compression == "gzip":
        from isal import igzip, isal_zlib

        unpacked = igzip.open(file, "rb")  # type: ignore[no-untyped-call]
        return _chunks(unpacked), (EOFError, igzip.BadGzipFile, isal_zlib.error)  # type: ignore[return-value]
    if compression == "xz":
        import lzma

        return _streams(file, lzma.LZMADecompressor), (EOFError, lzma.LZMAError)
    if compression == "bzip2":
        import bz2

        return _streams(file, bz2.BZ2Decompressor), (EOFError, OSError)
    if compression == "zstd":
        import pyzstd

        long_windows: dict[int, int] = {pyzstd.DParameter.windowLogMax: 31}
        unpacked = pyzstd.ZstdFile(file, level_or_option=long_windows)
        return _chunks(unpacked), (EOFError, pyzstd.ZstdError)
    return _chunks(file), ()


def _chunks(file: Any) -> Iterator[bytes]:
    return iter(partial(file.read, CHUNK_BYTES), b"")


def _streams(file: BinaryIO, new_decompressor: Callable[[], Any]) -> Iterator[bytes]:
    """Streams that follow one another, perhaps with zeros between them.

    `lzma.open` and `bz2.open` end, without a word, at the first thing that starts no stream.
    """
    data = file.read(CHUNK_BYTES)
    while True:
        decompressor = new_decompressor()
        while not decompressor.eof:
            is_starved = decompressor.needs_input and not (data := data or file.read(CHUNK_BYTES))
            if chunk := decompressor.decompress(data, CHUNK_BYTES):
                yield chunk
            elif is_starved and not decompressor.eof:
                raise EOFError("it ends within a stream")
            data = b""
        data = decompressor.unused_data
        while not (data := data.lstrip(b"\0")):
            if not (data := file.read(CHUNK_BYTES)):
                return
