"""The one pass that puts every document through the filters, and fills the table of documents."""

from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import BinaryIO, NamedTuple

import numpy

from tokenmill import _kernel, limits
from tokenmill.corpus.corpus import Corpus
from tokenmill.corpus.matcher import Matcher
from tokenmill.corpus.reader import BlockResult, Reader
from tokenmill.corpus.selection import NumberedFilters, with_fates
from tokenmill.corpus.stages import Filter
from tokenmill.corpus.table import DOCUMENT, Table, new_table
from tokenmill.errors import InputError
from tokenmill.runtime.resources import Runtime
from tokenmill.runtime.threads import ordered_map
from tokenmill.sources.block import Block
from tokenmill.sources.cutter import Boundaries
from tokenmill.tokenizer.coder import Coder
from tokenmill.tokenizer.model import Model
from tokenmill.units import format_size


class Stages(NamedTuple):
    filters: NumberedFilters
    matcher: Matcher | None
    roles: bytes  # by fate
    compares_blanks: bool

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for stage, _ in self.filters for name in stage.columns))


class FileEntry(NamedTuple):
    source: int
    name: str  # empty, unless the source stands for many small files
    first_document: int


@dataclass
class TaskIndex:
    """What one task found. Its documents are numbered from the first that starts in it."""

    table: Table
    documents: int = 0
    # For each block: its piece, its first document's number, and how many it has a part of.
    blocks: "array[int]" = field(default_factory=lambda: array("q"))
    files: list[FileEntry] = field(default_factory=list)
    matched: dict[int, tuple[str, int]] = field(default_factory=dict)  # by a dropping filter


class _FilteredBlock(NamedTuple):
    block: Block
    described: bytes  # a DOCUMENT for each document
    matched: dict[int, tuple[str, int]]


class _WholeDocuments(NamedTuple):
    """The documents that lie wholly in one block, as a matcher takes them."""

    block: Block
    described: bytes
    first: int  # in the block
    row: int  # in the table


def index_documents(stages: Stages, model: Model, reader: Reader) -> TaskIndex:
    matcher, runtime = stages.matcher, reader.runtime
    kinds = {"documents": DOCUMENT, **(matcher.columns if matcher else {})}
    index = TaskIndex(new_table(kinds, runtime))

    def fingerprint(whole: _WholeDocuments) -> None:
        if matcher:
            matcher.fingerprints(index.table).add_documents(*whole)

    # Fingerprints go straight to their rows, so they wait until the documents have numbers.
    with index.table["documents"].path.open("wb") as file:
        numbered = _numbered(index, file, stages, Boundaries.of(Coder(model)), reader)
        for _ in ordered_map(fingerprint, numbered, runtime.workers if matcher else 1):
            pass
    return index


