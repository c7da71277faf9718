"""Blobs on a server, of which only the ranges that are read are fetched."""

from abc import abstractmethod
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO

from tokenmill import limits
from tokenmill.hub import cache
from tokenmill.runtime.threads import in_background
from tokenmill.sources.blobs import Blob, positioned_file

CONNECTIONS = 8  # that one reader uses at once
_CHUNK_BYTES = limits.MIB
_CHUNKS_BEHIND = limits.WHOLE_DOCUMENT_BYTES // _CHUNK_BYTES + 1  # a search for a cut looks back
_MOST_READ_AHEAD = 32 * limits.MIB


@dataclass(frozen=True, eq=False, slots=True)
class RemoteBlob(Blob):
    cache_folder: Path
    # Whether only its start will be read, as under --limit. What is fetched is then cached, so that
    # later passes and runs fetch nothing.
    is_partly_read: bool

    @abstractmethod
    def fetch_range(self, start: int, stop: int) -> bytes: ...

    def read_at(self, start: int, size: int) -> bytes:
        if start >= (stop := min(start + size, self.size)):
            return b""
        fetch = partial(self.fetch_range, start, stop)
        return self.remembered(f"part {start} {stop}", fetch) if self.is_partly_read else fetch()

    def remembered(self, question: str, answer: Callable[[], bytes]) -> bytes:
        def checked() -> bytes:
            found = answer()
            self.check_unchanged()
            return found

        return cache.remembered(f"{question} {self.cache_key}", checked, self.cache_folder)

    @property
    def cache_key(self) -> str:
        return f"{self.name} {self.version}"

    def open(self) -> BinaryIO:
        if not self.is_partly_read:
            return positioned_file(Prefetcher(self, self.size).read_on, self.size)
        first, held = 0, b""

        def read_ahead(start: int, size: int) -> bytes:
            """Fetches more at a time the further it is: few requests, and little waste."""
            nonlocal first, held
            data = held[start - first : start - first + size] if start >= first else b""
            if missing := size - len(data):
                first = start + len(data)
                held = self.read_at(first, max(missing, min(start // 8, _MOST_READ_AHEAD)))
                data += held[:missing]
            return data

        return positioned_file(read_ahead, self.size)

    @property
    def is_remote(self) -> bool:
        return True


class Prefetcher:
    """Reads a blob in chunks, over several connections and in bounded memory."""

    def __init__(self, blob: Blob, stop: int) -> None:
        """Nothing after `stop` is fetched until it is asked for."""
        self._blob, self._stop = blob, stop
        self._chunks: dict[int, Future[bytes]] = {}
        self._first: int | None = None

    def read(self, start: int, size: int) -> bytes:
        stop = min(start + size, self._blob.size)
        indexes = range(start // _CHUNK_BYTES, -(-stop // _CHUNK_BYTES))
        parts = []
        for index in indexes:
            self._request(range(index, min(index + CONNECTIONS, indexes.stop)))
            chunk, offset = memoryview(self._chunks[index].result()), index * _CHUNK_BYTES
            parts.append(chunk[max(start - offset, 0) : stop - offset])
        return b"".join(parts)

    def read_on(self, start: int, size: int) -> bytes:
        """For a reader that will go on from there. The further it has come, the more is fetched."""
        data, index = self.read(start, size), (start + size) // _CHUNK_BYTES
        self._first = index if self._first is None else self._first
        self._chunks = {i: each for i, each in self._chunks.items() if i >= index - _CHUNKS_BEHIND}
        ahead = min(2 * (index - self._first), CONNECTIONS)
        self._request(range(index, min(index + ahead, -(-self._stop // _CHUNK_BYTES))))
        return data

    def _request(self, indexes: range) -> None:
        for index in indexes:
            if index not in self._chunks:
                fetch = partial(self._blob.read_at, index * _CHUNK_BYTES, _CHUNK_BYTES)
                self._chunks[index] = in_background(fetch)
