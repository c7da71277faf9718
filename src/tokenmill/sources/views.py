"""A source's UTF-8 bytes by position: straight from the file, or decompressed on demand."""

import codecs
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Protocol

from tokenmill import _kernel, limits
from tokenmill.errors import InputError
from tokenmill.sources.compression import decompressed
from tokenmill.sources.decoder import Decoder
from tokenmill.sources.source import Source

_MARGIN = 1 << 12


class View(Protocol):
    def read(self, start: int, stop: int) -> bytes:
        """Fewer bytes than asked for come only at the end."""

    def read_later(self, start: int, stop: int) -> Callable[[], bytes]:
        """Like `read`, for any thread to call later. Little before `stop` is asked for again."""

    def position(self, offset: int) -> int:
        """How far into the stored file an offset lies, for progress."""

    def take_replacements(self) -> int:
        """How many decoding has made since the last call."""


class FileView:
    def __init__(self, source: Source) -> None:
        self._blob = source.blob
        self._held = 0, b""  # A search for a cut makes several small reads close together.

    def read(self, start: int, stop: int) -> bytes:
        (first, held), stop = self._held, min(stop, self._blob.size)
        if start < stop and not first <= start < stop <= first + len(held):
            first = max(start - _MARGIN, 0)
            self._held = first, (held := self._blob.read_at(first, stop + 8 * _MARGIN - first))
        return held[start - first : stop - first] if start < stop else b""

    def read_later(self, start: int, stop: int) -> Callable[[], bytes]:
        return partial(self._blob.read_at, start, stop - start)

    def position(self, offset: int) -> int:
        return offset

    def take_replacements(self) -> int:
        return 0


class RemoteView(FileView):
    def __init__(self, source: Source, stop: int | None) -> None:
        from tokenmill.sources.remote import Prefetcher

        self._prefetcher = Prefetcher(source.blob, source.size if stop is None else stop)

    def read(self, start: int, stop: int) -> bytes:
        return self._prefetcher.read(start, stop - start)

    def read_later(self, start: int, stop: int) -> Callable[[], bytes]:
        return partial(bytes, self._prefetcher.read_on(start, stop - start))


class _Stream:
    """A source's chunks, decompressed and decoded."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self.stored = 0  # bytes read from the file
        self.replacements = 0

    def __iter__(self) -> Iterator[bytes]:
        source = self._source
        decoder = Decoder(source.reading, source.label) if source.reading.transcodes else None
        with source.blob.open() as file:
            try:
                for chunk in chain(decompressed(file, source.compression, source.label), [b""]):
                    self.stored = file.tell()
                    if decoder:
                        chunk, replacements = decoder.decode(chunk, is_final=not chunk)
                        self.replacements += replacements
                    yield chunk
            except InputError:
                source.blob.check_unchanged()
                raise


class StreamView:
    _LOOK_BEHIND = limits.WHOLE_DOCUMENT_BYTES + (1 << 14)  # more than any search for a cut needs

    def __init__(self, source: Source) -> None:
        self._stream = _Stream(source)
        self._chunks = iter(self._stream)
        self._held: deque[bytes] = deque()
        self._start = self._stop = 0  # of what is held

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
        return partial(_kernel.concatenate, parts)

    def position(self, offset: int) -> int:
        return self._stream.stored

    def take_replacements(self) -> int:
        made, self._stream.replacements = self._stream.replacements, 0
        return made


def open_view(source: Source, stop: int | None = None) -> View:
    """Little after `stop` will be read."""
    if not source.is_plain:
        return StreamView(source)
    return RemoteView(source, stop) if source.blob.is_remote else FileView(source)


def text_start(view: View) -> int:
    """A leading byte-order mark is not text."""
    return 3 if view.read(0, 3) == codecs.BOM_UTF8 else 0


def line_at(source: Source, position: int) -> int:
    """For a message. It reads the source again."""
    view, feeds, returns = open_view(source), 0, 0
    for start in range(0, position, limits.MIB):
        text = view.read_later(start, min(start + limits.MIB, position))()
        feeds, returns = feeds + text.count(b"\n"), returns + text.count(b"\r")
    return 1 + (feeds or returns)
