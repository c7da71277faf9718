"""The unit of work: about a megabyte of text that can be handled without its neighbours."""

from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import NamedTuple

from tokenmill import _kernel
from tokenmill.errors import InputError

BLOCK_BYTES = 1 << 20

Ranges = Sequence[tuple[int, int]]  # ascending (start, stop), in rows or, in a stream, in bytes


def undecodable(label: str, offset: int, encoding: str = "UTF-8") -> InputError:
    return InputError(
        f"{label}: the byte at offset {offset} is not valid {encoding}; name the file's encoding "
        "with --encoding, or allow U+FFFD there with --errors replace"
    )


class Place(NamedTuple):
    """Where a block lies in its corpus."""

    piece: int = 0
    block: int = 0  # within the piece


START = Place()


@dataclass(frozen=True)
class Block:
    text: bytes
    row_ends: bytes | None = None  # uint64; None in a stream of text
    continues: bool = False  # whether the text starts inside a document
    explain_bad_utf8: Callable[[], InputError] = lambda: InputError("the text is not UTF-8")
    place: Place = START
    opens_source: bool = True  # whether nothing of its stream comes before the text

    @classmethod
    def of_rows(cls, rows: Sequence[bytes]) -> "Block":
        return cls(b"".join(rows), array("Q", accumulate(map(len, rows))).tobytes())

    def __len__(self) -> int:
        """Its length in rows or, in a stream, in bytes. `select` counts the same way."""
        return len(self.text) if self.row_ends is None else len(self.row_ends) // 8

    def rows(self) -> list[bytes]:
        ends = memoryview(self.row_ends or b"").cast("Q")
        return [self.text[start:stop] for start, stop in pairwise([0, *ends])]

    def select(self, ranges: Ranges) -> "Block":
        ranges = [(start, stop) for start, stop in ranges if start < stop]
        if ranges == [(0, len(self))]:
            return self
        text = memoryview(self.text)
        keeps_start = bool(ranges) and ranges[0][0] == 0
        if self.row_ends is None:
            joined = b"".join(text[start:stop] for start, stop in ranges)
            return replace(
                self,
                text=joined,
                continues=self.continues and keeps_start,
                opens_source=self.opens_source and keeps_start,
            )
        ends = memoryview(self.row_ends).cast("Q")
        texts, row_ends, size = [], [], 0
        for first, last in ranges:
            start = ends[first - 1] if first else 0
            texts.append(text[start : ends[last - 1]])
            row_ends.append(_kernel.shifted(ends[first:last], size - start))
            size += len(texts[-1])
        return replace(self, text=b"".join(texts), row_ends=b"".join(row_ends))

    def outside(self, ranges: Ranges) -> Ranges:
        """The ranges that lie between the given ones."""
        edges = [0, *(edge for span in ranges for edge in span), len(self)]
        return [(a, b) for a, b in zip(edges[::2], edges[1::2], strict=True) if a < b]

    @contextmanager
    def decoding(self) -> Iterator[None]:
        """Turns a complaint about UTF-8, from whoever reads the text, into its cause."""
        try:
            yield
        except (_kernel.InvalidUtf8, UnicodeDecodeError):
            raise self.explain_bad_utf8() from None


def first_bad_byte(data: bytes) -> int:
    try:
        data.decode()
    except UnicodeDecodeError as error:
        return error.start
    return len(data)
