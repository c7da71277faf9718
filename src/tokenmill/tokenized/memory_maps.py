"""Arrays as read-only memory maps, which a data loader can send to its workers."""

import ctypes
import mmap
import os
import weakref
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from tokenmill.errors import TokenmillError
from tokenmill.tokenized.npy import NpyFiles, shard_path

_LIBC = ctypes.CDLL(None, use_errno=True)
_LIBC.mmap.restype = ctypes.c_void_p
_LIBC.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64]
_LIBC.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
_MAP_FAILED = ctypes.c_void_p(-1).value


class _FileIdentity(NamedTuple):
    """All that a pickle holds of mapped files."""

    first: str
    shards: int
    stamp: int  # of the files' sizes and dates
    columns: int | None

    @classmethod
    def of(cls, paths: Sequence[Path], columns: int | None) -> "_FileIdentity":
        stamps = [(status.st_size, status.st_mtime_ns) for status in map(os.stat, paths)]
        stamp = zlib.crc32(repr(stamps).encode())
        return cls(os.path.abspath(paths[0]), len(paths), stamp, columns)

    def map_again(self) -> Any:
        first = Path(self.first)
        unnumbered = first.with_stem(first.stem.rpartition("_")[0] or first.stem)
        paths = [first, *(shard_path(unnumbered, number) for number in range(1, self.shards))]
        mapped = map_files(NpyFiles(paths, self.columns))
        if _FileIdentity.of(paths, self.columns) != self:
            raise TokenmillError(f"{first} has changed since it was opened; open the array again")
        return mapped


class _FileMap:
    """Python's `mmap` keeps a descriptor open for each map, and shards may be thousands."""

    def __init__(self, path: Path, columns: int | None) -> None:
        with path.open("rb") as file:
            self.size = os.fstat(file.fileno()).st_size
            self.address = _LIBC.mmap(
                None, self.size, mmap.PROT_READ, mmap.MAP_SHARED, file.fileno(), 0
            )
        if self.address == _MAP_FAILED:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(path))
        memory = (ctypes.c_char * self.size).from_address(self.address)
        weakref.finalize(memory, _LIBC.munmap, self.address, self.size).atexit = False
        self.buffer = memoryview(memory).toreadonly()  # NumPy keeps this alive, and so `memory`
        self.origin = _FileIdentity.of([path], columns)


class MappedArray(np.memmap[Any, Any]):
    """A NumPy memory map that is pickled as its file's name. So is any slice of it."""

    _mmap: _FileMap | None  # NumPy hands this on to views, and sets None in copies

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        is_copy = isinstance(found, MappedArray) and found._mmap is None
        return found.view(np.ndarray) if is_copy else found

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if array.shape == () else array.view(np.ndarray)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        if self._mmap is None:
            return self.view(np.ndarray).__reduce_ex__(protocol)
        position = self.ctypes.data - self._mmap.address
        layout = (self.dtype.str, position, self.shape, self.strides)
        return _view_again, (self._mmap.origin, *layout)


def _view(
    file: _FileMap,
    dtype: str,
    position: int,
    shape: tuple[int, ...],
    strides: tuple[int, ...] | None = None,
) -> MappedArray:
    # By way of `frombuffer`, which keeps the buffer read-only for all arrays that are made from it.
    whole = np.frombuffer(file.buffer, np.uint8)
    array = np.ndarray(shape, dtype, whole, position, strides).view(MappedArray)
    array._mmap, array.filename, array.offset, array.mode = file, file.origin.first, position, "r"
    return array


def _view_again(origin: _FileIdentity, *layout: Any) -> MappedArray:
    return _view(origin.map_again()._mmap, *layout)


def map_files(files: NpyFiles) -> "MappedArray | ShardedTokens":
    shards = []
    for number, (path, start) in enumerate(zip(files.paths, files.data_starts, strict=True)):
        file = _FileMap(path, files.columns)
        files.check_unchanged(number, path)
        shards.append(_view(file, files.dtype, start, ((file.size - start) // files.id_bytes,)))
    return (
        shards[0]
        if len(shards) == 1
        else ShardedTokens(shards, _FileIdentity.of(files.paths, None))
    )


class ShardedTokens:
    """Indexed like a read-only, one-dimensional array: by position, slice or array of positions."""

    ndim = 1

    def __init__(self, shards: Sequence[NDArray[Any]], origin: _FileIdentity | None = None) -> None:
        self._origin = origin
        self.shards = list(shards)
        self.dtype = shards[0].dtype
        self._firsts = np.cumsum([0, *map(len, shards)], dtype=np.int64)

    def __reduce__(self) -> tuple[Any, ...]:
        return (
            (_FileIdentity.map_again, (self._origin,))
            if self._origin
            else (type(self), (self.shards,))
        )

    def __len__(self) -> int:
        return int(self._firsts[-1])

    @property
    def shape(self) -> tuple[int]:
        return (len(self),)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            start, stop, step = index.indices(len(self))
            if step != 1:
                return self[np.arange(start, stop, step)]
            first, last = self._firsts[1:-1].searchsorted([start, max(start, stop)], "right")
            pairs = zip(self.shards[first : last + 1], self._firsts[first:].tolist(), strict=False)
            return np.concatenate(
                [np.asarray(shard)[max(start - at, 0) : max(stop - at, 0)] for shard, at in pairs]
            )
        positions = np.asarray(index)
        if positions.dtype.kind not in "iu":
            raise IndexError("shards are indexed by integers or a slice")
        positions = positions.astype(np.int64)
        if ((positions < -len(self)) | (positions >= len(self))).any():
            raise IndexError(f"an index is out of bounds for {len(self)} tokens")
        positions = positions % max(len(self), 1)
        owners = np.searchsorted(self._firsts, positions, side="right") - 1
        found = np.empty(positions.shape, self.dtype)
        for shard in np.unique(owners):
            here = owners == shard
            found[here] = self.shards[shard][positions[here] - self._firsts[shard]]
        return found[()]

    def windows(self, starts: NDArray[np.int64], length: int) -> NDArray[Any]:
        """The `length` tokens from each start, as rows."""
        rows = np.empty((len(starts), length), self.dtype)
        owners = self._firsts.searchsorted(starts, "right") - 1
        places = zip(owners.tolist(), (starts - self._firsts[owners]).tolist(), strict=True)
        for row, (owner, within) in enumerate(places):
            window = np.asarray(self.shards[owner])[within : within + length]
            is_whole = len(window) == length
            rows[row] = window if is_whole else self[starts[row] : starts[row] + length]
        return rows

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.concatenate(self.shards, dtype=dtype, casting="unsafe")
