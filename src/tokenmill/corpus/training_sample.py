"""The share of the training text that `--train-sample` gives the tokenizer."""

import re
from array import array
from dataclasses import replace

from tokenmill import limits
from tokenmill.corpus.holdout import choose_by_hash, inverted
from tokenmill.sources.block import FIRST_REASON, Block

_SALT = 2
_PART_BYTES = 1 << 16
_WORD_END = re.compile(rb"(?<=\S)\s")


def training_sample(block: Block, fraction: float) -> Block:
    """Whole documents, by their hash. A very long one is drawn part by part."""
    block = _in_parts(block) if block.is_divisible else block
    drawn = choose_by_hash(block, fraction, _SALT, len(block.text) + len(block.hash_suffix))
    return block.with_fate(inverted(drawn), FIRST_REASON).take()


def _in_parts(block: Block) -> Block:
    """Only a block's first and last document can be that long."""
    cuts = []
    for document in {0, len(block) - 1} if len(block) else ():
        start, stop = block.span(document)
        if stop - start >= limits.WHOLE_DOCUMENT_BYTES or (block.continues and not document):
            while found := _WORD_END.search(block.text, start + _PART_BYTES, stop):
                cuts.append(start := found.start())
    if not cuts:
        return block
    ends = array("Q", sorted([*array("Q", block.ends), *cuts]))
    return replace(block, ends=ends.tobytes(), fates=b"")
