"""Packs an array into rows of N tokens, as an index over its unchanged ids.

A segment is a document, or the part of one that a row holds. Its first token is never a target,
since nothing in the segment comes before it.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tokenmill import _kernel, limits
from tokenmill.errors import InputError
from tokenmill.runtime.resources import Runtime
from tokenmill.tokenized import npy
from tokenmill.tokenized.array import MASK, PACKING_COLUMNS, TokenArray
from tokenmill.tokenized.record import PackingRecord
from tokenmill.tokenized.segments import DocumentRange, Integers, document_ranges
from tokenmill.units import counted, format_size

_DOCUMENTS_AT_ONCE = 1 << 16
_SEGMENT_BYTES = 20  # the most that the kernel holds for each segment
_ENTRY_BYTES = 8 * PACKING_COLUMNS
_FEWEST_ENTRIES, _ROUNDS = 1 << 20, 4  # in which the file is written, where memory allows
_TOO_LONG_SHARE = 1 / 20


class Cuts(NamedTuple):
    """The segments of some consecutive documents."""

    starts: Integers
    lengths: Integers
    examples: int  # how many of the documents were rendered from conversations
    too_long: Integers  # the numbers of those that have no segment
    cut: int  # how many of them lose their end


@dataclass(frozen=True)
class Segmenter:
    """Cuts an array's documents into segments of at most `length` tokens."""

    array: TokenArray
    length: int
    cuts_examples: bool  # whether a long one keeps its first tokens, if they hold a target

    def __iter__(self) -> Iterator[Cuts]:
        return map(self._cuts, document_ranges(self.array, _DOCUMENTS_AT_ONCE))

    def _cuts(self, group: DocumentRange) -> Cuts:
        starts, lengths = group.bounds[:-1], group.lengths
        are_examples = self.array.are_examples(group.first, group.first + len(starts))
        long = np.flatnonzero(are_examples & (lengths > self.length))
        is_cut = np.array([self._is_cut(start) for start in starts[long].tolist()], bool)
        lengths[long] = is_cut * self.length
        pieces = _in_pieces(starts, lengths, self.length)
        return Cuts(
            *pieces, int(are_examples.sum()), group.first + long[~is_cut], int(is_cut.sum())
        )

    def _is_cut(self, start: int) -> bool:
        mask = self.array.files[MASK]
        return self.cuts_examples and 1 in mask.read(start + 1, start + self.length)


def _in_pieces(starts: Integers, lengths: Integers, most: int) -> tuple[Integers, Integers]:
    """A remainder of one token would have no target, so it takes one from the piece before it."""
    counts = -(-lengths // most)
    ends = counts.cumsum()
    within = (np.arange(ends[-1]) - np.repeat(ends - counts, counts)) * most
    sizes = np.minimum(np.repeat(lengths, counts) - within, most)
    lone = np.flatnonzero((sizes == 1) & (within > 0))
    sizes[lone - 1] -= 1
    sizes[lone] += 1
    within[lone] -= 1
    return np.repeat(starts, counts) + within, sizes


class Packer:
    """Best-fit decreasing over a whole array. To be made, it only counts the segments."""

    def __init__(self, array: TokenArray, length: int, too_long: str | None) -> None:
        self._segmenter = Segmenter(array, length, too_long == "cut")
        self._counts = np.zeros(length + 1, np.int64)  # by length
        self.examples = self._cut = 0
        left_out = [np.empty(0, np.int64)]
        for cuts in self._segmenter:
            np.add.at(self._counts, cuts.lengths, 1)
            left_out.append(cuts.too_long)
            self.examples += cuts.examples
            self._cut += cuts.cut
        self.too_long = np.concatenate(left_out)

    def write(self, path: Path, name: str, runtime: Runtime) -> PackingRecord:
        """`name` is the path as the record has it."""
        total, length = int(self._counts.sum()), self._segmenter.length
        _check_room(total, runtime)
        packer = _kernel.Packer(self._counts.data)
        step = min(max(total // _ROUNDS + 1, _FEWEST_ENTRIES), runtime.budget // 4 // _ENTRY_BYTES)
        with path.open("wb") as file:
            file.write(npy.header(8, packer.segments, PACKING_COLUMNS))
            for first in range(0, packer.segments, step):
                entries = bytearray(min(step, packer.segments - first) * _ENTRY_BYTES)
                packer.rewind()
                for cuts in self._segmenter:
                    packer.place(cuts.starts.data, cuts.lengths.data, first, entries)
                file.write(entries)
                del entries  # before the next are made
        unplaced = total - packer.segments  # each is a document of one token
        tokens = int(self._counts @ np.arange(length + 1)) - unplaced
        return PackingRecord(
            name, length, packer.rows, packer.segments, tokens, len(self.too_long), cut=self._cut
        )


def _check_room(segments: int, runtime: Runtime) -> None:
    if segments > limits.PACKED_SEGMENTS:
        raise InputError(
            f"{segments:,} segments are past the limit of {limits.PACKED_SEGMENTS:,} for one "
            "packing; divide the text among several corpora"
        )
    if (lacking := segments * _SEGMENT_BYTES * 4 // 3 - runtime.budget) > 0:
        raise InputError(
            f"{segments:,} segments cannot be packed in {format_size(runtime.max_memory)}; give "
            f"--max-memory {(runtime.max_memory + lacking) // 10**6 + 1}MB"
        )


def check_few_too_long(packers: Collection[Packer], length: int) -> None:
    """For when the user has not said what becomes of them."""
    too_long = sum(len(packer.too_long) for packer in packers)
    if too_long > (examples := sum(packer.examples for packer in packers)) * _TOO_LONG_SHARE:
        raise InputError(
            f"{too_long:,} of {counted(examples, 'example')} are too long for a row of {length:,} "
            "tokens; raise --pack, leave them out with --too-long drop, or keep their first "
            "tokens with --too-long cut"
        )
