"""The members of a tar archive, each as a range of it."""

import tarfile
from collections.abc import Iterator

from tokenmill.errors import InputError
from tokenmill.sources.archives import Member, damaged
from tokenmill.sources.blobs import Blob, RangeBlob, positioned_file
from tokenmill.sources.compression import CHUNK_BYTES

_LONGEST_HEADER = 1 << 20


def tar_members(archive: Blob, label: str) -> Iterator[Member]:
    """In the archive's order. A hard link has the bytes of the member that it names."""
    files: dict[str, Blob] = {}
    for header in _headers(archive, label):
        if header.issparse():
            raise InputError(
                f"{label}: {header.name} is stored as a sparse file, which is not read; pack it "
                "again without holes"
            )
        if header.isreg():
            start = header.offset_data
            blob = RangeBlob(archive.name, header.size, archive.version, archive, start)
            files[header.name] = blob
            yield header.name, blob
        elif not header.isdir():
            yield header.name, files.get(header.linkname) if header.islnk() else None


def _headers(archive: Blob, label: str) -> Iterator[tarfile.TarInfo]:
    """Those of all the archives that follow one another in the file, as `cat` joins them."""

    def read_header(start: int, size: int) -> bytes:
        if size > _LONGEST_HEADER:
            raise ValueError(f"a header of {size:,} bytes")
        return archive.read_at(start, size)

    file = positioned_file(read_header, archive.size)
    while file.tell() < archive.size:
        try:
            with tarfile.TarFile(fileobj=file, encoding="utf-8", errors="replace") as tar:
                while header := tar.next():
                    if header.size < 0:
                        raise ValueError("an impossible size")
                    tar.members.clear()  # type: ignore[attr-defined]  # it would keep them all
                    yield header
        except (tarfile.TarError, ValueError, RecursionError) as error:
            raise damaged(label, error) from None
        # `tarfile` takes a damaged or missing header for the end, which is really a block of zeros.
        if archive.read_at(tar.offset, tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise damaged(label, f"it is cut short or damaged at offset {tar.offset}")
        file.seek(_after_zeros(archive, tar.offset))


def _after_zeros(archive: Blob, position: int) -> int:
    """Where the next block that is not all zeros starts, or else the archive's end."""
    while chunk := archive.read_at(position, CHUNK_BYTES):
        rest = chunk.lstrip(b"\0")
        position += len(chunk) - len(rest)
        if rest:
            return position - position % tarfile.BLOCKSIZE
    return position
