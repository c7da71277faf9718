"""A file on the Hub that is fetched only as far as it is read."""

import io
from typing import Any

from huggingface_hub import get_session, hf_hub_url
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status  # type: ignore[attr-defined]

from tokenmill.errors import TokenmillError
from tokenmill.hub.client import ask
from tokenmill.hub.snapshot import Snapshot

_LEAST_FETCH = 1 << 18
_MOST_FETCH = 1 << 25


class RemoteStream(io.RawIOBase):
    def __init__(self, snapshot: Snapshot, path: str, size: int) -> None:
        self._snapshot = snapshot
        self._path = path
        self._size = size
        self._position = 0
        self._block = b""
        self._block_start = 0
        self._fetched = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, (0, self._position, self._size)[whence] + offset)
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        if not 0 <= self._position - self._block_start < len(self._block):
            # Reading ahead by a share of what was read keeps both requests and waste few.
            length = min(max(len(buffer), self._fetched // 4, _LEAST_FETCH), _MOST_FETCH)
            self._block = ask(
                self._snapshot.address(self._path),
                lambda: self._fetch(self._position, min(self._position + length, self._size)),
                self._snapshot.reporter,
            )
            self._block_start = self._position
            self._fetched += len(self._block)
        part = memoryview(self._block)[self._position - self._block_start :][: len(buffer)]
        buffer[: len(part)] = part
        self._position += len(part)
        return len(part)

    def _fetch(self, start: int, stop: int) -> bytes:
        snapshot = self._snapshot
        url = hf_hub_url(
            snapshot.repo_id, self._path, repo_type="dataset", revision=snapshot.commit
        )
        wanted = {"Range": f"bytes={start}-{stop - 1}", "Accept-Encoding": "identity"}
        with get_session().stream("GET", url, headers=build_hf_headers() | wanted) as response:
            hf_raise_for_status(response)
            is_range = response.status_code == 206 or stop - start == self._size
            if not is_range or len(block := response.read()) != stop - start:
                raise TokenmillError(
                    f"{snapshot.address(self._path)}: the server does not send parts of files; "
                    "download the file and name the copy"
                )
            return block
