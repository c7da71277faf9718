"""The splits of a corpus: named by their sources, or held out from the training text."""

from functools import partial
from itertools import accumulate

from tokenmill import _kernel
from tokenmill.errors import InputError
from tokenmill.manifest import Holdout
from tokenmill.options import group, option
from tokenmill.runtime.resources import Runtime
from tokenmill.selection.rules import TRAIN, VALID, Rule, Selection
from tokenmill.selection.sampling import by_hash
from tokenmill.text.block import Block, Place, Ranges
from tokenmill.text.corpus import Corpus
from tokenmill.text.cutting import Boundaries
from tokenmill.text.source import SOURCE_HELP

DEFAULT_FRACTION = 0.005
# These two decide the released validation arrays, so they never change.
LONGEST_HELD_OUT = 4 << 20  # a document must lie in one block to be chosen by its hash
_HOLDOUT_SALT = 1


@group("splits")
class Splits:
    train: tuple[str, ...] = option(default=(), help=SOURCE_HELP, metavar="SRC")
    valid: tuple[str, ...] = option(default=(), help="the validation text", metavar="SRC")
    holdout: float | None = option(
        default=None,
        help=f"without --valid, the share of documents held out (default: {DEFAULT_FRACTION})",
        metavar="FRACTION",
    )

    def __post_init__(self) -> None:
        if self.valid and self.holdout is not None:
            raise InputError("give --valid or --holdout, not both")
        if not 0 <= self.holdout_fraction < 1:
            raise InputError(f"--holdout must be at least 0 and below 1, not {self.holdout}")

    @property
    def holdout_fraction(self) -> float:
        return 0 if self.valid else DEFAULT_FRACTION if self.holdout is None else self.holdout

    @property
    def sources(self) -> dict[str, tuple[str, ...]]:
        """Of each split that has its own."""
        return {
            split: specs for split, specs in ((TRAIN, self.train), (VALID, self.valid)) if specs
        }


def holding_out(holdout: Holdout | None) -> Selection:
    """The selection of a training text whose holdout is already known."""
    if holdout is None:
        return Selection()
    return Selection((Rule(VALID, partial(_held_out, holdout), LONGEST_HELD_OUT),), TRAIN, holdout)


def _held_out(holdout: Holdout, block: Block, splitter: _kernel.Splitter) -> Ranges:
    if holdout.tail is None:
        return by_hash(block, splitter, holdout.fraction, _HOLDOUT_SALT, LONGEST_HELD_OUT)
    piece, index, start = holdout.tail
    if block.place < (piece, index):
        return []
    return [(start if block.place == (piece, index) else 0, len(block))]


def choose_holdout(
    corpus: Corpus, fraction: float, boundaries: Boundaries, runtime: Runtime
) -> Selection:
    """Holds documents out by their hash or, where that leaves a split empty, the text's tail.

    It reads only until both splits have some text, which is usually the first block.
    """
    if fraction == 0:
        return Selection()
    selection = holding_out(Holdout(fraction, None))
    sizes: list[tuple[Place, int]] = []
    filled: set[str] = set()
    for block in corpus.reader(runtime).blocks(boundaries, LONGEST_HELD_OUT):
        parts = selection.divide(block, boundaries.splitter)
        filled |= {split for split, part in parts.items() if _has_text(part.text, boundaries)}
        if len(filled) == len(parts):
            return selection
        if _has_text(block.text, boundaries):
            sizes.append((block.place, len(block.text)))
    if not sizes:
        raise corpus.empty()

    ends = list(accumulate(size for _, size in sizes))
    goal = int(ends[-1] * (1 - fraction))
    which = next(i for i, end in enumerate(ends) if end > goal)
    place, size = sizes[which]
    block = next(corpus.reader(runtime, place).blocks(boundaries, LONGEST_HELD_OUT))
    start = _tail_start(block, goal - (ends[which] - size), boundaries)
    if which == 0 and not _has_text(block.select([(0, start)]).text, boundaries):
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
    return holding_out(Holdout(fraction, (*place, start)))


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
