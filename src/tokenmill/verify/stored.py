"""An array under verification: reading it as text, and saying where it is wrong."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np

from tokenmill import _kernel
from tokenmill.errors import InputError, VerificationError
from tokenmill.sources.block import first_bad_byte
from tokenmill.sources.record import SourceRecord
from tokenmill.tokenized.array import MASK, TokenArray
from tokenmill.tokenized.record import ArrayRecord
from tokenmill.tokenizer.coder import Coder, Input
from tokenmill.tokenizer.documents import Documents

_FIRST_WINDOW = 256
_MASKED_BLOCK_TOKENS = 1 << 18
_LONGEST_WHOLE = 1 << 22  # tokens; a longer document is cut if it may be


class StoredArray:
    def __init__(
        self,
        record: ArrayRecord,
        locate: Callable[[str], Path],
        coder: Coder,
        label: str,
        sources: Sequence[SourceRecord] = (),
    ) -> None:
        """`sources` are all the sources that a shuffled array may have documents of."""
        self.label, self.name = label, record.ids[0]
        self.sources = sources
        self.record, self.coder, self.model = record, coder, coder.model
        self.tokens = TokenArray.open(record, locate)
        self.ids, self.offsets = self.tokens.id_files, self.tokens.offset_files
        self.dtype = np.dtype(f"<u{self.ids.id_bytes}")
        self.lengths = np.array(self.model.token_lengths, np.int64)
        sizes = [len(self.ids)] if record.shuffle else [each.tokens for each in record.stretches]
        self.stretch_starts = [0, *accumulate(sizes)]
        stretches = record.stretches
        self.source_starts = [0] + [
            self.stretch_starts[i]
            for i in range(1, len(stretches))
            if stretches[i - 1].source != stretches[i].source
        ]
        self._shuffled_as_rows = sorted({source.rows for source in sources}) or [False]

    def as_rows(self, position: int) -> list[bool]:
        """Whether the text there was a row, in which a special token's spelling stays text.

        A shuffled array does not say, so it may give both answers.
        """
        return self._shuffled_as_rows if self.record.shuffle else [self.source_at(position).rows]

    def continues(self, position: int) -> bool:
        """Whether the text there is inside a document, for a tokenizer to which that matters."""
        if self.model.bos is None and self.model.normalizer.prefix == "never":
            return False
        opens_source = (
            self.source_starts[bisect_right(self.source_starts, position) - 1] == position
        )
        return not opens_source and self.tokens.next_bound(position) != position

    def fault(self, position: int, problem: str) -> VerificationError:
        shard, within = self.ids.locate(position)
        return VerificationError(f"{self.record.ids[shard]}: at position {within}, {problem}")

    def mismatch(
        self, start: int, ours: bytes, theirs: bytes | memoryview, who: str
    ) -> VerificationError:
        stored, right = np.frombuffer(ours, self.dtype), np.frombuffer(theirs, self.dtype)
        common = min(len(stored), len(right))
        at = int(np.append(np.flatnonzero(stored[:common] != right[:common]), common)[0])
        text = self.coder.decode(stored[max(at - 6, 0) : at + 6].tolist()).decode(errors="replace")
        return self.fault(
            start + at,
            f"in the text {text[:120]!r}, it holds the ids {stored[at : at + 4].tolist()} where "
            f"{who} gives {right[at : at + 4].tolist()}",
        )

    @contextmanager
    def as_text(self, start: int, stored: bytes) -> Iterator[None]:
        """Turns a complaint about the text of some ids into their fault."""
        try:
            yield
        except (_kernel.InvalidUtf8, UnicodeDecodeError, InputError):
            raise self._not_text(start, stored) from None

    def _not_text(self, start: int, stored: bytes) -> VerificationError:
        text = self.spell(start, stored)
        bad = first_bad_byte(text)
        at = np.searchsorted(
            np.cumsum(self.lengths[np.frombuffer(stored, self.dtype)]), bad, "right"
        )
        before = str(text[max(bad - 40, 0) : bad], "utf-8", "replace")
        return self.fault(
            start + int(at), f"after the text {before!r}, the ids do not decode to UTF-8"
        )

    def source_at(self, position: int) -> SourceRecord:
        stretch = self.record.stretches[bisect_right(self.stretch_starts, position) - 1]
        return self.record.sources[stretch.source]

    def spell(self, start: int, data: bytes) -> bytes:
        """Every id's bytes, with nothing dropped."""
        with self._known_ids(start, data):
            return self.coder.spell(data, self.ids.id_bytes)

    def decode(
        self, start: int, data: bytes, *, as_rows: bool = False, restores: bool = False
    ) -> Documents:
        continues = self.continues(start)
        with self._known_ids(start, data):
            return self.coder.decode_block(
                data, self.ids.id_bytes, as_rows=as_rows, continues=continues, restores=restores
            )

    def read_back(self, start: int, data: bytes, *, as_rows: bool) -> tuple[Documents, Input]:
        continues = self.continues(start)
        with self._known_ids(start, data):
            return self.coder.read_back(
                data, self.ids.id_bytes, as_rows=as_rows, continues=continues
            )

    @contextmanager
    def _known_ids(self, start: int, data: bytes) -> Iterator[None]:
        try:
            yield
        except _kernel.UnknownId as error:
            at = error.position
            token_id = np.frombuffer(data, self.dtype)[at]
            raise self.fault(
                start + at, f"the id {token_id} is not in the vocabulary of {self.record.tokenizer}"
            ) from None

    def next_cut(self, position: int, stop: int) -> int:
        """The first position from there, up to `stop`, at which the text can be taken apart."""
        if position >= stop:
            return stop
        sees_specials = not any(self.as_rows(position))
        if not sees_specials:
            stop = min(max(self.tokens.next_bound(position), position), stop)
            if stop - position <= _LONGEST_WHOLE:
                return stop
        window, context = _FIRST_WINDOW, self.coder.splitter.context
        while position + window + context < stop:
            # A token is at least a byte, so `context` tokens give the context in bytes.
            first = max(position - context, 0)
            ids = self.ids.array(first, position + window + context)
            text = self.spell(first, ids.tobytes())
            starts = np.cumsum(self.lengths[ids]) - self.lengths[ids]
            cut = self.coder.splitter.find_cut(
                text, starts[position - first], starts[-context], sees_specials=sees_specials
            )
            if cut is not None:  # if it lies inside a token, the walk will say so
                cut = first + int(np.searchsorted(starts, cut))
                # The tokens that open a document stay with it.
                before = range(max(cut - len(self.model.opening_ids), 0), cut)
                return next((at for at in before if not self.continues(at)), cut)
            position, window = position + window, min(2 * window, 1 << 20)
        return stop

    def all_blocks(self, tokens: int) -> Iterator[tuple[int, int]]:
        """No block lies across the end of a stretch."""
        for start, stop in pairwise(self.stretch_starts):
            yield from self.blocks(start, stop, tokens)

    def blocks(self, start: int, stop: int, tokens: int) -> Iterator[tuple[int, int]]:
        """A range of one source, in blocks of about so many tokens."""
        while start < stop:
            cut = self.next_cut(start + tokens, stop)
            yield start, cut
            start = cut


