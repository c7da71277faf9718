"""Copies a slice of a source, or a streamed dataset, into a local file that can be read twice."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from tokenmill.errors import InputError
from tokenmill.runtime.resources import Runtime
from tokenmill.sources import bundles
from tokenmill.sources.blobs import LocalBlob
from tokenmill.sources.block import BAD_ROW, Block
from tokenmill.sources.cutting import Boundaries, Cutter
from tokenmill.sources.formats import format_of
from tokenmill.sources.pieces import whole
from tokenmill.sources.source import Reading, Source, Spooled

_REPLACEMENT = "\ufffd".encode()


def first_bytes(
    sources: Iterable[Source],
    reading: Reading,
    end_of_text: str | None,
    columns: Sequence[str],
    runtime: Runtime,
) -> Iterator[Source]:
    """The whole documents among the first `limit` bytes of text. No more than that is read."""
    assert reading.limit
    boundaries = Boundaries.without_tokenizer(end_of_text)
    cutter = Cutter.within(runtime, boundaries)
    left, taken, first = reading.limit, 0, None
    with runtime.reporter.stage("read slice", left) as advance:
        for source in sources:
            first = first or source
            lazies = format_of(source).blocks(
                replace(whole(source), is_alone=True), cutter, columns
            )
            blocks: Iterable[Block] = (_as_stored(lazy.block()) for lazy in lazies)
            if source.small and taken >= bundles.MANY_SOURCES:  # one that fits needs no copy
                blocks = list(blocks)
                if 0 < (size := sum(len(block.text) for block in blocks)) <= left:
                    advance(size)
                    left -= size
                    yield source
                    continue
            spool = _Spool(source, left, columns, runtime)
            if source.has_rows:
                spool.take_rows(blocks)
            else:
                spool.take_text(blocks, boundaries, may_cut=not taken)
            advance(left - spool.left)
            left = spool.left
            if copy := spool.result():
                taken += 1
                yield copy
            if spool.is_full:
                break
    if first and not taken:
        raise _too_small(first.label, reading.limit)


def _as_stored(block: Block) -> Block:
    """Without the end-of-text token that reading has put after a file."""
    if not block.log["added_ends"]:
        return block
    return replace(block, text=block.text.removesuffix(block.separator), ends=block.ends[:-8])


def spool_texts(texts: Iterable[str], runtime: Runtime) -> Source:
    """Strings from memory, each as a row."""
    path = runtime.scratch_file(".spool").absolute()
    with path.open("w", encoding="ascii") as file:
        for number, text in enumerate(texts):
            if not isinstance(text, str):
                raise TypeError(f"text {number} is {type(text).__name__}, where a str should be")
            file.write(f'{{"text": {json.dumps(text)}}}\n')
    return Source(LocalBlob.of(path, "texts"), "texts", "the iterator", "jsonl", None, Reading())


def _too_small(label: str, limit: int) -> InputError:
    return InputError(f"{label}: no document fits in --limit {limit}; raise the limit")


class _Spool:
    def __init__(self, source: Source, left: int, columns: Sequence[str], runtime: Runtime) -> None:
        self.left = left
        self.is_full = False
        self._source, self._columns, self._runtime = source, columns, runtime
        self._path = runtime.scratch_file(".spool").absolute()
        self._has_text = False
        self._rows = 0
        self._bad_rows: list[int] = []
        self._replacements = 0  # in all that was read, which goes on past the limit
        self._marks = 0  # U+FFFD in what was taken

    def result(self) -> Source | None:
        if not self._has_text:
            return None
        # The copy is clean UTF-8, with its line ends already as they were asked for.
        return replace(
            self._source,
            blob=LocalBlob.of(self._path, self._source.blob.name),
            small=None,
            format="parquet" if self._source.has_rows else "text",
            compression=None,
            reading=Reading(
                errors=self._source.reading.errors,
                specials="parse" if self._source.parses_specials else "text",
            ),
            spooled=Spooled(tuple(self._bad_rows), min(self._replacements, self._marks)),
            digest=None,
        )

    def take_rows(self, blocks: Iterable[Block]) -> None:
        import pyarrow
        import pyarrow.parquet

        from tokenmill.sources.formats.columnar import SPOOLED_COLUMNS

        others = [(SPOOLED_COLUMNS, pyarrow.string())] if self._columns else []
        schema = pyarrow.schema([("text", pyarrow.large_binary()), *others])
        with pyarrow.parquet.ParquetWriter(
            self._path, schema, compression="lz4", use_dictionary=False, write_statistics=False
        ) as writer:
            for block in blocks:
                for notice in block.log.notices.values():
                    self._runtime.reporter.notice(notice)
                self.is_full = len(block.text) > self.left
                fitting = block.document_at(self.left) if self.is_full else len(block)
                if arrays := self._arrays(block, fitting):
                    writer.write_batch(pyarrow.RecordBatch.from_arrays(arrays, schema=schema))
                if self.is_full:
                    return

    def _arrays(self, whole: Block, fitting: int) -> list[Any]:
        """The first rows of a block, with a null for each row among them that was passed over."""
        import pyarrow

        if not fitting:
            return []
        fates, text = whole.fates[:fitting], whole.text[: whole.span(fitting - 1)[1]]
        with whole.decoding():
            text.decode()
        self._bad_rows += [self._rows + i for i, fate in enumerate(fates) if fate == BAD_ROW]
        self._replacements += whole.log["replacements"]
        self._marks += text.count(_REPLACEMENT) if self._replacements else 0
        self._rows += fitting
        self.left -= len(text)
        self._has_text |= 0 in fates
        is_kept = pyarrow.array([not fate for fate in fates]).buffers()[1] if any(fates) else None
        buffers = map(pyarrow.py_buffer, (bytes(8) + whole.ends, text))
        arrays = [pyarrow.Array.from_buffers(pyarrow.large_binary(), fitting, [is_kept, *buffers])]
        if self._columns:
            rows = (
                {name: values[i] for name, values in whole.columns.items()} for i in range(fitting)
            )
            arrays.append(
                pyarrow.array([json.dumps(row, default=str) for row in rows], pyarrow.string())
            )
        return arrays

    def take_text(self, blocks: Iterable[Block], boundaries: Boundaries, *, may_cut: bool) -> None:
        size = document_end = last_cut = 0
        with self._path.open("wb") as file:
            for block in blocks:
                with block.decoding():
                    block.text.decode()
                room = self.left - size
                text = block.text[:room]
                if ended := block.document_at(room):
                    document_end = size + block.span(ended - 1)[1] + len(block.separator)
                file.write(text)
                self._replacements += block.log["replacements"]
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
        if self._replacements:
            with self._path.open("rb") as copy:
                self._marks = sum(line.count(_REPLACEMENT) for line in copy)
