"""The filters that hold documents out for another split: by their hash, or as the text's tail."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import xxhash

from tokenmill import _kernel, limits
from tokenmill.corpus.record import TailStart
from tokenmill.corpus.splits import VALID
from tokenmill.corpus.stages import Filter
from tokenmill.sources.block import KEPT, Block, Place

_VALID_FATE = 1  # the validation split is the first that is held out
_VALID_SALT = 1  # it decides the released validation arrays, so it never changes


def choose_by_hash(block: Block, fraction: float, salt: int, longest: int) -> bytes:
    """The same documents on any machine, in any order. A smaller share is part of a larger one."""
    threshold = min(int(fraction * 2**64), 2**64 - 1)
    return _kernel.choose_by_hash(
        block, salt=salt, threshold=threshold, longest=longest, suffix=block.hash_suffix
    )


def inverted(mask: bytes) -> bytes:
    return mask.translate(b"\1" + bytes(255))


@dataclass(frozen=True)
class HashHoldout(Filter):
    split: str
    fraction: float

    def mask(self, block: Block) -> bytes:
        # Each split has a salt of its own, so that adding one leaves the others as they are.
        is_valid = self.split == VALID
        salt = _VALID_SALT if is_valid else xxhash.xxh3_64_intdigest(self.split.encode())
        longest = limits.WHOLE_DOCUMENT_BYTES if block.is_divisible else len(block.text)
        mask = choose_by_hash(block, self.fraction, salt, longest)
        return b"\0" + mask[1:] if block.continues else mask


@dataclass(frozen=True)
class Tail(Filter):
    """Holds out all from one place on, where there are too few documents to choose by hash."""

    start: TailStart
    place: Place  # of the block in which it starts
    document: int  # in that block
    cut: int | None = None  # the byte of that block, if it starts inside the document
    ends_head: bool = True  # whether what stays of a cut document gets an end-of-text token

    def mask(self, block: Block) -> bytes:
        """A document that is cut counts as held out, so that its copies leave the training text."""
        if block.place != self.place:
            return bytes([block.place > self.place]) * len(block)
        return bytes(self.document).ljust(len(block), b"\1")[: len(block)]

    def divide(self, block: Block) -> tuple[Block, Block]:
        """What the training split and the validation split get of a block whose fates are known."""
        if block.place < self.place:  # it may hold the start of the document that is cut
            block = replace(block, fates=block.fates.replace(bytes([_VALID_FATE]), bytes([KEPT])))
        at = self.document
        if block.place != self.place or self.cut is None or block.fates[at] != _VALID_FATE:
            return block.take(KEPT), block.take(_VALID_FATE)
        text, ends = block.text[: self.cut], block.ends[: 8 * at]
        if self.ends_head:
            text += block.separator
            ends += len(text).to_bytes(8, "little")
        head = replace(block, text=text, ends=ends, fates=b"")
        rest = replace(
            block,
            text=block.text[self.cut :],
            ends=_kernel.shifted(block.ends[8 * at :], -self.cut),
            continues=False,
            fates=block.fates[at:],
        )
        head = replace(head, fates=block.fates[:at].ljust(len(head), b"\0"))
        rest = rest.take(_VALID_FATE)
        return head.take(KEPT), replace(rest, taken=bytes(at) + rest.documents_by_row)


def holdouts(fractions: Mapping[str, float], tail: Tail | None) -> Iterator[Filter]:
    """Each takes its share from what the earlier ones left."""
    left = 1.0
    for split, fraction in fractions.items():
        yield tail if tail and split == VALID else HashHoldout(split, fraction / left)
        left -= fraction
