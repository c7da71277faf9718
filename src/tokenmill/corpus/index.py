"""The one pass that puts every document through the filters, and fills the table of documents."""

from array import array
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple

import numpy

from tokenmill import _kernel, limits
from tokenmill.corpus.corpus import Corpus
from tokenmill.corpus.matcher import Matcher
from tokenmill.corpus.reader import BlockResult, Reader
from tokenmill.corpus.selection import NumberedFilters, with_fates
from tokenmill.corpus.stages import Filter
from tokenmill.corpus.table import ABSENT, DOCUMENT, Column, Table, new_table, text_spans
from tokenmill.errors import InputError
from tokenmill.sources.block import Block
from tokenmill.sources.cutting import Boundaries
from tokenmill.tokenizer.coder import Coder
from tokenmill.tokenizer.model import Model
from tokenmill.units import format_size

_MEMORY_PER_BYTE = 4  # of a long document that is joined for the filters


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
    columns: dict[int, set[str]] = field(default_factory=dict)  # that each source's rows have


class _Judged(NamedTuple):
    """Rows for the table."""

    columns: Mapping[str, Column]
    matched: dict[int, tuple[str, int]]


def index_documents(stages: Stages, model: Model, reader: Reader) -> TaskIndex:
    boundaries, runtime = Boundaries.of(Coder(model)), reader.runtime
    kinds = {"documents": DOCUMENT, **(stages.matcher.columns if stages.matcher else {})}
    index = TaskIndex(new_table(kinds, runtime))
    long: _LongDocument | None = None

    def add(judged: _Judged, rows: range) -> None:
        for name, column in index.table.items():
            column.write(index.documents, judged.columns[name][rows.start : rows.stop])
        first = index.documents - rows.start
        index.matched |= {first + i: found for i, found in judged.matched.items() if i in rows}
        index.documents += len(rows)

    results = reader.map(
        lambda block: (block, _judge(block, stages)),
        boundaries,
        keeps_documents=True,
        columns=stages.columns,
    )
    for result in results:
        block, judged = result.value
        if long and block.continues:
            long.add(block, 0)
        goes_on = block.continues and not block.ends
        if long and not goes_on:
            add(long.judge(), range(1))
            long = None
        # A document that began in the task before is that task's to read.
        first = index.documents - (block.continues and not long)
        _note_block(index, result, first)
        add(judged, range(block.continues, max(len(block.ends) // 8, block.continues)))
        if block.is_open and not goes_on:
            long = _LongDocument(stages, result.piece.source.label, runtime.budget)
            long.add(block, len(block) - 1)
    if long:
        for block in _rest_of_document(reader, boundaries):
            long.add(block, 0)
        add(long.judge(), range(1))
    return index


def _note_block(index: TaskIndex, result: BlockResult[tuple[Block, _Judged]], first: int) -> None:
    source, (block, _) = result.piece.source_index, result.value
    index.blocks.extend((result.piece.index, first, len(block)))
    index.files += [FileEntry(source, name, first + start) for name, start in block.files]
    if not block.files and not (index.files and index.files[-1][:2] == (source, "")):
        index.files.append(FileEntry(source, "", first + block.continues))
    if len(block):
        index.columns.setdefault(source, set()).update(block.columns)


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


def _judge(
    block: Block, stages: Stages, fingerprints: Mapping[str, Column] | None = None
) -> _Judged:
    block = with_fates(block, stages.filters)
    documents = numpy.zeros(len(block), DOCUMENT)
    documents["fate"] = fates = numpy.frombuffer(block.fates, "u1")
    documents["role"] = numpy.frombuffer(block.fates.translate(stages.roles), "u1")
    documents["has_text"] = ~numpy.frombuffer(_kernel.blank_documents(block), "?")
    # White space after a lone file's last separator is part of its ids, and no duplicate.
    blanks = slice(len(block.ends) // 8 if stages.compares_blanks else 0, None)
    documents["role"][blanks] *= documents["has_text"][blanks]

    matched: dict[int, tuple[str, int]] = {}
    for stage, fate in stages.filters:
        if stage.drops and fate in block.fates and (found := stage.matched(block.take(fate))):
            matched.update(zip(numpy.flatnonzero(fates == fate).tolist(), found, strict=True))

    if stages.matcher and fingerprints is None:
        spans = text_spans(block)
        is_left_out = documents["role"] == ABSENT
        is_left_out[: block.continues] = is_left_out[len(block.ends) // 8 :] = True
        spans[is_left_out] = 0
        reading = stages.matcher.fingerprints()
        reading.add_documents(block.text, spans)
        fingerprints = reading.take()
    return _Judged({"documents": documents, **(fingerprints or {})}, matched)


@dataclass(frozen=True)
class _Verdict(Filter):
    """A holdout's choice of one document."""

    drops: ClassVar[bool] = False
    is_chosen: int

    @property
    def reason(self) -> str:
        return ""

    def mask(self, block: Block) -> bytes:
        return bytes([self.is_chosen])


class _LongDocument:
    """A document that lies in several blocks. Only a filter that drops needs it joined."""

    def __init__(self, stages: Stages, label: str, budget: int) -> None:
        self._stages, self._label = stages, label
        self._fingerprints = stages.matcher.fingerprints() if stages.matcher else None
        self._is_joined = any(stage.drops for stage, _ in stages.filters)
        self._room = self._longest = min(limits.ROW_BYTES, budget // _MEMORY_PER_BYTE)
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

    def judge(self) -> _Judged:
        """As a block of its own. The holdouts have judged it by its last part."""
        last, document, text = self._last, self._document, b"".join(self._parts)
        filters = [
            (stage if stage.drops else _Verdict(stage.mask(last)[document]), fate)
            for stage, fate in self._stages.filters
        ]
        is_ended = document < len(last.ends) // 8
        whole = replace(
            last,
            text=text + last.separator * is_ended,
            ends=(len(text) + len(last.separator)).to_bytes(8, "little") * is_ended,
            continues=False,
            fates=b"",
            columns={},
        )
        if self._fingerprints:
            self._fingerprints.end_document()
        with last.decoding():
            fingerprints = self._fingerprints.take() if self._fingerprints else None
            return _judge(whole, self._stages._replace(filters=filters), fingerprints)
