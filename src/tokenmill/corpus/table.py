"""What is known of every document while duplicates are sought: columns in scratch files.

A row's number is its document's, and follows the order of the text.
"""

import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy
from numpy.typing import NDArray

from tokenmill.runtime.resources import Runtime

Column = NDArray[Any]

ABSENT, HELD_OUT, TRAINING = range(3)  # a document's role in the search for duplicates

DOCUMENT = numpy.dtype([("fate", "u1"), ("role", "u1"), ("has_text", "?")])


@dataclass(frozen=True)
class ColumnFile:
    path: Path
    kind: numpy.dtype[Any]

    def __len__(self) -> int:
        return self.path.stat().st_size // self.kind.itemsize

    def read(self, rows: range) -> Column:
        values = numpy.empty(len(rows), self.kind)
        with self.path.open("rb") as file:  # `numpy.fromfile` would hold the interpreter lock
            file.seek(rows.start * self.kind.itemsize)
            return values[: file.readinto(values.data) // self.kind.itemsize]

    def take(self, rows: Column) -> Column:
        """Scattered rows. They are not mapped, since mapped pages count as memory."""
        distinct, order = numpy.unique(rows, return_inverse=True)
        size = self.kind.itemsize
        with self.path.open("rb", buffering=0) as file:
            found = [os.pread(file.fileno(), size, row * size) for row in distinct.tolist()]
        return numpy.frombuffer(b"".join(found), self.kind)[order]

    def write(self, first_row: int, values: Column) -> None:
        with self.path.open("r+b") as file:
            file.seek(first_row * self.kind.itemsize)
            file.write(values.data)

    @classmethod
    def new(cls, kind: Any, runtime: Runtime) -> "ColumnFile":
        (path := runtime.scratch_file(".column").absolute()).touch()
        return cls(path, numpy.dtype(kind))


Table = dict[str, ColumnFile]


def new_table(columns: Mapping[str, Any], runtime: Runtime) -> Table:
    return {name: ColumnFile.new(kind, runtime) for name, kind in columns.items()}


def concatenate(tables: Sequence[Table]) -> Table:
    """The first table takes the rows of the others, which are deleted."""
    first, *others = tables
    for name, column in first.items():
        with column.path.open("ab") as file:
            for other in others:
                with other[name].path.open("rb") as part:
                    shutil.copyfileobj(part, file)
                other[name].path.unlink()
    return first
