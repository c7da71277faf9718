"""A column's values for a block's documents, kept as they were read until someone asks for them."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, time
from decimal import Decimal
from functools import cached_property
from itertools import groupby
from typing import Any

from tokenmill import _kernel, limits


@dataclass(frozen=True)
class Cells(Sequence[Any]):
    """As a sequence, it gives a Python object for each document."""

    # Each is one of Arrow's arrays, or else bytes: JSON values with commas between them.
    parts: Sequence[Any]

    @classmethod
    def of(cls, values: Sequence[object]) -> "Cells":
        return cls([json.dumps(values)[1:-1].encode()])

    @classmethod
    def joined(cls, columns: Iterable["Cells"]) -> "Cells":
        parts: list[Any] = []
        every = (part for cells in columns for part in cells.parts if len(part))
        for is_json, run in groupby(every, lambda part: isinstance(part, bytes)):
            alike = list(run)
            parts += [b",".join(alike)] if is_json else alike
        return cls(parts)

    def first(self, count: int) -> "Cells":
        parts = []
        for part in self.parts:
            if not count:
                break
            if isinstance(part, bytes):
                bounds, _, _ = _kernel.json_outline(part + b"]", _kernel.JsonState.after_bracket)
                stops = memoryview(bounds).cast("Q")[1::2][:count]
                parts.append(part[: stops[-1] if stops else 0])
                count -= len(stops)
            else:
                parts.append(part[:count])
                count -= len(parts[-1])
        return Cells(parts)

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, index: Any) -> Any:
        return self._values[index]

    @cached_property
    def _values(self) -> list[Any]:
        return [
            value
            for part in self.parts
            for value in (_json_values if isinstance(part, bytes) else _arrow_values)(part)
        ]

    def arrays(self) -> Iterator[Any]:
        """As Arrow's arrays, of any types. JSON's strings, numbers and truths are all strings."""
        for part in self.parts:
            yield from _json_arrays(part) if isinstance(part, bytes) else [part]


def json_number(digits: str) -> int | float:
    return int(digits) if len(digits) < 100 else float(digits)  # `int` refuses very long ones


def _json_values(values: bytes) -> Any:
    return json.loads(f"[{values.decode(errors='replace')}]", parse_int=json_number)


def _json_arrays(values: bytes) -> Iterator[Any]:
    from pyarrow import Array, large_list, large_string, py_buffer, struct

    text, runs = _kernel.json_cells(values, limits.NESTING)
    for run in runs:
        kind, strings = run.kind, run.strings
        buffers = [py_buffer(strings.validity), py_buffer(strings.offsets), py_buffer(text)]
        array = Array.from_buffers(large_string(), len(strings), buffers)
        if kind is _kernel.CellKind.lists:
            buffers = [py_buffer(run.lists.validity), py_buffer(run.lists.offsets)]
            array = Array.from_buffers(
                large_list(array.type), len(run.lists), buffers, children=[array]
            )
        elif kind is _kernel.CellKind.objects:
            array = Array.from_buffers(struct([]), len(run.lists), [py_buffer(run.lists.validity)])
        if len(array):
            yield array


def _arrow_values(array: Any) -> list[object]:
    """As JSON would hold them. A float32 is the shortest decimal that it stands for."""
    import pyarrow

    kind = array.type.value_type if pyarrow.types.is_dictionary(array.type) else array.type
    if getattr(kind, "unit", None) == "ns" and pyarrow.types.is_timestamp(array.type):
        array = array.cast(pyarrow.timestamp("us", kind.tz), safe=False)
    values: list[Any] = array.to_pylist()
    if kind in (pyarrow.float32(), pyarrow.float16()):
        narrow = kind.to_pandas_dtype()
        return [None if value is None else float(str(narrow(value))) for value in values]
    match next((value for value in values if value is not None), None):
        case date() | time():
            return [None if value is None else value.isoformat() for value in values]
        case Decimal():
            return [None if value is None else str(value) for value in values]
        case bytes():
            return [None if value is None else value.decode(errors="replace") for value in values]
    return values
