"""Chooses the validation text where no source is given for it."""

from dataclasses import replace
from itertools import accumulate

from tokenmill import _kernel
from tokenmill.errors import InputError
from tokenmill.runtime import Runtime
from tokenmill.text.block import Block
from tokenmill.text.corpus import Corpus, Holdout, Reader
from tokenmill.text.pieces import plan

DEFAULT_FRACTION = 0.005


def with_holdout(
    corpus: Corpus,
    fraction: float,
    splitter: _kernel.Splitter,
    end_of_text: str | None,
    runtime: Runtime,
) -> Corpus:
    """Holds documents out by their hash or, where that leaves a split empty, the text's tail.

    It reads only until both splits have some text, which is usually the first block.
    """
    if not 0 <= fraction < 1:
        raise InputError(f"--holdout must be at least 0 and below 1, not {fraction}")
    if fraction == 0:
        return corpus
    reader = Reader(splitter, end_of_text, Holdout(fraction), runtime)
    pieces = plan(corpus.sources)
    sizes: list[tuple[int, int, int]] = []
    filled = [False, False]
    for place, chunk in reader.chunks(pieces):
        block = chunk.load()
        for split, part in enumerate(reader.divide(place, block)):
            filled[split] = filled[split] or _has_text(part.text, reader)
        if all(filled):
            return replace(corpus, holdout=reader.holdout)
        if _has_text(block.text, reader):
            sizes.append((place.piece.index, place.chunk, len(block.text)))
    if not sizes:
        raise corpus.empty()

    ends = list(accumulate(size for *_, size in sizes))
    goal = int(ends[-1] * (1 - fraction))
    which = next(i for i, end in enumerate(ends) if end > goal)
    piece, index, size = sizes[which]
    _, chunk = next(reader.chunks([replace(pieces[piece], skip=index)]))
    block = chunk.load()
    start = _tail_start(block, goal - (ends[which] - size), reader)
    if which == 0 and not _has_text(block.divide([(start, len(block))])[0].text, reader):
        if len(sizes) == 1:
            with block.decoding():
                block.text.decode()
            raise InputError(
                f"{corpus.sources[0].label} is too short to hold any of it out; "
                "give --valid, or --holdout 0 for no validation split"
            )
        start = len(block)
    runtime.reporter.notice(
        f"too few documents to hold out {fraction:.2%} of them; the text's tail is held out instead"
    )
    return replace(corpus, holdout=Holdout(fraction, (piece, index, start)))


def _has_text(text: bytes, reader: Reader) -> bool:
    return bool(text.replace(reader.end_of_text or b" ", b"").strip())


def _tail_start(block: Block, goal: int, reader: Reader) -> int:
    """The row, or the cut, nearest to `goal` that has some text after it."""
    if block.row_ends is not None:
        return max(sum(end <= goal for end in memoryview(block.row_ends).cast("Q")), len(block) > 1)
    step = 1
    while goal > 0:
        cut = reader.splitter.find_cut(block.text, goal, len(block.text))
        if cut is not None and _has_text(block.text[cut:], reader):
            return cut
        goal, step = max(goal - step, int(goal > 1)), step * 2
    return 0
