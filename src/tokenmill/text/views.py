"""A source's UTF-8 bytes by position: straight from the file, or decompressed on demand."""

import codecs
import os
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, BinaryIO, Protocol

from tokenmill.errors import InputError
from tokenmill.text.block import BLOCK_BYTES, undecodable
from tokenmill.text.source import Source

_READ_BYTES = BLOCK_BYTES // 4


class View(Protocol):
    def read(self, start: int, stop: int) -> bytes:
        """Fewer bytes than asked for come only at the end."""

    def read_later(self, start: int, stop: int) -> Callable[[], bytes]:
        """Like `read`, for any thread to call later. Little before `stop` is asked for again."""

    def position(self, offset: int) -> int:
        """How far into the stored file an offset lies, for progress."""


class FileView:
    """Reads rather than maps: mapped pages count as memory, and a file that shrinks is SIGBUS."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._file = source.open()
        weakref.finalize(self, self._file.close)  # `read_later` may outlive this view's user

    def read(self, start: int, stop: int) -> bytes:
        size = max(min(stop, self._source.size) - start, 0)
        data = os.pread(self._file.fileno(), size, start)
        if len(data) < size:
            raise self._source.changed()
        return data

    def read_later(self, start: int, stop: int) -> Callable[[], bytes]:
        return partial(self.read, start, stop)

    def position(self, offset: int) -> int:
        return offset


class StreamView:
    _LOOK_BEHIND = 1 << 14  # more than any search for a cut needs

    def __init__(self, source: Source) -> None:
        self._stored = 0
        self._chunks = self._decompress(source)
        if source.reading.transcodes:
            self._chunks = _transcode(self._chunks, source)
        self._held: deque[bytes] = deque()
        self._start = self._stop = 0  # of what is held

    def _decompress(self, source: Source) -> Iterator[bytes]:
        with source.open() as file:
            decompressed, errors = _decompressor(file, source.compression)
            try:
                while chunk := decompressed.read(_READ_BYTES):
                    self._stored = file.tell()
                    yield chunk
            except errors as error:
                source.check_unchanged()
                raise InputError(
                    f"{source.label} is not a whole {source.compression} file ({error}); "
                    "fetch or compress it again"
                ) from None

    def _parts(self, start: int, stop: int) -> list[memoryview]:
        while self._stop < stop and (chunk := next(self._chunks, None)) is not None:
            self._held.append(chunk)
            self._stop += len(chunk)
        parts, end = [], self._stop
        for chunk in reversed(self._held):  # a search reads near the end of what is held
            if end <= start:
                break
            end -= len(chunk)
            if end < stop:
                parts.append(memoryview(chunk)[max(start - end, 0) : stop - end])
        return parts[::-1]

    def read(self, start: int, stop: int) -> bytes:
        return b"".join(self._parts(start, stop))

    def read_later(self, start: int, stop: int) -> Callable[[], bytes]:
        parts = self._parts(start, stop)
        while self._held and self._start + len(self._held[0]) <= stop - self._LOOK_BEHIND:
            self._start += len(self._held.popleft())
        return partial(b"".join, parts)

    def position(self, offset: int) -> int:
        return self._stored


def open_view(source: Source) -> View:
    return FileView(source) if source.is_plain else StreamView(source)


def text_start(view: View) -> int:
    """A leading byte-order mark is not text."""
    return 3 if view.read(0, 3) == codecs.BOM_UTF8 else 0


def _decompressor(
    file: BinaryIO, compression: str | None
) -> tuple[Any, tuple[type[Exception], ...]]:
    """A reader of the decompressed bytes, and what it raises for a damaged file."""
    if compression == "gzip":
        from isal import igzip, isal_zlib

        return igzip.open(file, "rb"), (EOFError, igzip.BadGzipFile, isal_zlib.error)  # type: ignore[no-untyped-call, return-value]
    if compression == "xz":
        import lzma

        return lzma.open(file), (EOFError, lzma.LZMAError)
    if compression == "zstd":
        import pyzstd

        long_windows: dict[int, int] = {pyzstd.DParameter.windowLogMax: 31}
        return pyzstd.ZstdFile(file, level_or_option=long_windows), (EOFError, pyzstd.ZstdError)
    return file, ()


def _transcode(chunks: Iterator[bytes], source: Source) -> Iterator[bytes]:
    reading = source.reading
    decoder = codecs.getincrementaldecoder(reading.encoding)(reading.errors)
    offset, held = 0, ""
    while True:
        chunk = next(chunks, b"")
        offset += len(chunk)
        try:
            text = held + decoder.decode(chunk, final=not chunk)
            if reading.newlines == "lf":
                held = "\r" if chunk and text.endswith("\r") else ""  # its LF may come next
                text = text.removesuffix(held).replace("\r\n", "\n")
            yield text.encode()
        except UnicodeDecodeError as error:
            raise undecodable(
                source.label, offset - len(error.object) + error.start, reading.encoding
            ) from None
        except UnicodeError as error:
            raise InputError(f"{source.label}: {error}; check --encoding") from None
        if not chunk:
            return
