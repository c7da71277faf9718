"""`.npy` files of unsigned integers or booleans, written and read without NumPy or mmap."""

import os
import re
import threading
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

from tokenmill import _kernel, limits
from tokenmill.errors import InputError, TokenmillError

if TYPE_CHECKING:
    from numpy.typing import NDArray

HEADER_BYTES = 128  # for any length, so the header can be written last
# File systems let one thread write to a file at a time. Past so many, a thread maps its part.
QUEUED_WRITERS = 4
_SEARCHED_AT_ONCE = 4096
_MAGIC = b"\x93NUMPY"
_FIELDS = re.compile(
    rb"\{'descr': '(<[ui][248]|\|[ub]1)', 'fortran_order': False, "
    rb"'shape': \((\d{1,19}),(?: (\d))?\), \} *\n"
)


def header(item_bytes: int, *shape: int, is_bool: bool = False) -> bytes:
    kind = "|b1" if is_bool else "|u1" if item_bytes == 1 else f"<u{item_bytes}"
    fields = f"{{'descr': '{kind}', 'fortran_order': False, 'shape': {shape}, }}"
    return _MAGIC + b"\x01\x00\x76\x00" + fields.ljust(HEADER_BYTES - 11).encode() + b"\n"


def shard_path(path: Path, number: int) -> Path:
    return path.with_name(f"{path.stem}_{number:05d}{path.suffix}")


def companion_path(ids: Path, name: str) -> Path:
    """`NAME_ids.npy` and `NAME.npy` both have their offsets in `NAME_offsets.npy`, and so on."""
    return ids.with_name(f"{ids.name.removesuffix('.npy').removesuffix('_ids')}_{name}.npy")


def existing_files(path: Path) -> list[Path]:
    """That file or, where there is none, the shards that are numbered after it."""
    shards = (shard_path(path, number) for number in range(limits.SHARDS))
    return [path] if path.exists() else list(takewhile(Path.exists, shards))


class NpyFiles:
    """An array in one file or in shards, read by position."""

    def __init__(self, paths: Sequence[Path], columns: int | None = None) -> None:
        """A table must have so many `columns`, and is read as if it were flat."""
        self.paths, self.columns = list(paths), columns
        layouts = [_layout(path, columns) for path in paths]
        self.id_bytes, self.dtype = layouts[0].item_bytes, layouts[0].dtype
        for path, layout in zip(paths, layouts, strict=True):
            if layout.dtype != self.dtype:
                raise InputError(f"{path} has another type than the shard before it")
        self.data_starts = [layout.data_start for layout in layouts]
        self._probed: dict[int, int] = {}
        self._firsts = [0, *accumulate(layout.items for layout in layouts)]
        self._names = list(map(os.fsencode, paths))
        self._dates = [path.stat().st_mtime_ns for path in paths]

    def check_unchanged(self, shard: int, file: Path | bytes | int) -> None:
        """Files are opened anew for each read or map, and a rebuild may have come between."""
        if os.stat(file).st_mtime_ns != self._dates[shard]:
            raise TokenmillError(
                f"{self.paths[shard]} has changed since it was opened; open the array again"
            )

    @classmethod
    def named(cls, path: Path) -> "NpyFiles":
        files = cls(existing_files(path) or [path])
        if files.id_bytes == 1:
            raise InputError(f"{path} holds {files.dtype}, and not ids")
        return files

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
            place = self.data_starts[shard] + within * self.id_bytes
            parts.append(_kernel.read_at(self._names[shard], place, count * self.id_bytes))
            self.check_unchanged(shard, self._names[shard])
            if len(parts[-1]) < count * self.id_bytes:
                raise InputError(f"{self.paths[shard]} shrank while it was being read")
            start += count
        return b"".join(parts)

    def first_at_least(self, value: int, stride: int = 1) -> int:
        """The index of the first such item, in a table whose first of `stride` columns ascends."""
        low, high = 0, len(self) // stride
        while high - low > _SEARCHED_AT_ONCE:
            middle = (low + high) // 2
            if middle not in self._probed:  # Every search begins with the same few items.
                self._probed[middle] = int(self.array(middle * stride, middle * stride + 1)[0])
            low, high = (middle + 1, high) if self._probed[middle] < value else (low, middle)
        items = self.array(low * stride, high * stride)[::stride]
        return low + int(items.searchsorted(items.dtype.type(value)))

    def array(self, start: int, stop: int) -> "NDArray[Any]":
        import numpy

        return numpy.frombuffer(self.read(start, stop), self.dtype)

    def __getitem__(self, items: slice) -> "NDArray[Any]":
        return self.array(items.start, items.stop)


