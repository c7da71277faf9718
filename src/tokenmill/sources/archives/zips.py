"""The members of a zip archive. Nothing is extracted: a member's name is only a name."""

import stat
import struct
import zipfile
from collections.abc import Iterator
from typing import Any, BinaryIO

from tokenmill.errors import InputError
from tokenmill.sources.content import Archive, Entry, Member, Zipped, damaged

_ZIP_COMPRESSIONS = {0: None, 8: "deflate", 12: "bzip2", 93: "zstd", 95: "xz"}
_ZIP_HEADER = struct.Struct("<4s22xHH")
_ZIP_END_BYTES = 22
_ZIP_DESCRIPTOR_BYTES = 24  # the most that may follow a member
_ZIP_IS_ENCRYPTED, _ZIP_IS_UTF8 = 0x1, 0x800


def members(archive: Archive) -> Iterator[Entry]:
    """In the order in which they are stored. Together they must fill the file, without overlap."""
    with archive.open() as file:
        try:
            directory: Any = zipfile.ZipFile(file)
        except InputError:
            raise
        except (zipfile.BadZipFile, NotImplementedError, ValueError, struct.error) as error:
            raise damaged(archive.label, error) from None
        file.seek(max(file.seek(0, 2) - _ZIP_END_BYTES - len(directory.comment), 0))
        if file.read(4) != b"PK\x05\x06":
            raise damaged(archive.label, "something follows its end")
        entries = sorted(directory.filelist, key=lambda entry: -entry.header_offset)
        directory_start = directory.start_dir
        del directory

        def require_adjacent(start: int) -> None:
            if not 0 <= start - stop <= _ZIP_DESCRIPTOR_BYTES or start > directory_start:
                raise damaged(
                    archive.label, f"its directory does not fit the data at offset {stop}"
                )

        stop = 0
        while entries:
            entry = entries.pop()
            require_adjacent(entry.header_offset)
            start = _data_start(file, entry, archive.label)
            stop = start + entry.compress_size
            if entry.external_attr >> 16 in (stat.S_IFLNK | 0o777, stat.S_IFLNK | 0o755):
                yield entry.filename, None
            elif not entry.filename.endswith("/"):
                zipped = _zipped(entry, archive.label)
                yield entry.filename, Member(archive, start, entry.file_size, zipped)
        require_adjacent(directory_start)


def _data_start(file: BinaryIO, entry: zipfile.ZipInfo, label: str) -> int:
    name = entry.orig_filename.encode("utf-8" if entry.flag_bits & _ZIP_IS_UTF8 else "cp437")
    file.seek(entry.header_offset)
    header = file.read(_ZIP_HEADER.size + len(name)).ljust(_ZIP_HEADER.size)
    mark, name_size, extra_size = _ZIP_HEADER.unpack_from(header)
    is_right = (mark, name_size, header[_ZIP_HEADER.size :]) == (b"PK\x03\x04", len(name), name)
    if not is_right or (entry.CRC and not entry.file_size):
        raise damaged(label, f"its directory does not fit the member {entry.filename!r}")
    return entry.header_offset + len(header) + int(extra_size)


def _zipped(entry: zipfile.ZipInfo, label: str) -> Zipped:
    if entry.flag_bits & _ZIP_IS_ENCRYPTED or entry.compress_type not in _ZIP_COMPRESSIONS:
        raise InputError(
            f"{label}: {entry.filename} is encrypted, or compressed by a method that is not read; "
            "unpack the archive and name its folder"
        )
    return Zipped(_ZIP_COMPRESSIONS[entry.compress_type], entry.compress_size, entry.CRC)
