"""Copies a slice of a source, or a streamed dataset, into a local file that can be read twice."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

from tokenmill import _kernel
from tokenmill.errors import InputError
from tokenmill.runtime.resources import Runtime
from tokenmill.text.block import Block
from tokenmill.text.cutting import Boundaries
from tokenmill.text.pieces import Piece
from tokenmill.text.reader import Reader
from tokenmill.text.source import Reading, Source


def first_bytes(
    sources: Sequence[Source], limit: int, end_of_text: str | None, runtime: Runtime
) -> list[Source]:
    """The whole documents among the first `limit` bytes of text. No more than that is read."""
    specials = [(end_of_text.encode(), 0, False)] if end_of_text else []
    splitter = _kernel.Splitter(_kernel.Pattern.gpt2, specials, 0)
    boundaries = Boundaries(splitter, end_of_text.encode() if end_of_text else None)
    taken: list[Source] = []
    left = limit
    with runtime.reporter.stage("read slice", limit) as advance:
        for source in filter(lambda source: source.size, sources):
            blocks = Reader([Piece(0, 0, source, source.size)], runtime).blocks(boundaries)
            spool = _Spool(source, left, runtime)
            if source.has_rows:
                spool.take_rows(blocks)
            else:
                spool.take_text(blocks, boundaries, may_cut=not taken)
            advance(left - spool.left)
            left = spool.left
            taken += spool.result()
            if spool.is_full:
                break
    if not taken and any(source.size for source in sources):
        raise _too_small(sources[0].label, limit)
    return taken


def spool_batches(
    batches: Any, name: str, revision: str | None, reading: Reading, runtime: Runtime
) -> Source:
    """The text column of a stream of Arrow batches, up to the limit if there is one."""
    from tokenmill.text.formats.parquet import load_column

    placeholder = runtime.scratch_file(".spool")
    placeholder.touch()
    source = Source(placeholder, name, name, "parquet", None, reading, revision)
    spool = _Spool(source, reading.limit or 1 << 62, runtime)
    with runtime.reporter.stage("stream rows", reading.limit) as advance, closing(batches):

        def blocks() -> Iterator[Block]:
            rows = 0
            for batch in batches:
                block = load_column(batch.column(0), source, rows)
                rows += batch.num_rows
                advance(len(block.text))
                yield block

        spool.take_rows(blocks())
    if spool.is_full and not spool.result():
        raise _too_small(name, spool.left)
    return (spool.result() or [source])[0]


def spool_texts(texts: Iterable[str], runtime: Runtime) -> Source:
    """Strings from memory, each as a row."""
    path = runtime.scratch_file(".spool").absolute()
    with path.open("w", encoding="ascii") as file:
        for number, text in enumerate(texts):
            if not isinstance(text, str):
                raise TypeError(f"text {number} is {type(text).__name__}, where a str should be")
            file.write(f'{{"text": {json.dumps(text)}}}\n')
    return Source(path, "texts", "the iterator", "jsonl", None, Reading())


def _too_small(label: str, limit: int) -> InputError:
    return InputError(f"{label}: no document fits in --limit {limit}; raise the limit")


class _Spool:
    def __init__(self, source: Source, left: int, runtime: Runtime) -> None:
        self.left = left
        self.is_full = False
        self._source, self._runtime = source, runtime
        self._path = runtime.scratch_file(".spool").absolute()
        self._has_text = False

    def result(self) -> list[Source]:
        if not self._has_text:
            return []
        # The copy is clean UTF-8, with its line ends already as they were asked for.
        kind = "parquet" if self._source.has_rows else "text"
        return [
            replace(
                self._source, content=self._path, format=kind, compression=None, reading=Reading()
            )
        ]

    def take_rows(self, blocks: Iterable[Block]) -> None:
        import pyarrow
        import pyarrow.parquet

        schema = pyarrow.schema([("text", pyarrow.large_binary())])
        with pyarrow.parquet.ParquetWriter(
            self._path, schema, compression="lz4", use_dictionary=False, write_statistics=False
        ) as writer:
            for block in blocks:
                if len(block.text) > self.left:
                    fitting = sum(
                        end <= self.left for end in memoryview(block.row_ends or b"").cast("Q")
                    )
                    block, self.is_full = block.select([(0, fitting)]), True
                if len(block):
                    with block.decoding():
                        block.text.decode()
                    buffers = [
                        None,
                        *map(pyarrow.py_buffer, (bytes(8) + (block.row_ends or b""), block.text)),
                    ]
                    column = pyarrow.Array.from_buffers(pyarrow.large_binary(), len(block), buffers)
                    writer.write_batch(pyarrow.RecordBatch.from_arrays([column], schema=schema))
                    self.left -= len(block.text)
                    self._has_text = True
                if self.is_full:
                    return

    def take_text(self, blocks: Iterable[Block], boundaries: Boundaries, *, may_cut: bool) -> None:
        size = document_end = last_cut = 0
        with self._path.open("wb") as file:
            for block in blocks:
                with block.decoding():
                    block.text.decode()
                room = self.left - size
                text = block.text[:room]
                if boundaries.end_of_text and (found := text.rfind(boundaries.end_of_text)) >= 0:
                    document_end = size + found + len(boundaries.end_of_text)
                file.write(text)
                if len(block.text) > room:
                    self.is_full = True
                    cuts = (
                        boundaries.splitter.find_cut(block.text, max(room - (1 << i), 0), room + 1)
                        for i in range(32)
                    )
                    last_cut = size + next(filter(None, cuts), 0)
                    break
                size += len(text)
            if self.is_full:
                size = document_end or (last_cut if may_cut else 0)
                if size and not document_end:
                    self._runtime.reporter.notice(
                        f"{self._source.label}: no document ends within --limit, so it is cut "
                        "between words"
                    )
                file.truncate(size)
        self.left -= size
        self._has_text = size > 0
