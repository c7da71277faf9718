"""Seeded shares of the documents: `--sample`, and `--train-sample` for the tokenizer alone."""

import re
from array import array
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from tokenmill import limits
from tokenmill.corpus import reasons
from tokenmill.corpus.holdout import choose_by_hash, inverted
from tokenmill.corpus.stages import Filter
from tokenmill.sources.block import FIRST_REASON, Block

_SALT, _TRAINING_SALT = 3, 2
_PART_BYTES = 1 << 16
_WORD_END = re.compile(rb"(?<=\S)\s")


@dataclass(frozen=True)
class Sample(Filter):
    """What it drops still counts as an original, or a smaller share might keep its near copy."""

    leaves_originals: ClassVar[bool] = True
    fraction: float

    @property
    def reasons(self) -> Sequence[str]:
        return [reasons.NOT_SAMPLED]

    def mask(self, block: Block) -> bytes:
        plain = replace(block, hash_suffix=b"")  # so that the format of a source changes nothing
        return inverted(choose_by_hash(plain, self.fraction, _SALT, len(block.text)))


def training_sample(block: Block, fraction: float) -> Block:
    """Whole documents, by their hash. A very long one is drawn part by part."""
    block = _in_parts(block) if block.is_divisible else block
    drawn = choose_by_hash(
        block, fraction, _TRAINING_SALT, len(block.text) + len(block.hash_suffix)
    )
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
