"""A split in the form that the `Trainer` of `transformers` takes."""

import operator
from collections.abc import Iterator, Sequence
from typing import SupportsIndex

import numpy as np

from tokenmill.tokenized.rows import Integers, PackedRows, Windows

_TOKENS_AT_ONCE = 1 << 20


class Examples:
    """A sequence of rows, each a dict of `input_ids`, `labels` and `position_ids`.

    Positions start again with each document, from which `transformers` keeps their attention
    apart. It does so only without an `attention_mask`, so there is none.
    """

    def __init__(self, rows: Windows | PackedRows) -> None:
        self._rows = rows
        self._numbers: Sequence[int] | Integers = range(len(rows))
        if isinstance(rows, Windows):
            self._numbers = _with_targets(rows)

    def __len__(self) -> int:
        return len(self._numbers)

    def __iter__(self) -> Iterator[dict[str, Integers]]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, row: SupportsIndex) -> dict[str, Integers]:
        index = operator.index(row)
        if not -len(self) <= index < len(self):
            raise IndexError(f"there is no row {index} among {len(self):,}")
        rows = self._rows.take(np.array([self._numbers[index]]))
        return {name: values[0] for name, values in rows.for_trainer().items()}

    def __repr__(self) -> str:
        return f"<Examples: {len(self):,} rows of {self._rows.length:,} tokens>"


def _with_targets(windows: Windows) -> Sequence[int] | Integers:
    """A window may lie within a long prompt, and a batch of only such would have a loss of NaN."""
    if windows.mask is None:
        return range(len(windows))
    numbers = np.arange(len(windows))
    groups = np.array_split(numbers, min(len(windows.ids) // _TOKENS_AT_ONCE + 1, len(numbers)))
    labels = (windows.take(group).for_trainer()["labels"] for group in groups)
    return numbers[np.concatenate([(each >= 0).any(axis=1) for each in labels])]
