"""Choosing documents by a hash of their content: the same ones on any machine, in any order."""

from functools import partial

from tokenmill import _kernel
from tokenmill.corpus.rules import Dropped, Rule
from tokenmill.sources.block import Block, Ranges

_SAMPLE_SALT = 2


def by_hash(
    block: Block, splitter: _kernel.Splitter, fraction: float, salt: int, whole_up_to: int | None
) -> Ranges:
    """The documents whose hash is in the lowest `fraction`.

    With `whole_up_to`, a stream's document that is longer, or is cut by the block, is never chosen.
    """
    threshold = min(int(fraction * 2**64), 2**64 - 1)
    longest = whole_up_to if whole_up_to and block.row_ends is None else len(block.text)
    skips_first = bool(whole_up_to) and block.continues
    parts = (block.text, block.row_ends, None)
    return _kernel.sample_documents(splitter, parts, salt, threshold, longest, skips_first)


def sample_rules(fraction: float | None) -> list[Rule]:
    """Keeps a share of the documents. One longer than a block is sampled block by block."""
    if fraction is None:
        return []
    return [Rule(Dropped("outside the sample"), partial(_outside_sample, fraction))]


def _outside_sample(fraction: float, block: Block, splitter: _kernel.Splitter) -> Ranges:
    return block.outside(by_hash(block, splitter, fraction, _SAMPLE_SALT, None))
