"""The unit of work: about a megabyte of text that can be handled without its neighbours."""

from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate, pairwise
from typing import NamedTuple

from tokenmill import _kernel
from tokenmill.errors import InputError

BLOCK_BYTES = 1 << 20
NULL, BAD_ROW = "null", "bad row"  # why a row is passed over

Ranges = Sequence[tuple[int, int]]  # ascending (start, stop), in rows or, in a stream, in bytes


def undecodable(label: str, offset: int, encoding: str = "UTF-8") -> InputError:
    return InputError(
        f"{label}: the byte at offset {offset} is not valid {encoding}; name the file's encoding "
        "with --encoding, or allow U+FFFD there with --errors replace"
    )


class UnknownByteError(InputError):
    """The text holds a byte for which the tokenizer has no token."""

    def __init__(self, byte: int, where: str = "the text") -> None:
        super().__init__(
            f"{where} holds the byte 0x{byte:02X}, for which this tokenizer has no token (HF would "
            "drop it silently); allow U+FFFD there with --errors replace, or use another tokenizer"
        )
        self.byte, self._where = byte, where

    def __reduce__(self) -> tuple[type, tuple[int, str]]:
        return type(self), (self.byte, self._where)


class FileStart(NamedTuple):
    """Where a file starts in a block that holds several."""

    name: str
    start: int  # in rows or, in a stream, in bytes
    rows_before: int = 0  # in the block, with those that were passed over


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
    # How it was read. `select` keeps none of the first three.
    columns: Mapping[str, Sequence[object]] = field(default_factory=dict)  # a value for each row
    passed_over: Sequence[tuple[int, str]] = ()  # each one's place among all its rows, and why
    files: Sequence[FileStart] = ()
    replacements: int = 0
    notices: Mapping[str, str] = field(default_factory=dict)  # by subject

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
        part = partial(replace, self, columns={}, passed_over=(), files=())
        keeps_start = bool(ranges) and ranges[0][0] == 0
        if self.row_ends is None:
            joined = b"".join(text[start:stop] for start, stop in ranges)
            return part(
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
        return part(text=b"".join(texts), row_ends=b"".join(row_ends))

    def outside(self, ranges: Ranges) -> Ranges:
        """The ranges that lie between the given ones."""
        edges = [0, *(edge for span in ranges for edge in span), len(self)]
        return [(a, b) for a, b in zip(edges[::2], edges[1::2], strict=True) if a < b]

    def position_of(self, byte: int) -> int:
        """The row that holds a byte of the text or, in a stream, that byte."""
        if self.row_ends is None:
            return byte
        return bisect_right(memoryview(self.row_ends).cast("Q"), byte)

    def file_around(self, byte: int) -> tuple[int, int]:
        """The range of the file that holds a byte of the text."""
        edges = [0, *(file.start for file in self.files[1:]), len(self)]
        following = min(bisect_right(edges, self.position_of(byte)), len(edges) - 1)
        return edges[following - 1], edges[following]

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
