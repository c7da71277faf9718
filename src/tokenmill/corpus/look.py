"""A look at a corpus before the work: what would be read, and how."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from tokenmill.corpus.reader import Reader
from tokenmill.errors import EmptyError, InputError
from tokenmill.runtime.resources import Runtime
from tokenmill.sources.block import Block
from tokenmill.sources.bundling import bundled
from tokenmill.sources.content import RemoteFile
from tokenmill.sources.cutting import Boundaries
from tokenmill.sources.finding import Finder, Found
from tokenmill.sources.folders import LeftOut
from tokenmill.sources.kinds import ARCHIVES, Kind, expected_kind
from tokenmill.sources.pieces import whole
from tokenmill.sources.source import HUB_PREFIX, USUAL_END_OF_TEXT, Reading, Source
from tokenmill.sources.sources import Formats

_DOCUMENTS, _CHARACTERS = 3, 300


class Listed(NamedTuple):
    name: str
    format: str  # with any compression: "jsonl, gzip"
    size: int  # as stored; 0 for a dataset that `datasets` streams
    files: int = 1


class Document(NamedTuple):
    source: str
    text: str
    is_cut: bool


class Look(NamedTuple):
    sources: list[Listed]
    left_out: list[LeftOut]
    documents: list[Document]


def look(
    specs: Sequence[str],
    reading: Reading,
    runtime: Runtime,
    base: Path = Path(),
    end_of_text: str | None = USUAL_END_OF_TEXT,
    split: str | None = "train",
) -> Look:
    """Of files on the Hub it fetches only the first documents, and opens no archive there."""
    if not specs:
        raise InputError("no source is given")
    finder, formats = Finder(reading, runtime, end_of_text, split), Formats(reading)
    boundaries = Boundaries.without_tokenizer(end_of_text)
    seen = Look([], finder.left_out, [])

    def show(name: str, blocks: Iterator[Block]) -> None:
        wanted = _DOCUMENTS - len(seen.documents)
        seen.documents.extend(islice(_documents(name, blocks, boundaries), wanted))

    def each_file(spec: str) -> Iterator[Found]:
        if spec.startswith(HUB_PREFIX):
            from tokenmill.sources import hub_sources, spooling

            if isinstance(named := hub_sources.on_hub(spec, finder), hub_sources.Streamed):
                formats.met.add("arrow")
                seen.sources.append(Listed(named.name, "streamed by `datasets`", 0))
                source = Source(b"", named.name, named.name, "arrow", None, reading, named.revision)
                with closing(named.batches):
                    show(named.name, spooling.streamed_blocks(named.batches, source, ()))
                return
            files, is_lines = named
        else:
            files, is_lines = finder.on_disk(spec, base), False
        for file in files:
            kind = expected_kind(file.name, reading)
            is_needed = len(seen.documents) < _DOCUMENTS and kind.format not in ARCHIVES
            is_opened = is_needed or not isinstance(file.content, RemoteFile)
            for found in finder.opened(file) if is_opened else [Found(file, kind)]:
                found = formats.note(found.as_lines() if is_lines else found, spec)
                if is_opened and len(seen.documents) < _DOCUMENTS:
                    reader = Reader([whole(found.source(reading))], runtime)
                    show(found.file.name, reader.blocks(boundaries))
                yield found

    for spec in specs:
        listed = len(seen.sources)
        for source in bundled(each_file(spec), reading, end_of_text, joins_text=True):
            format = Kind(source.format, source.compression).description
            seen.sources.append(Listed(source.name, format, source.size, source.file_count))
        if len(seen.sources) == listed:
            raise EmptyError(f"{spec} is empty; name a source that holds text")
    for notice in formats.notices(specs):
        runtime.reporter.notice(notice)
    return seen


def _documents(name: str, blocks: Iterator[Block], boundaries: Boundaries) -> Iterator[Document]:
    """Of a stream, only those that start in its first block."""
    for block in blocks:
        if block.row_ends is not None:
            texts = block.select([(0, min(len(block), _DOCUMENTS))]).rows()
        elif ending := boundaries.end_of_text:
            texts = [text for text in block.text.split(ending, _DOCUMENTS + 1) if text]
        else:
            texts = [block.text]
        for data in texts:
            with block.decoding():
                text = data.decode()
            yield Document(name, text[:_CHARACTERS], len(text) > _CHARACTERS)
        if block.row_ends is None:
            return
