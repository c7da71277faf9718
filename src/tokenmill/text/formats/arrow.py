"""Arrow's files and streams, such as `save_to_disk` writes. A batch is in memory whole."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, count
from typing import Any

import pyarrow
import pyarrow.ipc

from tokenmill.text import pieces
from tokenmill.text.content import RemoteFile
from tokenmill.text.cutting import Cutter
from tokenmill.text.formats import columnar
from tokenmill.text.pieces import LazyBlock, Piece, one_range
from tokenmill.text.source import Source

IS_SERIAL = True
piece_ranges = one_range

_MOST_ROWS = 1 << 16  # in a block
_END = b"\0ARROW1"
_SEAMS = (_END + b"ARROW1\0\0", _END + b"\xff\xff\xff\xff")  # then a file, or a stream


def blocks(piece: Piece, cutter: Cutter, columns: Sequence[str]) -> Iterator[LazyBlock]:
    source, done = piece.source, 0
    with columnar.opened(source, "Arrow") as file:
        for schema, batches in _tables(file, source):
            wanted = columnar.Columns.of(schema, source, columns)
            checked = (_checked(batch, wanted) for batch in batches)
            seams = count(_MOST_ROWS, _MOST_ROWS)
            for held, rows, size in columnar.regrouped(checked, wanted, seams, pieces.BLOCK_BYTES):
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
        _refuse_joined(file, source)
        reader = pyarrow.ipc.open_file(file, options=options)
        yield reader.schema, map(reader.get_batch, range(reader.num_record_batches))
        return
    position = 0
    while file.seek(position) is not None and file.read(1):
        file.seek(position)
        reader = pyarrow.ipc.open_stream(file, options=options)
        yield reader.schema, _to_end_marker(reader, file, source)
        position = file.tell()


def _refuse_joined(file: Any, source: Source) -> None:
    """Of files joined by `cat`, Arrow reads the first one's batches by the last one's footer."""
    window = b""
    while not isinstance(source.content, RemoteFile) and (data := file.read(pieces.BLOCK_BYTES)):
        window = window[-len(_SEAMS[0]) :] + data
        if _END in window and any(seam in window for seam in _SEAMS):
            raise columnar.joined(source, "Arrow")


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
