"""The filter of `--sample`."""

from dataclasses import dataclass, replace
from typing import ClassVar

from tokenmill.corpus import reasons
from tokenmill.corpus.holdout import choose_by_hash, inverted
from tokenmill.corpus.stages import Filter
from tokenmill.sources.block import Block

_SALT = 3


@dataclass(frozen=True)
class Sample(Filter):
    """What it drops still counts as an original, or a smaller share might keep its near copy."""

    leaves_originals: ClassVar[bool] = True
    fraction: float

    @property
    def reason(self) -> str:
        return reasons.NOT_SAMPLED

    def mask(self, block: Block) -> bytes:
        plain = replace(block, hash_suffix=b"")  # so that the format of a source changes nothing
        return inverted(choose_by_hash(plain, self.fraction, _SALT, len(block.text)))
