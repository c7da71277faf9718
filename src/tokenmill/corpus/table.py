"""What is known of every document while copies are sought: columns in scratch files.

The table has a row for each *segment*: a document, or one block's part of a longer one. A row's
number is the document's number, which follows the order of the text.
"""

import os
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy
from numpy.typing import NDArray

from tokenmill import _kernel
from tokenmill.corpus.reasons import REASONS
from tokenmill.runtime.resources import Runtime

Column = NDArray[Any]

# A fate is the number of a split in its selection, whose own split is 0, or else one of these.
FIRST_REASON = 1 << 31
FATES = {reason: FIRST_REASON + number for number, reason in enumerate(REASONS)}

TAIL_FATE = 1  # the validation split is the first that is held out

ABSENT, HELD_OUT, TRAINING = range(3)  # a document's role in the search for copies

SEGMENT = numpy.dtype(
    [
        ("row", "i8"),  # in its file
        ("file", "u4"),
        ("start", "u4"),  # this and `stop`: in its block, as `Block.select` counts
        ("stop", "u4"),
        ("fate", "u4"),
        ("item", "u4"),  # the benchmark's item that it holds
        ("role", "u1"),
        ("continues", "?"),  # whether it shares the fingerprints and the fate of the one before
        ("is_counted", "?"),  # whether it is a document's first
        ("has_text", "?"),
        ("reaches_tail", "?"),  # in a stream, whether it ends in the tail that is held out
    ]
)
# A dropped document. All but the rows are numbers of names, and a negative number is null.
DROPPED = numpy.dtype(
    [
        (name, "i8")
        for name in (
            *("split", "source", "row", "reason"),
            *("matched_corpus", "matched_split", "matched_source", "matched_row"),
        )
    ]
)
_KINDS = {
    "segments": SEGMENT,
    "hashes": numpy.dtype(("u8", 2)),
    "signatures": numpy.dtype(("u8", _kernel.SIGNATURE_BYTES // 8)),
}


@dataclass(frozen=True)
class ColumnFile:
    path: Path
    kind: numpy.dtype[Any]

    def __len__(self) -> int:
        return self.path.stat().st_size // self.kind.itemsize

    def read(self, rows: range) -> Column:
        return numpy.fromfile(self.path, self.kind, len(rows), "", rows.start * self.kind.itemsize)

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


def new_table(columns: Iterable[str], runtime: Runtime) -> Table:
    return {name: ColumnFile.new(_KINDS[name], runtime) for name in columns}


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
