"""Arrow's files and streams, such as `save_to_disk` writes. A batch is in memory whole."""

import re
import struct
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

import pyarrow
import pyarrow.ipc

from tokenmill.sources.cutter import Cutter
from tokenmill.sources.formats import columnar
from tokenmill.sources.pieces import LazyBlock, Piece, one_range
from tokenmill.sources.source import Source

IS_SERIAL = True
piece_ranges = one_range

_SEAM = re.compile(rb"\0ARROW1(ARROW1\0\0|\xff{4})")  # a file's end, and then a file or a stream
_TAIL_BYTES = 10  # the footer's size, and ARROW1
_BLOCK = struct.Struct("<qi4xq")  # a message's offset, and the sizes of its header and its body


def blocks(piece: Piece, cutter: Cutter, columns: Sequence[str]) -> Iterator[LazyBlock]:
    source, done = piece.source, 0
    with columnar.opened(source, "Arrow") as file:
        for schema, batches in _tables(file, source):
            wanted = columnar.Columns.of(schema, source, columns)
            checked = (_checked(batch, wanted) for batch in batches)
            for held, rows, size in columnar.regrouped(checked, wanted, cutter.block_bytes):
                yield LazyBlock(partial(wanted.load, held, done), file.tell(), size)
                done += rows


def whole_rows(source: Source, cutter: Cutter) -> Iterator[object]:
    with columnar.opened(source, "Arrow") as file:
        for batch in chain.from_iterable(batches for _, batches in _tables(file, source)):
            batch.validate(full=True)
            yield from batch.to_pylist()


def _tables(file: Any, source: Source) -> Iterator[tuple[Any, Iterator[Any]]]:
    """A schema with its batches. Streams that were joined by `cat` give several."""
    options = pyarrow.ipc.IpcReadOptions(use_threads=False)
    if file.read(6) == b"ARROW1":
        reader = pyarrow.ipc.open_file(file, options=options)
        if not source.blob.is_remote:
            columnar.refuse_joined(file, source, "Arrow", _unaccounted(file), _SEAM)
        yield reader.schema, map(reader.get_batch, range(reader.num_record_batches))
        return
    position = 0
    while file.seek(position) is not None and file.read(1):
        file.seek(position)
        reader = pyarrow.ipc.open_stream(file, options=options)
        yield reader.schema, _to_end_marker(reader, file, source)
        position = file.tell()


def _unaccounted(file: Any) -> int:
    """The bytes between the last message that the footer lists and the footer.

    The footer is a FlatBuffer. Arrow has checked it by now, but does not show its offsets.
    """
    stop = file.seek(0, 2) - _TAIL_BYTES
    file.seek(stop)
    start: int = file.seek(stop - int.from_bytes(file.read(4), "little"))
    footer = file.read(stop - start)

    def number(at: int, size: int = 4) -> int:
        return int.from_bytes(footer[at : at + size], "little", signed=size == 4)

    table, end = number(0), 0
    fields = table - number(table)
    for slot in (8, 10):  # the lists of dictionaries and of batches
        if slot < number(fields, 2) and (offset := number(fields + slot, 2)):
            listed = table + offset + number(table + offset)
            messages = footer[listed + 4 :][: number(listed) * _BLOCK.size]
            end = max([end, *map(sum, _BLOCK.iter_unpack(messages))])
    return start - end


def _to_end_marker(reader: Any, file: Any, source: Source) -> Iterator[Any]:
    """Arrow takes the end of the file for the end of the stream."""
    position = file.tell()
    for batch in reader:
        position = file.tell()
        yield batch
    if file.tell() == position:
        raise columnar.unreadable(source, "Arrow", "its end marker is missing")


def _checked(batch: Any, wanted: columnar.Columns) -> Any:
    """Arrow trusts a file's offsets. Whether the text is UTF-8 is found out later, by row."""
    for name in dict.fromkeys(path[0] for path in wanted.paths):
        column = batch.column(batch.schema.names.index(name))
        column.validate()
        column.view(_as_bytes(column.type)).validate(full=True)
    return batch


def _as_bytes(kind: Any) -> Any:
    if pyarrow.types.is_struct(kind):
        return pyarrow.struct([field.with_type(_as_bytes(field.type)) for field in kind])
    return {"string": pyarrow.binary(), "large_string": pyarrow.large_binary()}.get(str(kind), kind)
