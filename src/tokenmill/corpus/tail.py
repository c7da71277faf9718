"""Finds whether hashes leave a split without text, and if so, where a held-out tail starts."""

from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import NamedTuple

from tokenmill import _kernel, limits
from tokenmill.corpus.corpus import Corpus
from tokenmill.corpus.holdout import Tail
from tokenmill.corpus.record import TailStart
from tokenmill.runtime.resources import Runtime
from tokenmill.sources.block import FIRST_REASON, KEPT, Block
from tokenmill.sources.cutter import Boundaries
from tokenmill.sources.log import ReadLog

_SHORTEST_TO_CUT = 1000  # bytes; less is not worth cutting inside a pre-token

# Gives a corpus's blocks from a piece on, with the fates that the filters before the holdout give.
Blocks = Callable[[int], Iterator[Block]]


class _BlockSize(NamedTuple):
    place: tuple[int, int]
    size: int  # of its documents that are kept and have text
    start: TailStart


def without_blanks(block: Block) -> Block:
    return block.with_fate(_kernel.blank_documents(block), FIRST_REASON)


def find_tail(
    corpus: Corpus, blocks: Blocks, fraction: float, boundaries: Boundaries, runtime: Runtime
) -> Tail | None:
    """The tail that is nearest to that share of the text. None if the text is too short."""
    measured, offsets, log = [], [0] * len(corpus.sources), ReadLog()
    for block in map(without_blanks, blocks(0)):
        source = corpus.pieces(runtime)[block.place.piece].source_index
        if size := len(block.take().text):
            measured.append(_BlockSize(block.place, size, TailStart(source, offsets[source])))
        offsets[source] += len(block.text)
        log += block.log
    ends = list(accumulate(each.size for each in measured))
    goal = min(int(ends[-1] * (1 - fraction)), ends[-1] - 1)
    which = next(i for i, end in enumerate(ends) if end > goal)
    place, size, start = measured[which]
    block = without_blanks(next(block for block in blocks(place[0]) if block.place == place))

    before = ends[which] - size  # the bytes that stay in training
    for document in (i for i, fate in enumerate(block.fates) if fate == KEPT):
        first, stop = block.span(document)
        length = stop - first + len(block.separator) * (document < len(block.ends) // 8)
        if before + length > goal:
            break
        before += length

    goes_on = block.continues and document == 0
    is_long = goes_on or length > limits.WHOLE_DOCUMENT_BYTES // 64
    cut = None
    if block.is_divisible and (is_long or length == ends[-1]):  # a short one, only if it is all
        found = _cut_near(block.text[first:stop], goal - before, block, boundaries)
        cut = first + found if found or goes_on else None
    if cut is None and not before:  # the tail may not take all, so it starts one document later
        if length == ends[-1]:
            return None
        document, first = document + 1, first + length
    is_one_string = corpus.is_alone and block.parses_specials and not boundaries.model.opening_ids
    return Tail(
        TailStart(start.source, (start.offset or 0) + (first if cut is None else cut)),
        block.place,
        document,
        cut,
        ends_head=not is_one_string or bool(log["added_ends"] or log["edits"]),
    )


def _cut_near(text: bytes, goal: int, block: Block, boundaries: Boundaries) -> int:
    """A place near `goal` with some of a document's text on both sides, or else 0."""
    with block.decoding():
        text.decode()
    first, last = len(text) - len(text.lstrip()), len(text.rstrip())
    start, step = min(goal, last - 1), 1
    while start > first:
        cut = boundaries.splitter.find_cut(text, start, last, sees_specials=block.parses_specials)
        if cut is not None:
            return cut
        start, step = max(start - step, first + (start > first + 1)), step * 2
    return _cut_inside_pre_token(text, goal, boundaries) if len(text) >= _SHORTEST_TO_CUT else 0


def _cut_inside_pre_token(text: bytes, goal: int, boundaries: Boundaries) -> int:
    """For a text in which no place is sure to lie between pre-tokens, as under `--split none`.

    The cut is outside special tokens, at or before `goal`: before a word, or else any character.
    """
    for start, stop in reversed(boundaries.splitter.passages(_kernel.Text(text))):
        if start <= goal and (passage := text[start:stop].rstrip()):
            cut = min(goal, start + len(passage) - 1)
            space = text.rfind(b" ", max(start, cut - 100), cut + 1)
            cut = space if text[: max(space, 0)].strip() else cut
            while text[cut] & 0xC0 == 0x80:  # inside a character
                cut -= 1
            return cut if text[:cut].strip() else 0
    return 0
