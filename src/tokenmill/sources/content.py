"""Where a source's bytes are stored: on disk, on the Hub, or within an archive."""

import io
import os
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, cast

from tokenmill.errors import InputError, TokenmillError
from tokenmill.sources.compression import CHUNK_BYTES, decompressed

_CURSORS = 3  # Parquet is read from its end and then from its start, so one is too few


@dataclass(frozen=True)
class RemoteFile:
    """A file on the Hub, not fetched yet. It is only ever read for its first documents."""

    name: str  # hf://datasets/USER/REPO@COMMIT/PATH
    revision: str
    size: int
    download: Callable[[], Path]  # the whole file, checked, in the cache
    open: Callable[[], BinaryIO]  # a seekable stream that fetches only what is read


@dataclass(frozen=True, eq=False)
class Archive:
    """A file whose unpacked bytes are read by position."""

    content: "Content"
    compression: str | None
    label: str

    def open(self) -> BinaryIO:
        if self.compression is None:
            return open_content(self.content)
        return _window(self.read_at, None)

    def read_at(self, start: int, size: int) -> bytes:
        if self.compression:
            return _cursors.read_at(self, 2 * _depth(self.content), self._chunks, start, size)
        if isinstance(self.content, str):
            return _nearby.read_at(self, self.content, start, size)
        with open_content(self.content) as file:
            file.seek(start)
            return file.read(size)

    def _chunks(self) -> Iterator[bytes]:
        with open_content(self.content) as file:
            yield from decompressed(file, self.compression, self.label)


class Zipped(NamedTuple):
    compression: str | None
    stored_size: int
    crc: int


class Member(NamedTuple):
    archive: Archive
    start: int
    size: int  # once it is unpacked
    zipped: Zipped | None = None


Entry = tuple[str, Member | None]  # an archive's member by name; None for a link or a device
# A path is absolute, so that a worker on another machine finds it. Many are cheaper as strings.
Content = Path | str | bytes | RemoteFile | Member


class File(NamedTuple):
    content: Content
    name: str  # for the manifest
    label: str  # for messages
    revision: str | None = None


@dataclass(frozen=True, eq=False)
class Bundle:
    """Small files that are read as one source, in blocks of whole files."""

    files: list[File]
    blocks: list[tuple[int, int, int]]  # each one's number of files, their size and their hash
    end_of_text: str | None  # the token with which these texts can be joined


def open_content(content: Content) -> BinaryIO:
    """The bytes as they are stored, seekable."""
    if isinstance(content, RemoteFile):
        return content.open()
    if isinstance(content, Member):
        return _window(partial(_read_member, content), content.size)
    return io.BytesIO(content) if isinstance(content, bytes) else open(content, "rb")


def read_start(content: Content, compression: str | None, size: int, label: str) -> bytes:
    """The first bytes, unpacked. Fewer than `size` are the whole."""
    if compression is None and isinstance(content, str):
        return _read_file(content, 0, size)
    if compression is None and isinstance(content, Member):
        return _read_member(content, 0, min(size, content.size))
    with open_content(content) as file:
        if compression is None:
            return file.read(size)
        start = b""
        for chunk in decompressed(file, compression, label):
            if len(start := start + chunk) >= size:
                break
        return start[:size]


def path_of(content: Content) -> str | None:
    """The file on this machine that holds it."""
    if isinstance(content, Member):
        return path_of(content.archive.content)
    return os.fspath(content) if isinstance(content, str | Path) else None


def compressed_archive(content: Content) -> Archive | None:
    """The outermost archive around it that can only be read from its start."""
    if not isinstance(content, Member):
        return None
    archive = content.archive
    is_deflated = isinstance(archive.content, Member) and archive.content.zipped
    own = archive if archive.compression or is_deflated else None
    return compressed_archive(archive.content) or own


def stamp_of(content: Content | Bundle) -> tuple[int, ...]:
    """Its size, and then whatever shows a change. A bundle's files are hashed as they are read."""
    if isinstance(content, Bundle):
        return (sum(size for _, size, _ in content.blocks),)
    if isinstance(content, Member):
        return content.size, *stamp_of(content.archive.content)
    if isinstance(content, RemoteFile | bytes):
        return (len(content) if isinstance(content, bytes) else content.size,)
    status = os.stat(content)
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def digest_of(file: BinaryIO) -> str:
    import xxhash

    digest = xxhash.xxh3_128()
    while data := file.read(1 << 20):
        digest.update(data)
    return digest.hexdigest()


def changed(label: str) -> TokenmillError:
    return TokenmillError(f"{label} changed during the run; rerun once it is at rest")


def damaged(label: str, cause: object) -> InputError:
    return InputError(f"{label} is not a whole archive ({cause}); fetch or pack it again")


def _read_file(path: str, start: int, size: int) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.pread(descriptor, size, start)
    finally:
        os.close(descriptor)


def _depth(content: Content) -> int:
    return 1 + _depth(content.archive.content) if isinstance(content, Member) else 0


