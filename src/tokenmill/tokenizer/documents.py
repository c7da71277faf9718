"""Documents in one buffer: the form in which a coder takes text, and gives it back."""

from array import array
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Self

from tokenmill import _kernel


@dataclass(frozen=True)
class Documents:
    """Many documents, with no Python object for each.

    Text after the last of the `ends` is an open document. It goes on in the next buffer, or is the
    end of a file to which nothing may be added.
    """

    text: bytes
    ends: bytes = b""  # uint64: the position after each document that ends in `text`
    continues: bool = False  # whether the first document began in an earlier buffer
    # Whether a special token's spelling is that token. If so, the text itself spells `separator`,
    # the end-of-text token, before each of the `ends`. If not, the encoder adds that token.
    parses_specials: bool = False
    separator: bytes = b""

    @classmethod
    def of(cls, texts: Sequence[bytes]) -> Self:
        return cls(b"".join(texts), array("Q", accumulate(map(len, texts))).tobytes())

    def __len__(self) -> int:
        return len(self.ends) // 8 + self.is_open

    @property
    def is_open(self) -> bool:
        return len(self.text) > int.from_bytes(self.ends[-8:], "little")

    def span(self, document: int) -> tuple[int, int]:
        """Where a document's text starts and stops, without its separator."""
        ends = memoryview(self.ends).cast("Q")
        start = ends[document - 1] if document else 0
        if document == len(ends):
            return start, len(self.text)
        return start, ends[document] - len(self.separator)

    def texts(self) -> list[bytes]:
        text, ends, skipped = self.text, memoryview(self.ends).cast("Q"), len(self.separator)
        texts = [text[start : stop - skipped] for start, stop in pairwise([0, *ends])]
        return [*texts, text[ends[-1] if ends else 0 :]] if self.is_open else texts

    def document_at(self, byte: int) -> int:
        return bisect_right(memoryview(self.ends).cast("Q"), byte)

    def for_kernel(
        self, cuts: "array[int] | None" = None, known: bytes | None = None
    ) -> _kernel.Text:
        ends = None if self.parses_specials else self.ends
        return _kernel.Text(self.text, ends, self.continues, cuts=cuts, known=known)


@dataclass(frozen=True)
class Unframed(Documents):
    """Documents that spell all their special tokens themselves, as a chat template writes them."""

    # Where the special tokens stand, as the kernel takes that. Any other spelling is then text.
    known: bytes | None = None

    def for_kernel(
        self, cuts: "array[int] | None" = None, known: bytes | None = None
    ) -> _kernel.Text:
        return _kernel.Text(self.text, self.ends, False, self.known is None, cuts, self.known)