class _Layout(NamedTuple):
    data_start: int
    item_bytes: int
    dtype: str
    items: int


def _layout(path: Path, columns: int | None) -> _Layout:
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    with path.open("rb") as file:
        opening = file.read(10)
        if not opening.startswith(_MAGIC):
            raise InputError(f"{path} is not a .npy file")
        fields = _FIELDS.fullmatch(file.read(int.from_bytes(opening[8:], "little")))
        if opening[6:8] != b"\x01\x00" or not fields or int(fields[3] or 0) != (columns or 0):
            shape = f"a table with {columns} columns" if columns else "a one-dimensional array"
            raise InputError(f"{path} is not {shape} of integers, or its header is damaged")
        start, item_bytes, length = file.tell(), int(fields[1][2:]), int(fields[2]) * (columns or 1)
    if (size := path.stat().st_size) != start + item_bytes * length:
        raise InputError(
            f"{path} is damaged: it has {size:,} bytes, but its header promises "
            f"{start + item_bytes * length:,}"
        )
    dtype = "bool" if fields[1] == b"|b1" else f"uint{8 * item_bytes}"
    return _Layout(start, item_bytes, dtype, length)


class NpyWriter:
    """Writes items by position, from any thread, to a file or to numbered shards.

    They are not valid `.npy` until `finish`.
    """

    def __init__(self, path: Path, item_bytes: int, shard_items: int | None = None) -> None:
        self.item_bytes = item_bytes
        self._path, self._shard_items = path, shard_items
        self._queue = threading.Semaphore(QUEUED_WRITERS)
        self._capacity = shard_items or 1 << 62

    def _shard(self, number: int) -> Path:
        if number >= limits.SHARDS:
            raise InputError(f"there would be over {limits.SHARDS:,} shards; raise --shard-tokens")
        return shard_path(self._path, number) if self._shard_items else self._path

    def _places(self, start: int, stop: int) -> Iterator[tuple[Path, int, int]]:
        """Each file that holds some of the items, with their offset and their size there."""
        while start < stop:
            number, within = divmod(start, self._capacity)
            count = min(self._capacity - within, stop - start)
            yield (
                self._shard(number),
                HEADER_BYTES + within * self.item_bytes,
                count * self.item_bytes,
            )
            start += count

    def write(self, start: int, data: bytes | memoryview) -> None:
        rest = memoryview(data)
        for path, offset, size in self._places(start, start + len(rest) // self.item_bytes):
            is_queued = self._queue.acquire(blocking=False)
            try:
                _kernel.write_at(os.fsencode(path), offset, rest[:size], not is_queued)
            finally:
                if is_queued:
                    self._queue.release()
            rest = rest[size:]

    def read(self, start: int, stop: int) -> bytes:
        """As much of that range as is on disk, also from an earlier run."""
        parts = []
        for path, offset, size in self._places(start, stop):
            with suppress(FileNotFoundError):
                parts.append(_kernel.read_at(os.fsencode(path), offset, size))
        return b"".join(parts)

    def finish(self, length: int, *, is_bool: bool = False) -> NpyFiles:
        places = list(self._places(0, length)) or [(self._shard(0), HEADER_BYTES, 0)]
        for path, _, size in places:
            with _opened(path) as file:
                file.truncate(HEADER_BYTES + size)
                file.write(header(self.item_bytes, size // self.item_bytes, is_bool=is_bool))
        return NpyFiles([path for path, _, _ in places])


def _opened(path: Path) -> BinaryIO:
    """For writing, without losing what other threads have written."""
    return os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, 0o666), "wb")
