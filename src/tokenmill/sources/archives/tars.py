"""The members of a tar archive. Nothing is extracted: a member's name is only a name.

`tarfile` takes a damaged header for the archive's end, reads an extended header of any size, and
spends longer on a small member than encoding it takes. This reads ustar, GNU and pax headers.
"""

import re
from collections.abc import Iterator

from tokenmill.errors import InputError
from tokenmill.sources.compression import CHUNK_BYTES
from tokenmill.sources.content import Archive, Entry, Member, damaged

_BLOCK = 512
_ZEROS = bytes(_BLOCK)
_LONGEST_HEADER = 1 << 20
_NAME, _SIZE, _CHECKSUM = slice(0, 100), slice(124, 136), slice(148, 156)
_KIND, _MAGIC, _PREFIX = slice(156, 157), slice(257, 263), slice(345, 500)

_FILES = (b"0", b"\0", b"7")
_FOLDER, _SPARSE = b"5", b"S"
_WITHOUT_DATA = (b"1", b"2", b"3", b"4", b"6", _FOLDER)  # links, devices and pipes too
_LONG_NAME, _PAX = b"L", (b"x", b"X")  # these describe the next member
_UNUSED = (b"g", b"K")  # pax's global header, and a link's long target
_PAX_RECORD = re.compile(rb"(\d{1,9}) ([^=]+)=")


def members(archive: Archive) -> Iterator[Entry]:
    """In the archive's order. It is read to its very end, and so is its compression's checksum."""
    position, has_end = 0, False
    extended: dict[bytes, bytes] = {}
    while header := archive.read_at(position, _BLOCK):
        if header == _ZEROS[: len(header)] and (has_end or len(header) == _BLOCK):
            position, has_end = _after_zeros(archive, position), True  # another archive may follow
            continue
        start, kind, has_end = position + _BLOCK, header[_KIND], False
        try:
            size = _checked_size(header)
            if kind == _LONG_NAME:
                extended[b"path"] = _string(_extension(archive, start, size))
            elif kind in _PAX:
                extended = _pax_records(_extension(archive, start, size))
            elif b"size" in extended and kind not in _UNUSED:
                size = _in_range(int(extended[b"size"]))
        except ValueError as error:
            raise damaged(archive.label, f"{error} at offset {position}") from None

        if kind not in (_LONG_NAME, *_PAX, *_UNUSED):
            name = (extended.get(b"path") or _name(header)).decode(errors="replace")
            if kind == _SPARSE or any(key.startswith(b"GNU.sparse.") for key in extended):
                raise InputError(
                    f"{archive.label}: {name} is stored as a sparse file, which is not read; pack "
                    "it again without holes"
                )
            if kind == _FOLDER or (kind == b"\0" and name.endswith("/")):
                size = 0
            else:
                size = 0 if kind in _WITHOUT_DATA else size
                yield name, Member(archive, start, size) if kind in _FILES else None
            extended = {}
        position = start + size + -size % _BLOCK
    if not has_end or extended:
        raise damaged(archive.label, "it is cut short")


def _after_zeros(archive: Archive, start: int) -> int:
    """Where the next block that is not all zeros starts, or else the archive's end."""
    position = start
    while (chunk := archive.read_at(position, CHUNK_BYTES)) and chunk == bytes(len(chunk)):
        position += len(chunk)
    position += len(chunk) - len(chunk.lstrip(b"\0"))
    return position - (position - start) % _BLOCK if chunk else position


def _checked_size(header: bytes) -> int:
    """The checksum is the sum of the other bytes and eight spaces. Old writers' bytes had signs."""
    if len(header) < _BLOCK:
        raise ValueError("half a header")
    others = (header[: _CHECKSUM.start] + header[_CHECKSUM.stop :]).translate(None, b"\0")
    excess = sum(others) + 8 * ord(" ") - _number(header[_CHECKSUM])
    if excess and excess != 256 * sum(byte > 127 for byte in others):
        raise ValueError("a header that fails its checksum")
    return _number(header[_SIZE])


def _number(field: bytes) -> int:
    """In octal or, after a byte 0x80, in binary."""
    if field[0] == 0x80:
        return _in_range(int.from_bytes(field[1:]))
    try:
        return _in_range(int(_string(field).strip() or b"0", 8))
    except ValueError:
        raise ValueError("a damaged header") from None


def _in_range(number: int) -> int:
    if not 0 <= number < 1 << 60:
        raise ValueError("an impossible size")
    return number


def _string(field: bytes) -> bytes:
    return field.partition(b"\0")[0]


def _name(header: bytes) -> bytes:
    name = _string(header[_NAME])
    prefix = header[_MAGIC] == b"ustar\0" and _string(header[_PREFIX])
    return prefix + b"/" + name if prefix else name


def _extension(archive: Archive, start: int, size: int) -> bytes:
    if size > _LONGEST_HEADER:
        raise ValueError(f"a header of {size:,} bytes")
    return archive.read_at(start, size)


def _pax_records(data: bytes) -> dict[bytes, bytes]:
    """Each is `LENGTH KEY=VALUE\\n`, where the length is that of the whole record."""
    records, start = {}, 0
    while data[start : start + 1] not in (b"", b"\0"):
        match = _PAX_RECORD.match(data, start)
        stop = start + int(match[1]) if match else start
        if not match or stop <= match.end() or data[stop - 1 : stop] != b"\n":
            raise ValueError("a damaged pax header")
        records[match[2]], start = data[match.end() : stop - 1], stop
    return records