class MaskedArray(StoredArray):
    """The offsets alone end its documents, and every special token is part of their text."""

    def check_shape(self) -> None:
        record, mask, last = self.record, self.tokens.files[MASK], -1
        if (mask.dtype, len(mask)) != ("bool", len(self.ids)):
            raise VerificationError(f"{record.files[MASK][0]} does not hold a bool for each id")
        for first in range(0, len(self.offsets), _LONGEST_WHOLE):
            offsets = self.offsets.array(first, first + _LONGEST_WHOLE).astype(np.int64)
            if (np.diff(offsets, prepend=last) <= 0).any() or (not first and offsets[0]):
                raise VerificationError(f"{record.offsets} does not rise from 0")
            last = int(offsets[-1])
        if last != len(self.ids):
            raise VerificationError(f"{record.offsets} should end at {len(self.ids)}")

    def as_rows(self, position: int) -> list[bool]:
        return [True]

    def continues(self, position: int) -> bool:
        return True

    def blocks(self, start: int, stop: int, tokens: int) -> Iterator[tuple[int, int]]:
        """Smaller ones, since finding the ends takes 24 bytes for each token."""
        return super().blocks(start, stop, min(tokens, _MASKED_BLOCK_TOKENS))

    def decode(
        self, start: int, data: bytes, *, as_rows: bool = False, restores: bool = False
    ) -> Documents:
        return self.read_back(start, data, as_rows=True)[0]

    def read_back(self, start: int, data: bytes, *, as_rows: bool) -> tuple[Documents, Input]:
        ids, entries = np.frombuffer(data, self.dtype), range(len(self.offsets))
        first, stop = (
            bisect_right(entries, at, key=lambda i: int(self.offsets.array(i, i + 1)[0]))
            for at in (start, start + len(ids))
        )
        last_tokens = self.offsets.array(first, stop).astype(np.int64) - start - 1
        ends = self.lengths.take(ids, mode="clip").cumsum()[last_tokens]
        with self._known_ids(start, data):
            return self.coder.read_back_unframed(data, self.ids.id_bytes, ends.tobytes())


def open_stored(
    record: ArrayRecord,
    locate: Callable[[str], Path],
    coder: Coder,
    label: str,
    sources: Sequence[SourceRecord] = (),
) -> StoredArray:
    if not record.mask:
        return StoredArray(record, locate, coder, label, sources)
    (array := MaskedArray(record, locate, coder, label, sources)).check_shape()
    return array
