"""An array under verification: reading it as text, and saying where it is wrong."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate

import numpy as np

from tokenmill import _kernel
from tokenmill.errors import VerificationError
from tokenmill.manifest import ArrayRecord, SourceRecord
from tokenmill.text.block import Block, first_bad_byte
from tokenmill.tokenized.array import TokenArray
from tokenmill.tokenized.dataset import Dataset
from tokenmill.tokenizer.coder import Coder

_FIRST_WINDOW = 256


class StoredArray:
    def __init__(self, dataset: Dataset, record: ArrayRecord, coder: Coder, label: str) -> None:
        self.label = label
        self.record, self.coder, self.model = record, coder, coder.model
        array = TokenArray.open(record, dataset.locate)
        self.ids, self.offsets = array.id_files, array.offset_files
        self.name = record.ids[0]
        self.dtype = np.dtype(f"<u{self.ids.id_bytes}")
        self.stretch_starts = [0, *accumulate(stretch.tokens for stretch in record.stretches)]
        self.lengths = np.array([len(self.model.vocab.get(i, b"")) for i in range(self.model.size)])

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

    def not_text(self, start: int, stored: bytes) -> VerificationError:
        text = self.decode(start, stored).text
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

    def decode(self, start: int, data: bytes, *, as_rows: bool = False) -> Block:
        try:
            return self.coder.decode_block(data, self.ids.id_bytes, as_rows=as_rows)
        except _kernel.UnknownId as error:
            at = int(str(error))
            token_id = np.frombuffer(data, self.dtype)[at]
            raise self.fault(
                start + at, f"the id {token_id} is not in the vocabulary of {self.record.tokenizer}"
            ) from None

    def next_cut(self, position: int, stop: int) -> int:
        """The first position from there, up to `stop`, at which the text can be taken apart."""
        is_rows, context = self.source_at(min(position, stop - 1)).rows, self.coder.splitter.context
        window = _FIRST_WINDOW
        while position + window + context < stop:
            # A token is at least a byte, so `context` tokens give the context in bytes.
            first = max(position - context, 0)
            ids = self.ids.array(first, position + window + context)
            if is_rows:
                if len(hits := np.flatnonzero(ids[position - first :] == self.model.end_of_text)):
                    return position + int(hits[0]) + 1
            else:
                text = self.decode(first, ids.tobytes()).text
                starts = np.cumsum(self.lengths[ids]) - self.lengths[ids]
                cut = self.coder.splitter.find_cut(text, starts[position - first], starts[-context])
                if cut is not None:  # if it lies inside a token, encoding again will say so
                    return first + int(np.searchsorted(starts, cut))
            position, window = position + window, min(2 * window, 1 << 20)
        return stop

    def blocks(self, start: int, stop: int, tokens: int) -> Iterator[tuple[int, int]]:
        """A range of one source, in blocks of about so many tokens."""
        while start < stop:
            cut = self.next_cut(start + tokens, stop)
            yield start, cut
            start = cut