def _numbered(
    index: TaskIndex, file: BinaryIO, stages: Stages, boundaries: Boundaries, reader: Reader
) -> Iterator[_WholeDocuments]:
    """Filters the documents on all threads, and enters them in the index in their order."""
    long: _LongDocument | None = None

    def add(filtered: _FilteredBlock, rows: range) -> _WholeDocuments:
        described = filtered.described[
            rows.start * DOCUMENT.itemsize : rows.stop * DOCUMENT.itemsize
        ]
        file.write(described)
        row, first = index.documents, index.documents - rows.start
        if filtered.matched:
            index.matched |= {
                first + i: found for i, found in filtered.matched.items() if i in rows
            }
        index.documents += len(rows)
        return _WholeDocuments(filtered.block, described, rows.start, row)

    apply_filters = partial(_apply_filters, stages)
    for result in reader.map(
        apply_filters, boundaries, keeps_documents=True, columns=stages.columns
    ):
        block = result.value.block
        if long and block.continues:
            long.add(block, 0)
        goes_on = block.continues and not block.ends
        if long and not goes_on:
            add(long.end(index.documents), range(1))
            long = None
        # A document that began in the task before is that task's to read.
        _note_block(index, result, index.documents - (block.continues and not long))
        yield add(result.value, range(block.continues, max(len(block.ends) // 8, block.continues)))
        if block.is_open and not goes_on:
            long = _LongDocument(stages, index.table, result.piece.source.label, reader.runtime)
            long.add(block, len(block) - 1)
    if long:
        for block in _rest_of_document(reader, boundaries):
            long.add(block, 0)
        add(long.end(index.documents), range(1))


def _note_block(index: TaskIndex, result: BlockResult[_FilteredBlock], first: int) -> None:
    source, block = result.piece.source_index, result.value.block
    index.blocks.extend((result.piece.index, first, len(block)))
    index.files += [FileEntry(source, name, first + start) for name, start in block.files]
    if not block.files and not (index.files and index.files[-1][:2] == (source, "")):
        index.files.append(FileEntry(source, "", first + block.continues))


def _rest_of_document(reader: Reader, boundaries: Boundaries) -> Iterator[Block]:
    """The blocks after a task's last, as far as they continue its last document."""
    last = reader.pieces[-1]
    if last.stop is None:
        return
    later = [p for p in Corpus([last.source]).pieces(reader.runtime) if p.start >= last.stop]
    rest = [
        replace(p, index=i, is_alone=last.is_alone) for i, p in enumerate(later, last.index + 1)
    ]
    for block in Reader(rest, reader.runtime).blocks(boundaries, keeps_documents=True):
        if block.continues:
            yield block
        if block.ends or not block.continues:
            return


def _apply_filters(stages: Stages, block: Block) -> _FilteredBlock:
    block = with_fates(block, stages.filters)
    matched: dict[int, tuple[str, int]] = {}
    for stage, fate in stages.filters:
        if stage.names_matches and fate in block.fates:
            places = numpy.flatnonzero(numpy.frombuffer(block.fates, "u1") == fate)
            matched.update(zip(places.tolist(), stage.matched(block.take(fate)), strict=True))
    described = _kernel.describe_documents(block, block.fates, stages.roles, stages.compares_blanks)
    return _FilteredBlock(block, described, matched)


@dataclass(frozen=True)
class _Verdict(Filter):
    """A holdout's choice of one document."""

    is_chosen: int

    def mask(self, block: Block) -> bytes:
        return bytes([self.is_chosen])


class _LongDocument:
    """A document that lies in several blocks. Only a filter that drops needs it joined."""

    def __init__(self, stages: Stages, table: Table, label: str, runtime: Runtime) -> None:
        self._stages, self._label = stages, label
        self._fingerprints = stages.matcher.fingerprints(table) if stages.matcher else None
        self._is_joined = any(stage.reasons for stage, _ in stages.filters)
        memory_per_byte = max((stage.memory_per_byte for stage, _ in stages.filters), default=1)
        self._room = self._longest = min(limits.ROW_BYTES, runtime.budget // memory_per_byte)
        self._parts: list[bytes] = []

    def add(self, block: Block, document: int) -> None:
        part = block.text[slice(*block.span(document))]
        self._last, self._document = block, document
        if self._fingerprints:
            self._fingerprints.add(part)
        if self._is_joined or not any(map(bytes.strip, self._parts[:1])):
            self._parts = [*self._parts, part] if self._is_joined else [part]
            self._room -= len(part) * self._is_joined
        if self._room < 0:
            raise InputError(
                f"{self._label} has a document of over {format_size(self._longest)}, too long to "
                "be filtered whole; cut it into documents with --separator"
                + (", or raise --max-memory" if self._longest < limits.ROW_BYTES else "")
            )

    def end(self, row: int) -> _FilteredBlock:
        """Filters it as a block of its own. The holdouts have decided by its last part."""
        last, document, text = self._last, self._document, b"".join(self._parts)
        filters = [
            (stage if stage.reasons else _Verdict(stage.mask(last)[document]), fate)
            for stage, fate in self._stages.filters
        ]
        is_ended = document < len(last.ends) // 8
        whole = replace(
            last,
            text=text + last.separator * is_ended,
            ends=(len(text) + len(last.separator)).to_bytes(8, "little") * is_ended,
            continues=False,
            fates=b"",
            columns={name: cells.first(1) for name, cells in last.columns.items()},  # partitions
        )
        if self._fingerprints:
            self._fingerprints.end_document(row)
        with last.decoding():
            return _apply_filters(self._stages._replace(filters=filters), whole)
