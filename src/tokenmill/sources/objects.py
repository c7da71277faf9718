"""Rows that a Python program holds: a table, a `datasets.Dataset`, or an iterable of dicts.

A recipe names each as `python:KEY`. It is read once, into a scratch file that every pass can read.
"""

import io
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from datetime import date, time
from decimal import Decimal
from itertools import chain
from typing import Any

from tokenmill.errors import InputError
from tokenmill.limits import MIB
from tokenmill.runtime.progress import Advance
from tokenmill.runtime.resources import Runtime
from tokenmill.sources.blobs import MemoryBlob, scratch_copy
from tokenmill.sources.formats.json_rows import value_of
from tokenmill.sources.formats.rows import match_column
from tokenmill.sources.listing import File, Listing
from tokenmill.sources.source import ReadOptions, Source

OBJECT_PREFIX = "python:"

_BATCH_ROWS, _BATCH_BYTES = 1_000, 4 * MIB
_PATH_FORM = re.compile(r"[^\n]{0,999}(/\S*|\S[.:]\w+|\*\S*)|~\S*|\S*[?\[]\S*|-")


class TextForPathError(InputError):
    """Only Python's users can have meant the text itself, so only they get the right call."""

    def __init__(self, text: str, key: str) -> None:
        super().__init__(f"{text[:60]!r}: no such file or folder")
        self.advice = (
            f'{key} takes paths or rows, so give texts as [{{"text": text}} for text in texts]; '
            "train_from_iterator takes the texts themselves"
        )

    def __str__(self) -> str:
        return f"{self.message}; {self.advice}"


def specs_of(value: Any, key: str, objects: dict[str, object]) -> Any:
    """The sources that an argument names. Rows are put into `objects`, by their new names.

    What is no source comes back as it is, for the check of the options.
    """
    if isinstance(value, str | os.PathLike):
        path = os.fspath(value)
        if isinstance(value, str) and not (_PATH_FORM.fullmatch(path) or os.path.lexists(path)):
            raise TextForPathError(path, key)
        return [path]
    if isinstance(value, Mapping):
        raise InputError(
            f"{key} takes rows, not a mapping; give one split of a DatasetDict, as in "
            f'{key}=splits["train"], or columns as pyarrow.table(columns)'
        )
    for name, rows in objects.items():
        if value is (rows.given if isinstance(rows, _Rewound) else rows):
            return [name]
    if not _is_table(value):
        if isinstance(value, bytes) or not isinstance(value, Iterable):
            return value
        items = iter(sorted(value, key=str) if isinstance(value, Set) else value)
        if (first := next(items, None)) is None:
            return []
        if not isinstance(first, Mapping):
            found = (specs_of(item, key, objects) for item in chain([first], items))
            return [spec for each in found for spec in (each if type(each) is list else [each])]
        value = _Rewound(first, items) if items is value else value
    name = f"{OBJECT_PREFIX}{key}"
    name = f"{name}-{len(objects) + 1}" if name in objects else name
    objects[name] = value
    return [name]


class _Rewound(Iterator[Any]):
    """An iterator whose first item has been looked at."""

    def __init__(self, first: Any, given: Iterator[Any]) -> None:
        self.given, self._items = given, chain([first], given)

    def __next__(self) -> Any:
        return next(self._items)


def _is_table(value: Any) -> bool:
    """A `datasets.Dataset` under a transform gives other rows than its table holds."""
    if hasattr(value, "flatten_indices"):
        return bool(value.format["type"] != "custom")
    is_column = hasattr(value, "type") or hasattr(value, "dtype")
    return hasattr(value, "__arrow_c_stream__") and not is_column


