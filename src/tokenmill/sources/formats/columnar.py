"""What Parquet and Arrow share: blocks out of Arrow's batches."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy
import pyarrow

from tokenmill import _kernel, limits
from tokenmill.errors import InputError
from tokenmill.sources.blobs import positioned_file
from tokenmill.sources.block import NULL, Block
from tokenmill.sources.cells import Cells
from tokenmill.sources.formats.rows import (
    CHAT_HINT,
    decoded,
    join_columns,
    match_column,
    no_column,
    row_too_long,
)
from tokenmill.sources.source import Source

_MARK_BYTES = 8  # that open a file

FieldPath = tuple[str, ...]


@contextmanager
def opened(source: Source, kind: str) -> Iterator[Any]:
    """The file for Arrow to read. Whatever it finds wrong there becomes an InputError."""
    blob = source.blob
    try:
        # Arrow reads a file of its own without the interpreter lock.
        with (
            pyarrow.OSFile(os.fsencode(blob.path))
            if blob.path
            else positioned_file(blob.read_at, blob.size)
        ) as file:
            yield file
    except (pyarrow.ArrowException, OSError, UnicodeError, OverflowError, MemoryError) as error:
        blob.check_unchanged()
        raise unreadable(source, kind, error) from None


def unreadable(source: Source, kind: str, cause: object) -> InputError:
    cause = " ".join(str(cause).split())
    return InputError(f"{source.label} cannot be read as {kind} ({cause}); fetch or write it again")


def refuse_joined(
    file: Any, source: Source, kind: str, unaccounted: int, seam: re.Pattern[bytes]
) -> None:
    """Of files joined by `cat`, Arrow reads the first one's data by the last one's footer.

    That footer leaves the files before it `unaccounted`, so a seam lies just before that offset.
    """
    if unaccounted <= 0:
        return
    start = max(unaccounted - 16 * limits.MIB, 0)
    file.seek(start)
    if seam.search(file.read(unaccounted - start + _MARK_BYTES)):
        raise InputError(
            f"{source.label} is several {kind} files joined end to end, which cannot be read as "
            "one; name the files themselves, or their folder"
        )


class Columns(NamedTuple):
    """Where the text and the other columns that are asked for stand in a schema."""

    source: Source
    texts: list[FieldPath]  # several are joined, or are the parts of a conversation
    others: dict[str, FieldPath]

    @classmethod
    def of(cls, schema: Any, source: Source, asked: Sequence[str]) -> "Columns":
        if source.is_chat:
            texts = _conversation_fields(schema, source)
        else:
            texts = [_text_field(schema, name, source) for name in source.reading.text_columns]
        others = {name: path for name in asked if (path := find_field(schema, name))}
        return cls(source, texts, others)

    @property
    def paths(self) -> list[FieldPath]:
        return list(dict.fromkeys([*self.texts, *self.others.values()]))

    def text_ends(self, batch: Any) -> Any:
        """Numbers that grow by each row's bytes of text, after one for the batch's start."""
        if self.source.is_chat:  # as if the rows were all of one size
            size = sum(_column(batch, path).nbytes for path in self.texts)
            return numpy.arange(batch.num_rows + 1) * size // max(batch.num_rows, 1)
        return sum(_row_ends(_strings(batch, path)).astype("i8") for path in self.texts)

    def load(self, batches: Sequence[Any], first_row: int) -> Block:
        values = {
            name: Cells([_column(batch, path) for batch in batches])
            for name, path in self.others.items()
        }
        if self.source.is_chat:
            block = Block.of([row for batch in batches for row in self._as_json(batch, first_row)])
        else:
            block = join_columns([self._text(path, batches, first_row) for path in self.texts])
        return replace(block, columns=values)

    def _as_json(self, batch: Any, first_row: int) -> Iterator[bytes]:
        names = [".".join(path) for path in self.texts]
        try:
            columns = [_column(batch, p).to_pylist(maps_as_pydicts="lossy") for p in self.texts]
        except UnicodeError:
            raise unreadable(
                self.source, "Arrow", f"malformed text from row {first_row + 1} on"
            ) from None
        for cells in zip(*columns, strict=True):
            yield json.dumps(_as_stated(dict(zip(names, cells, strict=True))), default=str).encode()

    def _text(self, path: FieldPath, batches: Sequence[Any], first_row: int) -> Block:
        source, parts = self.source, [_strings(batch, path) for batch in batches]
        block = Block(*_buffers(parts))
        if any(part.null_count for part in parts):
            nulls = (part.is_null().to_numpy(zero_copy_only=False) for part in parts)
            block = block.with_fate(_kernel.concatenate(nulls), NULL)
        if len(block.text) > limits.ROW_BYTES and max(map(len, block.texts())) > limits.ROW_BYTES:
            raise row_too_long(f"{source.label}: a row from row {first_row + 1} on")
        return decoded(block, source, first_row)


def _conversation_fields(schema: Any, source: Source) -> list[FieldPath]:
    from tokenmill.chat.conversation import columns_read, layout_of

    named = source.reading.column or ()
    fields = {name: find_field(schema, name) for name in columns_read(named)}
    for name in named or layout_of(schema.names) or ["messages"]:
        if fields[name] is None:
            raise no_column(name, schema.names, source)
    return [path for path in fields.values() if path]


def _as_stated(value: Any) -> Any:
    """Arrow gives each struct the keys of all the others, as nulls. A cell of CSV is bytes."""
    if isinstance(value, dict):
        return {key: _as_stated(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return list(map(_as_stated, value))
    return value.decode(errors="surrogateescape") if isinstance(value, bytes) else value


def _text_field(schema: Any, wanted: str, source: Source) -> FieldPath:
    if (path := find_field(schema, wanted)) is None:
        structs = [field for field in schema if pyarrow.types.is_struct(field.type)]
        inner = [f"{field.name}.{child.name}" for field in structs for child in field.type]
        raise no_column(wanted, [*schema.names, *inner], source)
    if schema.names.count(path[0]) > 1:
        raise InputError(f"{source.label} has two columns named {path[0]!r}; pick another")
    kind = schema.field(path[0]).type
    for name in path[1:]:
        kind = kind.field(name).type
    kind = kind.value_type if pyarrow.types.is_dictionary(kind) else kind
    if str(kind).removeprefix("large_").removesuffix("_view") not in ("string", "binary", "null"):
        raise InputError(
            f"{source.label}: the column {wanted!r} holds {kind}, not text; pick another with "
            "--column, or make text of it in Python"
            + CHAT_HINT
            * bool(re.match(r"\w*list<\w+: struct", str(kind)))
        )
    return path


def _strings(batch: Any, path: FieldPath) -> Any:
    """A text column, as strings that lie end to end."""
    values = _column(batch, path)
    if str(values.type).removeprefix("large_") in ("string", "binary"):
        return values  # a cast costs a slow import
    return values.cast(pyarrow.large_binary())


def _row_ends(texts: Any) -> Any:
    """Where each of an array's strings ends in its data, after where the first starts."""
    width = numpy.int64 if str(texts.type).startswith("large") else numpy.int32
    return numpy.frombuffer(
        texts.buffers()[1], width, len(texts) + 1, texts.offset * width().itemsize
    )


