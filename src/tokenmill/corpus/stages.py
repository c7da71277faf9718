"""The three kinds of stage that a document passes on its way into a split.

Transforms come first, then filters, then matchers. `select.py` lists the filters and the matchers.
"""

import re
from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise
from typing import ClassVar, Protocol

from tokenmill.runtime.resources import Runtime
from tokenmill.sources.block import Block
from tokenmill.sources.cutter import SPACE_BEFORE_OPENING, Boundaries, Cutter
from tokenmill.sources.source import Source
from tokenmill.sources.unencodable import replace_unencodable_bytes

# Gives the same documents with other text. A long document comes in several blocks.
Transform = Callable[[Block], Block]


class Filter(Protocol):
    """Decides on each document by itself. It must be picklable, for Dask's workers."""

    # Whether a later copy of a document that it drops is still a duplicate.
    leaves_originals: ClassVar[bool] = False
    names_matches: ClassVar[bool] = False  # through `matched`

    @property
    def reasons(self) -> Sequence[str]:
        """Why it drops documents, as their list says. A holdout drops none, so it has none."""
        return ()

    @property
    def memory_per_byte(self) -> int:
        """What it takes to join a long document and filter it."""
        return 4

    @property
    def columns(self) -> Sequence[str]:
        """Those that it needs beside the text."""
        return ()

    def check_sources(
        self, sources: Sequence[Source], boundaries: Boundaries, runtime: Runtime
    ) -> None:
        """Refuses one that it could not filter, before the pass."""
        return

    def mask(self, block: Block) -> bytes:
        """A byte for each document: 0, or else the number of its reason, from 1."""

    def matched(self, block: Block) -> Sequence[tuple[str, int]]:
        """For documents that it has dropped: the source and the row that each one matched."""
        return ()


def transforms_for(source: Source, cutter: Cutter, runtime: Runtime) -> Iterator[Transform]:
    boundaries = cutter.boundaries
    if source.is_chat:
        from tokenmill.corpus.conversations import render_conversations, renderer_of

        renderer = renderer_of(source.reading, boundaries.model, runtime)
        yield partial(render_conversations, source, cutter, renderer)
        return
    if source.parses_specials:
        yield partial(Block.with_spelled_ends, separator=boundaries.end_of_text)
        if boundaries.opening:
            yield partial(_drop_spelled_openings, boundaries.opening)
    if source.reading.errors == "replace" and boundaries.model.unencodable_bytes:
        yield partial(replace_unencodable_bytes, boundaries)


def _drop_spelled_openings(opening: bytes, block: Block) -> Block:
    """The encoder opens every document, so one that spells that token itself would have it twice.

    White space before the token only lay between two documents, and goes with it.
    """
    if opening not in block.text:
        return block
    spelled = re.compile(rb"\s{0,%d}%b" % (SPACE_BEFORE_OPENING, re.escape(opening)))
    ends = memoryview(block.ends).cast("Q").tolist()
    texts: list[bytes] = []
    edits = 0
    for start, stop in pairwise([0, *ends, len(block.text)]):
        found = None if block.continues and not texts else spelled.match(block.text, start, stop)
        if found and found.end() < stop:  # A document must keep some text, or its separator.
            start, edits = found.end(), edits + 1
        texts.append(block.text[start:stop])
    new_ends = array("Q", accumulate(map(len, texts[:-1]))).tobytes()
    return replace(block, text=b"".join(texts), ends=new_ends).logged(edits=edits)