def list_object(
    name: str, reading: ReadOptions, columns: Sequence[str] | None, runtime: Runtime
) -> Listing:
    if name not in runtime.objects:
        raise InputError(
            f"{name} stands for rows that a Python program gave; give them again to build_dataset, "
            "or name a file in its place"
        )
    if isinstance(rows := runtime.objects[name], Listing):
        return rows
    if rows is None:
        raise InputError(f"{name} is an iterator, which --limit can read only once; give a list")
    with runtime.reporter.stage("take rows", reading.limit) as advance:
        if _is_table(rows):
            format, chunks = "arrow", arrow_streams(_tables(rows), name, reading, columns, advance)
        else:
            format, chunks = "jsonl", _json_lines(rows, name, reading, advance)
        copy = scratch_copy(chunks, name, runtime.scratch_file(".copy"))
    listing = Listing([File(copy, name)], format=format)
    if isinstance(rows, Iterator):
        runtime.objects[name] = None if reading.limit else listing
    return listing


def _tables(rows: Any) -> Iterator[Any]:
    import pyarrow

    if hasattr(rows, "flatten_indices"):
        yield from rows.with_format("arrow").iter(_BATCH_ROWS)
        return
    try:
        batches = pyarrow.RecordBatchReader.from_stream(rows)
    except pyarrow.ArrowException as error:
        raise InputError(f"Arrow cannot read that table ({error}); give only its text") from None
    for batch in batches:
        step = max(batch.num_rows * _BATCH_BYTES // max(batch.nbytes, _BATCH_BYTES), 1)
        for start in range(0, batch.num_rows, step):
            yield pyarrow.Table.from_batches([batch.slice(start, step)])


def _json_lines(rows: Any, name: str, reading: ReadOptions, advance: Advance) -> Iterator[bytes]:
    """Until their text passes the limit. A row's line has the row's number, for messages."""
    encode, size = json.JSONEncoder(default=_as_json, skipkeys=True).encode, 0
    for number, row in enumerate(rows, 1):
        if not isinstance(row, Mapping):
            raise InputError(
                f"{name}: row {number} is {type(row).__name__}, where a dict should be"
            )
        yield (line := f"{encode(row)}\n".encode())
        if reading.limit is None:
            advance(len(line))
            continue
        keys = [key for key in row if isinstance(key, str)]
        texts = (value_of(dict(row), match_column(keys, c) or c) for c in reading.text_columns)
        added = sum(len(text) for text in texts if isinstance(text, str | bytes)) or 1
        added = len(line) - 1 if reading.chat else added
        advance(added)
        if (size := size + added) > reading.limit:
            return


def _as_json(value: Any) -> Any:
    """What has no form in JSON becomes an object, so that it cannot pass for text."""
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")  # the reader refuses or replaces those
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal):
        return str(value)
    if isinstance(value, Mapping | Set):
        return dict(value) if isinstance(value, Mapping) else sorted(value, key=str)
    return value.tolist() if hasattr(value, "tolist") else {"type": type(value).__name__}


def arrow_streams(
    tables: Iterable[Any],
    name: str,
    reading: ReadOptions,
    columns: Sequence[str] | None,
    advance: Advance,
) -> Iterator[bytes]:
    """The wanted columns of Arrow's tables, until their text passes the limit.

    Each table is a stream of its own, since the schemas of two may differ.
    """
    import pyarrow.ipc

    from tokenmill.sources.formats.columnar import Columns

    size, source = 0, Source(MemoryBlob(name, 0, None, b""), name, name, "arrow", None, reading)
    for table in tables:
        if columns is not None:
            wanted = Columns.of(table.schema, source, columns)
            table = table.select(list(dict.fromkeys(path[0] for path in wanted.paths)))
            ends = (wanted.text_ends(batch) for batch in table.to_batches() if batch.num_rows)
            size += (added := sum(int(each[-1] - each[0]) for each in ends))
            advance(added)
        with pyarrow.ipc.new_stream(stream := io.BytesIO(), table.schema) as writer:
            writer.write_table(table)
        yield stream.getvalue()
        if reading.limit is not None and size > reading.limit:
            return
