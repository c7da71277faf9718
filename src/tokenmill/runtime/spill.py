"""A scratch file of numbered groups of bytes, any of which can be read alone.

The groups lie back to back. Their bounds follow as uint64, the last one first, so that each has a
known distance from the file's end.
"""

import os
from array import array
from collections.abc import Iterable
from itertools import accumulate, pairwise
from pathlib import Path


def write_groups(path: Path, groups: Iterable[bytes | memoryview]) -> Path:
    with path.open("wb") as file:
        bounds = array("Q", accumulate(map(file.write, groups), initial=0))
        file.write(bounds[::-1])
    return path


def slices(data: memoryview, bounds: Iterable[int]) -> Iterable[memoryview]:
    return (data[start:stop] for start, stop in pairwise(bounds))


def read_group(path: Path, number: int) -> bytes:
    file = os.open(path, os.O_RDONLY)  # a file object would take several times as long
    try:
        os.lseek(file, -8 * (number + 2), os.SEEK_END)
        stop, start = array("Q", os.read(file, 16))
        return os.pread(file, stop - start, start)
    finally:
        os.close(file)
