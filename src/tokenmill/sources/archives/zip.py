"""The members of a zip archive, which `zipfile` decompresses and checks."""

import io
import stat
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import IO, BinaryIO, cast

from tokenmill.errors import InputError
from tokenmill.sources.archives import Member, damaged
from tokenmill.sources.blobs import Blob, RangeBlob, positioned_file

_HEADER = struct.Struct("<26xHH")  # a member's own header ends with two lengths
_END_BYTES = 22
_DESCRIPTOR_BYTES = 24  # the most that may follow a member
_IS_ENCRYPTED, _IS_UTF8 = 0x1, 0x800
# Such a member is stored as a whole bzip2, zstd or xz file, and is read as one. `zipfile` would
# decompress it in chunks of any size.
_WHOLE_FILE_METHODS = (12, 93, 95)


@dataclass(frozen=True)
class _Archive:
    blob: Blob
    label: str

    @cached_property
    def directory(self) -> zipfile.ZipFile:
        with self.reading():
            return zipfile.ZipFile(io.BufferedReader(cast(io.RawIOBase, self.blob.open())))

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError) as error:
            self.blob.check_unchanged()
            raise damaged(self.label, str(error) or "a member is cut short") from None

    def __reduce__(self) -> tuple[type, tuple[Blob, str]]:
        return _Archive, (self.blob, self.label)  # another process reads the directory again


@dataclass(frozen=True, eq=False, slots=True)
class _MemberBlob(Blob):
    archive: _Archive
    index: int

    def read_at(self, start: int, size: int) -> bytes:
        return self._read_from(self._member(), start, min(size, max(self.size - start, 0)))

    def open(self) -> BinaryIO:
        return positioned_file(partial(self._read_from, self._member()), self.size)

    def _member(self) -> IO[bytes]:
        directory = self.archive.directory
        with self.archive.reading():
            return directory.open(directory.infolist()[self.index])

    def _read_from(self, member: IO[bytes], start: int, size: int) -> bytes:
        with self.archive.reading():
            if start != member.tell():
                member.seek(start)
            return member.read(size)

    def check_unchanged(self) -> None:
        self.archive.blob.check_unchanged()

    @property
    def is_seekable(self) -> bool:
        return False


def zip_members(blob: Blob, label: str) -> Iterator[Member]:
    """In the order in which they are stored.

    A damaged directory may hide members, so those that it lists must fill the file.
    """
    archive = _Archive(blob, label)
    directory = archive.directory
    if blob.read_at(max(blob.size - _END_BYTES - len(directory.comment), 0), 4) != b"PK\x05\x06":
        raise damaged(label, "something follows its end")

    def require_adjacent(stop: int, start: int) -> None:
        if not 0 <= start - stop <= _DESCRIPTOR_BYTES or start > directory.start_dir:
            raise damaged(label, f"its directory does not fit the data at offset {stop}")

    stop = 0
    for index, entry in sorted(enumerate(directory.infolist()), key=lambda e: e[1].header_offset):
        require_adjacent(stop, entry.header_offset)
        start = _data_start(blob, entry, label)
        stop = start + entry.compress_size
        name = entry.filename.replace("\\", "/")  # as some programs on Windows write it
        if entry.external_attr >> 16 in (stat.S_IFLNK | 0o777, stat.S_IFLNK | 0o755):
            yield name, None
        elif name.endswith("/"):
            continue
        elif entry.flag_bits & _IS_ENCRYPTED:
            raise InputError(
                f"{label}: {name} is encrypted; unpack the archive and name its folder"
            )
        elif entry.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            yield name, _MemberBlob(blob.name, entry.file_size, blob.version, archive, index)
        elif entry.compress_type in _WHOLE_FILE_METHODS:
            yield name, RangeBlob(blob.name, entry.compress_size, blob.version, blob, start)
        else:
            raise InputError(
                f"{label}: {name} is compressed by a method that is not read; unpack the archive "
                "and name its folder"
            )
    require_adjacent(stop, directory.start_dir)


def _data_start(blob: Blob, entry: zipfile.ZipInfo, label: str) -> int:
    name = entry.orig_filename.encode("utf-8" if entry.flag_bits & _IS_UTF8 else "cp437")
    header = blob.read_at(entry.header_offset, _HEADER.size + len(name))
    if header[_HEADER.size :] != name or not name or (entry.CRC and not entry.file_size):
        raise damaged(label, f"its directory does not fit the member {entry.filename!r}")
    return entry.header_offset + _HEADER.size + int(sum(_HEADER.unpack_from(header)))
