"""The unit of work: about a megabyte of text that can be handled without its neighbours."""

from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

from tokenmill import _kernel
from tokenmill.errors import InputError

BLOCK_BYTES = 1 << 20


def undecodable(label: str, offset: int, encoding: str = "UTF-8") -> InputError:
    return InputError(
        f"{label}: the byte at offset {offset} is not valid {encoding}; name the file's encoding "
        "with --encoding, or allow U+FFFD there with --errors replace"
    )


@dataclass(frozen=True)
class Block:
    text: bytes
    row_ends: bytes | None = None  # uint64; None in a stream of text
    continues: bool = False  # whether the text starts inside a document
    blame: Callable[[], InputError] = lambda: InputError("the text is not UTF-8")

    @classmethod
    def of_rows(cls, rows: Sequence[bytes]) -> "Block":
        return cls(b"".join(rows), array("Q", accumulate(map(len, rows))).tobytes())

    def __len__(self) -> int:
        """Its length in rows or, in a stream, in bytes. `select` counts the same way."""
        return len(self.text) if self.row_ends is None else len(self.row_ends) // 8

    def rows(self) -> list[bytes]:
        ends = memoryview(self.row_ends or b"").cast("Q")
        return [self.text[start:stop] for start, stop in pairwise([0, *ends])]

    def select(self, ranges: Sequence[tuple[int, int]]) -> "Block":
        if ranges == [(0, len(self))]:
            return self
        text = memoryview(self.text)
        continues = self.continues and bool(ranges) and ranges[0][0] == 0
        if self.row_ends is None:
            joined = b"".join(text[start:stop] for start, stop in ranges)
            return replace(self, text=joined, continues=continues)
        ends = memoryview(self.row_ends).cast("Q")
        texts, row_ends, size = [], [], 0
        for first, last in ranges:
            start = ends[first - 1] if first else 0
            texts.append(text[start : ends[last - 1]])
            row_ends.append(_kernel.shifted(ends[first:last], size - start))
            size += len(texts[-1])
        return replace(self, text=b"".join(texts), row_ends=b"".join(row_ends))

    def divide(self, ranges: Sequence[tuple[int, int]]) -> tuple["Block", "Block"]:
        """What lies outside the ranges, and what lies inside."""
        edges = [0, *(edge for span in ranges for edge in span), len(self)]
        gaps = zip(edges[::2], edges[1::2], strict=True)
        outside, inside = ([(a, b) for a, b in spans if a < b] for spans in (gaps, ranges))
        return self.select(outside), self.select(inside)

    @contextmanager
    def decoding(self) -> Iterator[None]:
        """Turns a complaint about UTF-8, from whoever reads the text, into its cause."""
        try:
            yield
        except (_kernel.InvalidUtf8, UnicodeDecodeError):
            raise self.blame() from None


def first_bad_byte(data: bytes) -> int:
    try:
        data.decode()
    except UnicodeDecodeError as error:
        return error.start
    return len(data)
