from collections.abc import Sequence

from tokenmill._kernel_stubs.buffers import Buffer
from tokenmill._kernel_stubs.fates import _Documents

TEXT_MEASURES: list[str]

def measure_documents(
    documents: _Documents, first: int, count: int, measures: Sequence[int], /
) -> memoryview:
    """For each measure, by its place in TEXT_MEASURES, a float64 for each of those documents."""

def mask_failures(
    mask: bytes,
    is_known: Buffer | None,
    passes: Buffer,
    offset: int,
    keeps_unknown: bool,
    reason: int,
) -> bytes:
    """Puts `reason` where the mask is 0 and the verdict, in an Arrow array's bits, is not true."""

class Phrase:
    """Words, between which a text may have up to LONGEST_GAP characters of any white space."""

    LONGEST_GAP: int
    def __init__(self, words: Sequence[str]) -> None: ...
    def find(self, text: Buffer) -> tuple[int, int] | None:
        """The start and the stop of the first match."""