def _read_member(member: Member, start: int, size: int) -> bytes:
    if member.zipped is None:
        data = member.archive.read_at(member.start + start, size)
    elif member.size <= CHUNK_BYTES:
        data = (_inflated(member) or b"".join(_unzipped(member)))[start : start + size]
    else:
        chunks = partial(_unzipped, member)
        data = _cursors.read_at(member, 2 * _depth(member) - 1, chunks, start, size)
    if len(data) < size:
        raise damaged(member.archive.label, f"the member at offset {member.start} is cut short")
    return data


def _inflated(member: Member) -> bytes | None:
    """The usual small member, in one step. `_unzipped` reads any other, or says what is wrong."""
    from isal.isal_zlib import crc32, decompressobj, error

    assert member.zipped
    compression, stored_size, crc = member.zipped
    if compression != "deflate" or stored_size > CHUNK_BYTES:
        return None
    inflater = decompressobj(-15)
    try:
        stored = member.archive.read_at(member.start, stored_size)
        data = inflater.decompress(stored, member.size + 1)
    except error:  # type: ignore[misc]
        return None
    is_whole = inflater.eof and not inflater.unused_data and len(data) == member.size
    return data if is_whole and crc32(data) == crc else None


def _unzipped(member: Member) -> Iterator[bytes]:
    """`zipfile` would unpack a member of bzip2 in chunks of any size."""
    from isal.isal_zlib import crc32

    archive, zipped = member.archive, member.zipped
    assert zipped
    stored = open_content(Member(archive, member.start, zipped.stored_size))
    label = f"{archive.label}: the member at offset {member.start}"
    size = crc = 0
    for chunk in decompressed(stored, zipped.compression, label):
        size, crc = size + len(chunk), crc32(chunk, crc)
        if size >= member.size and (size, crc) != (member.size, zipped.crc):
            raise damaged(archive.label, f"the member at offset {member.start} fails its checksum")
        yield chunk


class _Window(io.RawIOBase):
    """A file made of a function that reads by position."""

    def __init__(self, read_at: Callable[[int, int], bytes], size: int | None) -> None:
        self._read_at, self._size, self._position = read_at, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence != io.SEEK_SET:
            offset += self._position if whence == io.SEEK_CUR else self._find_size()
        self._position = max(offset, 0)
        return self._position

    def read(self, size: int | None = -1) -> bytes:
        if size is None or size < 0:
            size = self._find_size()
        if self._size is not None:
            size = min(size, self._size - self._position)
        data = self._read_at(self._position, size) if size > 0 else b""
        self._position += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def _find_size(self) -> int:
        if self._size is None:
            size = 0
            while chunk := self._read_at(size, CHUNK_BYTES):
                size += len(chunk)
            self._size = size
        return self._size


def _window(read_at: Callable[[int, int], bytes], size: int | None) -> BinaryIO:
    return cast(BinaryIO, _Window(read_at, size))


class _Cursor:
    """A place in a stream that only goes forward. Its last two chunks can be read again."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._earlier = self._latest = b""
        self.start = 0  # of the earlier chunk

    def read_at(self, start: int, size: int) -> bytes:
        parts = []
        while size:
            offset, chunk = start - self.start, self._earlier
            if offset >= len(chunk):
                offset, chunk = offset - len(chunk), self._latest
            if part := chunk[offset : offset + size]:
                parts.append(part)
                start, size = start + len(part), size - len(part)
            elif chunk := next(self._chunks, b""):
                self.start += len(self._earlier)
                self._earlier, self._latest = self._latest, chunk
            else:
                break
        return b"".join(parts)


class _Cursors(threading.local):
    """Each thread's places in the compressed streams that it last read, one for each level.

    So members that are read in turn cost one pass over their archive, not one each.
    """

    def __init__(self) -> None:
        self._by_level: dict[int, tuple[object, list[_Cursor]]] = {}

    def read_at(
        self, key: object, level: int, chunks: Callable[[], Iterator[bytes]], start: int, size: int
    ) -> bytes:
        known, cursors = self._by_level.pop(level, (key, []))  # an error forgets them
        cursors = cursors if known == key else []
        before = [cursor for cursor in cursors if cursor.start <= start]
        cursor = max(before, key=lambda cursor: cursor.start) if before else _Cursor(chunks())
        data = cursor.read_at(start, size)
        others = [other for other in cursors if other is not cursor]
        self._by_level[level] = key, [*others, cursor][-_CURSORS:]
        return data


class _Nearby(threading.local):
    """The chunk of an archive that each thread last read, so that small members share a read."""

    last: tuple[Archive | None, int, bytes] = None, 0, b""

    def read_at(self, archive: Archive, path: str, start: int, size: int) -> bytes:
        known, first, chunk = self.last
        if known is not archive or not first <= start <= first + len(chunk) - size:
            first, chunk = start, _read_file(path, start, max(size, CHUNK_BYTES))
            if size < CHUNK_BYTES:
                self.last = archive, first, chunk
        return chunk[start - first : start - first + size]


_cursors, _nearby = _Cursors(), _Nearby()
