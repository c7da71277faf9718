"""One-dimensional `.npy` files of unsigned integers, written and read without NumPy or mmap."""

import os
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from tokenmill import limits
from tokenmill.errors import InputError
from tokenmill.runtime import files

if TYPE_CHECKING:
    from numpy.typing import NDArray

HEADER_BYTES = 128  # for any length, so the header can be written last
_LONGEST_READ = 1 << 30  # the system gives at most 2 GiB at once
_MAGIC = b"\x93NUMPY"
_FIELDS = re.compile(
    rb"\{'descr': '<[ui]([248])', 'fortran_order': False, 'shape': \((\d{1,19}),\), \} *\n"
)


def header(item_bytes: int, length: int) -> bytes:
    fields = f"{{'descr': '<u{item_bytes}', 'fortran_order': False, 'shape': ({length},), }}"
    return _MAGIC + b"\x01\x00\x76\x00" + fields.ljust(HEADER_BYTES - 11).encode() + b"\n"


def shard_path(path: Path, number: int) -> Path:
    return path.with_name(f"{path.stem}_{number:05d}{path.suffix}")


def offsets_path(ids: Path) -> Path:
    """`NAME_ids.npy` and `NAME.npy` both have their offsets in `NAME_offsets.npy`."""
    return ids.with_name(f"{ids.name.removesuffix('.npy').removesuffix('_ids')}_offsets.npy")


def existing_shards(path: Path) -> list[Path]:
    shards: list[Path] = []
    while shard_path(path, len(shards)).exists():
        shards.append(shard_path(path, len(shards)))
    return shards


class NpyFiles:
    """An array in one file or in shards, read by position."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.paths = list(paths)
        layouts = [_layout(path) for path in paths]
        self.id_bytes = layouts[0][1]
        for path, (_, id_bytes, _) in zip(paths, layouts, strict=True):
            if id_bytes != self.id_bytes:
                raise InputError(f"{path} has another type than the shard before it")
        self.data_starts = [start for start, _, _ in layouts]
        self._firsts = [0, *accumulate(length for _, _, length in layouts)]

    @classmethod
    def named(cls, path: Path) -> "NpyFiles":
        """That file or, where there is none, the shards that are numbered after it."""
        return cls([path] if path.exists() else existing_shards(path) or [path])

    def __len__(self) -> int:
        return self._firsts[-1]

    def locate(self, position: int) -> tuple[int, int]:
        """The shard that holds a position, and the position within it."""
        shard = min(bisect_right(self._firsts, position), len(self.paths)) - 1
        return shard, position - self._firsts[shard]

    def read(self, start: int, stop: int) -> bytes:
        parts = []
        while start < min(stop, len(self)):
            shard, within = self.locate(start)
            count = min(stop, self._firsts[shard + 1]) - start
            count = min(count, _LONGEST_READ // self.id_bytes)
            descriptor = os.open(self.paths[shard], os.O_RDONLY)
            try:
                place = self.data_starts[shard] + within * self.id_bytes
                parts.append(os.pread(descriptor, count * self.id_bytes, place))
            finally:
                os.close(descriptor)
            if len(parts[-1]) < count * self.id_bytes:
                raise InputError(f"{self.paths[shard]} shrank while it was being read")
            start += count
        return b"".join(parts)

    @property
    def dtype(self) -> str:
        return f"uint{8 * self.id_bytes}"

    def array(self, start: int, stop: int) -> "NDArray[Any]":
        import numpy

        return numpy.frombuffer(self.read(start, stop), f"<u{self.id_bytes}")


def _layout(path: Path) -> tuple[int, int, int]:
    """Where the data starts, the bytes of one item, and the number of items."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    with path.open("rb") as file:
        opening = file.read(10)
        if not opening.startswith(_MAGIC):
            raise InputError(f"{path} is not a .npy file")
        fields = _FIELDS.fullmatch(file.read(int.from_bytes(opening[8:], "little")))
        if opening[6:8] != b"\x01\x00" or not fields:
            raise InputError(
                f"{path} is not a one-dimensional array of integers, or its header is damaged"
            )
        start, item_bytes, length = file.tell(), int(fields[1]), int(fields[2])
    if (size := path.stat().st_size) != start + item_bytes * length:
        raise InputError(
            f"{path} is damaged: it has {size:,} bytes, but its header promises "
            f"{start + item_bytes * length:,}"
        )
    return start, item_bytes, length


class NpyWriter:
    """Appends items to a file, or to numbered shards. It is not valid `.npy` until `finish`."""

    def __init__(
        self, path: Path, item_bytes: int, shard_items: int | None = None, *, is_final: bool = False
    ) -> None:
        """`is_final` says that this run will not read the array again."""
        self.length = 0
        self._behind = files.WriteBehind() if is_final else None
        self._path, self._item_bytes, self._shard_items = path, item_bytes, shard_items
        self._capacity = shard_items or 1 << 62
        self._open: tuple[int, BinaryIO] | None = None

    def _shard(self, number: int) -> Path:
        if number >= limits.SHARDS:
            raise InputError(f"there would be over {limits.SHARDS:,} shards; raise --shard-tokens")
        return shard_path(self._path, number) if self._shard_items else self._path

    def _seek(self, position: int) -> tuple[BinaryIO, int]:
        """The file at an item's place, and how many bytes fit there."""
        number, within = divmod(position, self._capacity)
        if self._open is None or self._open[0] != number:
            self.close()
            descriptor = os.open(self._shard(number), os.O_RDWR | os.O_CREAT, 0o666)
            self._open = number, os.fdopen(descriptor, "r+b")
        self._open[1].seek(HEADER_BYTES + within * self._item_bytes)
        return self._open[1], (self._capacity - within) * self._item_bytes

    def append(self, data: bytes | memoryview) -> None:
        rest = memoryview(data)
        while rest:
            file, room = self._seek(self.length)
            self.length += file.write(rest[:room]) // self._item_bytes
            rest = rest[room:]
        if self._behind and self._open:
            self._behind.grew(self._shard(self._open[0]), self.length * self._item_bytes)

    def read(self, start: int, stop: int) -> Iterator[bytes]:
        """As much of that range as is on disk, also from an earlier run."""
        while start < stop:
            file, room = self._seek(start)
            data = file.read(min(room, (stop - start) * self._item_bytes, 1 << 22))
            if len(data) < self._item_bytes:
                return
            start += len(data) // self._item_bytes
            yield data

    def close(self) -> None:
        if self._open:
            (_, file), self._open = self._open, None
            file.close()

    def finish(self) -> list[Path]:
        paths: list[Path] = []
        for first in range(0, max(self.length, 1), self._capacity):
            length = min(self._capacity, self.length - first)
            file, _ = self._seek(first)
            file.truncate(HEADER_BYTES + length * self._item_bytes)
            file.seek(0)
            file.write(header(self._item_bytes, length))
            paths.append(self._shard(len(paths)))
        self.close()
        return paths
