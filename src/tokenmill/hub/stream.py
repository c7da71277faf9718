"""A file on the Hub that is fetched only as far as it is read."""

import io
from typing import Any

import xxhash
from huggingface_hub import hf_hub_url
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status  # type: ignore[attr-defined]

from tokenmill.errors import TokenmillError
from tokenmill.hub import cache
from tokenmill.hub.client import ask
from tokenmill.hub.compat import http
from tokenmill.hub.snapshot import Snapshot

_MOST_FETCH = 1 << 25


class RemoteStream(io.RawIOBase):
    def __init__(self, snapshot: Snapshot, path: str, size: int) -> None:
        self._snapshot = snapshot
        self._path = path
        self._size = size
        self._position = 0
        self._block = b""
        self._block_start = 0
        self._run_start = 0  # from where the file has been read without a gap

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, (0, self._position, self._size)[whence] + offset)
        return self._position

    def readinto(self, buffer: Any) -> int:
        """Fills the buffer, unless the file ends first."""
        wanted, filled = min(len(buffer), self._size - self._position), 0
        while filled < wanted:
            offset = self._position - self._block_start
            if not 0 <= offset < len(self._block):
                if offset != len(self._block):
                    self._run_start = self._position
                # Reading ahead by a share of the run keeps requests few. After a seek nothing is
                # read ahead, since in Parquet the next bytes are another column's.
                length = min(
                    max(wanted - filled, (self._position - self._run_start) // 8), _MOST_FETCH
                )
                self._block = self._part(self._position, min(self._position + length, self._size))
                self._block_start, offset = self._position, 0
            part = memoryview(self._block)[offset : offset + wanted - filled]
            buffer[filled : filled + len(part)] = part
            filled, self._position = filled + len(part), self._position + len(part)
        return filled

    def _part(self, start: int, stop: int) -> bytes:
        """Remembered with its hash, so that a rerun fetches nothing."""
        address = self._snapshot.address(self._path)
        key = f"part {address} {start} {stop}"
        kept = cache.recall(key)
        if kept[:16] == xxhash.xxh3_128_digest(part := kept[16:]):
            return part
        part = ask(address, lambda: self._fetch(start, stop), self._snapshot.reporter)
        cache.remember(key, xxhash.xxh3_128_digest(part) + part)
        return part

    def _fetch(self, start: int, stop: int) -> bytes:
        snapshot = self._snapshot
        url = hf_hub_url(
            snapshot.repo_id, self._path, repo_type="dataset", revision=snapshot.commit
        )
        wanted = {"Range": f"bytes={start}-{stop - 1}", "Accept-Encoding": "identity"}
        with http.get(url, build_hf_headers() | wanted) as response:
            hf_raise_for_status(response)
            is_range = response.status_code == 206 or stop - start == self._size
            if not is_range or len(block := http.body(response)) != stop - start:
                raise TokenmillError(
                    f"{snapshot.address(self._path)}: the server does not send parts of files; "
                    "download the file and name the copy"
                )
            return block
