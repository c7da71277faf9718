"""Sources that a Python program holds."""

import io
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from tokenmill.runtime.progress import Advance
from tokenmill.runtime.resources import Runtime
from tokenmill.sources.blobs import LocalBlob, MemoryBlob
from tokenmill.sources.source import Reading, Source


def source_of_texts(texts: Iterable[str], runtime: Runtime) -> Source:
    """Strings from memory, each as a row."""
    path = runtime.scratch_file(".copy").absolute()
    with path.open("w", encoding="ascii") as file:
        for number, text in enumerate(texts):
            if not isinstance(text, str):
                raise TypeError(f"text {number} is {type(text).__name__}, where a str should be")
            file.write(f'{{"text": {json.dumps(text)}}}\n')
    reading = Reading(specials="text")
    return Source(LocalBlob.of(path, "texts"), "texts", "the iterator", "jsonl", None, reading)


def arrow_streams(
    tables: Iterable[Any],
    name: str,
    reading: Reading,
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
