"""The first documents of some sources, as a dry run shows them."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from tokenmill.runtime.resources import Runtime
from tokenmill.sources.cutting import Boundaries, Cutter
from tokenmill.sources.endings import ARCHIVES
from tokenmill.sources.formats import read_blocks
from tokenmill.sources.pieces import whole
from tokenmill.sources.source import Source

_DOCUMENTS, _CHARACTERS = 3, 300


class DocumentStart(NamedTuple):
    source: str
    text: str
    is_cut: bool


def first_documents(
    sources: Sequence[Source], end_of_text: str | None, runtime: Runtime
) -> list[DocumentStart]:
    cutter = Cutter.within(runtime, Boundaries.without_tokenizer(end_of_text))
    files = (file for source in sources for file in source.files if file.format not in ARCHIVES)
    documents = chain.from_iterable(_documents(file, cutter) for file in files)
    return list(islice(documents, _DOCUMENTS))


def _documents(source: Source, cutter: Cutter) -> Iterator[DocumentStart]:
    for lazy in read_blocks(whole(source), cutter):
        block = lazy.block().take()
        for document in range(block.continues, len(block)):
            with block.decoding():
                text = block.text[slice(*block.span(document))].decode()
            yield DocumentStart(source.name, text[:_CHARACTERS], len(text) > _CHARACTERS)
        if block.is_open and not block.ends:  # the next document may be far off
            return