def regrouped(
    batches: Iterable[Any], columns: Columns, block_bytes: int
) -> Iterator[tuple[list[Any], int, int]]:
    """Slices of the batches, block by block, each with its rows and its bytes of text."""
    held: list[Any] = []
    rows = size = 0
    for batch in batches:
        if not batch.num_rows:
            continue
        # A row counts as some bytes more, since a block of very short ones must end sooner.
        ends, start = columns.text_ends(batch) + 16 * numpy.arange(batch.num_rows + 1), 0
        while start < batch.num_rows:
            full = int(ends.searchsorted(ends[start] + block_bytes - size))
            stop = min(max(full, start + 1), batch.num_rows)
            held.append(batch.slice(start, stop - start))
            rows, size, start = rows + stop - start, size + int(ends[stop] - ends[start]), stop
            if size >= block_bytes:
                yield held, rows, size
                held, rows, size = [], 0, 0
    if held:
        yield held, rows, size


def find_field(fields: Any, wanted: str) -> FieldPath | None:
    """A column that really has the name wins over a nested one."""
    fields = list(fields)
    if (name := match_column([field.name for field in fields], wanted)) is not None:
        return (name,)
    for field in fields:
        is_outer = pyarrow.types.is_struct(field.type) and wanted.startswith(f"{field.name}.")
        if is_outer and (rest := find_field(field.type, wanted[len(field.name) + 1 :])):
            return field.name, *rest
    return None


def _column(batch: Any, path: FieldPath) -> Any:
    values = batch.column(batch.schema.names.index(path[0]))
    for name in path[1:]:  # flattening makes a field null where its struct is
        values = values.flatten()[[field.name for field in values.type].index(name)]
    return values


def _buffers(parts: Sequence[Any]) -> tuple[bytes, bytes]:
    """Arrays of strings, as a block's text and row ends."""
    texts, row_ends, size = [], [], 0
    for part in filter(len, parts):
        ends, data = _row_ends(part).astype("i8"), part.buffers()[2]
        texts.append(data[ends[0] : ends[-1]] if data else b"")
        row_ends.append((ends[1:] + (size - ends[0])).data)
        size += len(texts[-1])
    return _kernel.concatenate(texts), _kernel.concatenate(row_ends)
