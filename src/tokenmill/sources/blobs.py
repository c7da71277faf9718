"""Stored bytes, wherever they are: on disk, in an archive, or on a server."""

import io
import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, cast

import xxhash

from tokenmill import _kernel
from tokenmill.errors import TokenmillError
from tokenmill.units import format_size

_SPARE_DISK = 256 << 20  # a copy stops before it takes the last of a disk


@dataclass(frozen=True, eq=False, slots=True)
class Blob(ABC):
    """A blob holds no open file, so it can be sent to a worker on another machine."""

    name: str  # an absolute path or an address; a member's name continues its archive's
    size: int
    version: Hashable  # a time stamp, an ETag or a commit: it changes when the bytes do

    @abstractmethod
    def read_at(self, start: int, size: int) -> bytes:
        """Returns fewer bytes than `size` only at the end."""

    def open(self) -> BinaryIO:
        """A file for reading from the start to the end."""
        return positioned_file(self.read_at, self.size)

    def fetched(self) -> "Blob":
        """The same bytes, made ready to be read whole and several times."""
        return self.downloaded()

    def downloaded(self) -> "Blob":
        """The same bytes on this machine, for a reader that makes many small reads."""
        return self

    def remembered(self, question: str, answer: Callable[[], bytes]) -> bytes:
        """Something that takes reading the blob. A remote one keeps it for later runs."""
        return answer()

    def check_unchanged(self) -> None:  # noqa: B027
        """Raises if the stored bytes are no longer those of `version`."""

    @property
    def is_seekable(self) -> bool:
        """Whether `read_at` costs no more far into the blob than at its start."""
        return True

    @property
    def is_remote(self) -> bool:
        """Whether each read is a request."""
        return False

    @property
    def path(self) -> str | None:
        """The file on this machine that holds these bytes and no others."""
        return None


@dataclass(frozen=True, eq=False, slots=True)
class LocalBlob(Blob):
    """A file on disk. It is read rather than mapped, as mapped pages count as memory."""

    location: str  # differs from the name for a copy or a download

    @classmethod
    def of(cls, path: str | Path, name: str | None = None) -> "LocalBlob":
        location = os.path.join(os.getcwd(), path) if not os.path.isabs(path) else os.fspath(path)
        version = _version(location)
        return cls(name or location, version[0], version, location)

    def read_at(self, start: int, size: int) -> bytes:
        size = max(min(size, self.size - start), 0)
        try:
            data = _kernel.read_at(os.fsencode(self.location), start, size)
        except FileNotFoundError:
            raise changed(self.name) from None
        if len(data) < size:
            raise changed(self.name)
        return data

    def check_unchanged(self) -> None:
        if not os.path.exists(self.location) or _version(self.location) != self.version:
            raise changed(self.name)

    @property
    def path(self) -> str:
        return self.location


@dataclass(frozen=True, eq=False, slots=True)
class RangeBlob(Blob):
    """A range of another blob, such as a member of a tar."""

    parent: Blob
    start: int

    def read_at(self, start: int, size: int) -> bytes:
        return self.parent.read_at(self.start + start, max(min(size, self.size - start), 0))

    def check_unchanged(self) -> None:
        self.parent.check_unchanged()


@dataclass(frozen=True, eq=False, slots=True)
class MemoryBlob(Blob):
    data: bytes

    def read_at(self, start: int, size: int) -> bytes:
        return self.data[start : start + size]


def scratch_copy(chunks: Iterable[bytes], name: str, path: Path) -> LocalBlob:
    """Stores what cannot be read twice or by position, such as a pipe or a compressed tar."""
    room = shutil.disk_usage(path.parent).free - _SPARE_DISK
    with path.open("wb") as copy:
        for chunk in chunks:
            if copy.tell() + len(chunk) > room:
                raise TokenmillError(
                    f"{name} must be copied to {path.parent} before it is read, and that disk is "
                    f"full after {format_size(copy.tell())}; make room, or write to another disk"
                )
            copy.write(chunk)
    return LocalBlob.of(path, name)


def digest_of(file: BinaryIO) -> str:
    digest = xxhash.xxh3_128()
    while data := file.read(4 << 20):
        digest.update(data)
    return digest.hexdigest()


def changed(name: str) -> TokenmillError:
    return TokenmillError(f"{name} changed during the run; rerun once it is at rest")


def positioned_file(read_at: Callable[[int, int], bytes], size: int) -> BinaryIO:
    """A seekable file that reads exactly what it is asked for, through `read_at`."""
    return cast(BinaryIO, _PositionedFile(read_at, size))


class _PositionedFile(io.RawIOBase):
    def __init__(self, read_at: Callable[[int, int], bytes], size: int) -> None:
        self._read_at, self._size, self._position = read_at, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max((0, self._position, self._size)[whence] + offset, 0)
        return self._position

    def read(self, size: int | None = -1) -> bytes:
        left = self._size - self._position
        size = left if size is None or size < 0 else min(size, left)
        data = self._read_at(self._position, size) if size > 0 else b""
        self._position += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def _version(path: str) -> tuple[int, int, int]:
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns
