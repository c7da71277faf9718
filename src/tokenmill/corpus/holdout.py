"""Holding splits out of the training text: documents by their hash, or else the text's tail."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, islice

import xxhash

from tokenmill import _kernel
from tokenmill.corpus.conditions import Condition
from tokenmill.corpus.corpus import Corpus
from tokenmill.corpus.filters import RowFilter
from tokenmill.corpus.rules import TRAIN, VALID, Rule, Selection, Tail
from tokenmill.corpus.sampling import by_hash
from tokenmill.errors import InputError
from tokenmill.runtime.resources import Runtime
from tokenmill.sources.block import START, Block, Place, Ranges
from tokenmill.sources.cutting import Boundaries

# These two decide the released validation arrays, so they never change.
LONGEST_HELD_OUT = 4 << 20  # a document must lie in one block to be chosen by its hash
_HOLDOUT_SALT = 1

_SHORTEST_TO_CUT = 1000  # bytes; less is not worth cutting inside a pre-token


def by_shares(fractions: Mapping[str, float], tail: Tail | None = None) -> Selection:
    """Each split has a hash of its own, so that adding one leaves the validation split as it is."""
    from tokenmill.corpus.record import Holdout

    rules, left = [], 1.0
    for split, fraction in fractions.items():
        salt = _HOLDOUT_SALT if split == VALID else xxhash.xxh3_64_intdigest(split.encode())
        hashed = partial(by_hash, fraction=fraction / left, salt=salt, whole_up_to=LONGEST_HELD_OUT)
        if split == VALID and tail:
            rules.append(Rule(split, partial(_in_tail, tail), LONGEST_HELD_OUT, Place(*tail[:2])))
        else:
            rules.append(Rule(split, hashed, LONGEST_HELD_OUT))
        left -= fraction
    holdout = Holdout(fractions[VALID], tail) if VALID in fractions else None
    return Selection(tuple(rules), TRAIN, holdout, dict(fractions))


def choose_holdout(
    corpus: Corpus, fraction: float, boundaries: Boundaries, runtime: Runtime
) -> Selection:
    return hold_out(corpus, {VALID: fraction} if fraction else {}, boundaries, runtime)


def _in_tail(tail: Tail, block: Block, splitter: _kernel.Splitter) -> Ranges:
    piece, index, start = tail
    if block.place < (piece, index):
        return []
    return [(start if block.place == (piece, index) else 0, len(block))]


def hold_out(
    corpus: Corpus,
    fractions: Mapping[str, float],
    boundaries: Boundaries,
    runtime: Runtime,
    conditions: Sequence[Condition] = (),
    takes_tail: bool = True,
) -> Selection:
    """By hash or, where that leaves training or validation no text, by the text's tail.

    It reads only until every split has some text, which is usually the first block. Rows that
    fail the conditions count as no text. Without `takes_tail`, a split may be left empty.
    """
    selection = by_shares(fractions)
    if not fractions or not takes_tail:
        return selection
    blocks = partial(_blocks, corpus, RowFilter(conditions), boundaries, runtime)
    empty, sizes = _survey(blocks(START), selection, boundaries)
    if not sizes and conditions:
        return selection  # the pass that applies them says why nothing is left
    if not sizes:
        raise corpus.empty()
    if VALID in fractions and (TRAIN in empty or VALID in empty):
        if (tail := _find_tail(blocks, sizes, fractions[VALID], boundaries)) is None:
            what = "what --where keeps of " if conditions else ""
            raise InputError(
                f"{what}{corpus.sources[0].label} is too short to hold any of it out; "
                "give --valid, or --holdout 0 for no validation split"
            )
        runtime.reporter.notice(
            f"too few documents to hold out {fractions[VALID]:.2%} of them; the text's tail is "
            "held out instead"
        )
        selection = by_shares(fractions, tail)
        empty = _survey(blocks(START), selection, boundaries)[0] if len(fractions) > 1 else []
    if empty:
        raise InputError(
            f"{corpus.sources[0].label} has too few documents for the shares in `splits`: "
            f"{empty[0]} gets none; change the shares, or give the split its own sources"
        )
    return selection


def _blocks(
    corpus: Corpus, row_filter: RowFilter, boundaries: Boundaries, runtime: Runtime, start: Place
) -> Iterator[Block]:
    """A row that fails the filter is emptied, so that the others keep their numbers."""
    reader = corpus.reader(runtime, start)
    for block in reader.blocks(boundaries, LONGEST_HELD_OUT, columns=row_filter.columns):
        if (passes := row_filter.passing(block, corpus.pieces[block.place.piece])) is not None:
            kept = Block.of_rows([row * ok for row, ok in zip(block.rows(), passes, strict=True)])
            block = replace(block, text=kept.text, row_ends=kept.row_ends)
        yield block


def _survey(
    blocks: Iterator[Block], selection: Selection, boundaries: Boundaries
) -> tuple[list[str], list[tuple[Place, int]]]:
    """The splits that get no text, and the size of each block with text that was read to tell."""
    empty, sizes = selection.splits, []
    for block in blocks:
        parts = selection.divide(block, boundaries.splitter)
        if _has_text(block.text, boundaries):
            sizes.append((block.place, len(block.text)))
        if not (empty := [name for name in empty if not _has_text(parts[name].text, boundaries)]):
            break
    return empty, sizes


def _find_tail(
    blocks: Callable[[Place], Iterator[Block]],
    sizes: list[tuple[Place, int]],
    fraction: float,
    boundaries: Boundaries,
) -> Tail | None:
    ends = list(accumulate(size for _, size in sizes))
    goal = int(ends[-1] * (1 - fraction))
    which = next(i for i, end in enumerate(ends) if end > goal)
    place, size = sizes[which]
    block, goal = next(blocks(place)), goal - (ends[which] - size)
    first, last = block.file_around(goal)  # as if a block's many small files were read apart
    before = len(block.select([(0, first)]).text)
    start = first + _tail_start(block.select([(first, last)]), goal - before, boundaries)

    def tail_from(start: int) -> Tail:
        """It names the block that holds its first byte."""
        following = next(islice(blocks(place), 1, None), None) if start == len(block) else None
        return (*following.place, 0) if following else (*place, start)

    if which > 0 or _has_text(block.select([(0, start)]).text, boundaries):
        return tail_from(start)
    if len(sizes) > 1:
        return tail_from(len(block))
    with block.decoding():
        block.text.decode()
    for start in _cuts_inside_pre_token(block, goal, boundaries):
        if _has_text(block.text[:start], boundaries):
            return (*place, start)
    return None


def _has_text(text: bytes, boundaries: Boundaries) -> bool:
    return bool(text.replace(boundaries.end_of_text or b" ", b"").strip())


def _tail_start(block: Block, goal: int, boundaries: Boundaries) -> int:
    """The row, or the cut, nearest to `goal` that has some text after it."""
    if block.row_ends is not None:
        return max(sum(end <= goal for end in memoryview(block.row_ends).cast("Q")), len(block) > 1)
    step = 1
    while goal > 0:
        cut = boundaries.splitter.find_cut(block.text, goal, len(block.text))
        if cut is not None and _has_text(block.text[cut:], boundaries):
            return cut
        goal, step = max(goal - step, int(goal > 1)), step * 2
    return 0


def _cuts_inside_pre_token(block: Block, goal: int, boundaries: Boundaries) -> Iterator[int]:
    """For a stream in which no place is sure to lie between pre-tokens, as under `--split none`.

    The cuts are at or before `goal` and outside special tokens: before a word, or any character.
    """
    if block.row_ends is not None or len(block.text) < _SHORTEST_TO_CUT:
        return
    passages = boundaries.splitter.passages((block.text, None, None))
    ends = (
        (start, start + len(text))
        for start, stop in reversed(passages)
        if start <= goal and (text := block.text[start:stop].rstrip())
    )
    for start, stop in islice(ends, 1):
        cut = min(goal, stop - 1)
        if (space := block.text.rfind(b" ", max(start, cut - 100), cut + 1)) >= 0:
            yield space
        while block.text[cut] & 0xC0 == 0x80:  # inside a character
            cut -= 1
        yield cut
