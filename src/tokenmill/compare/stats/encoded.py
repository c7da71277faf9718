"""A corpus under one tokenizer, from which the figures of each smaller vocabulary follow.

BPE applies merges in the order of their ranks, so undoing the last merge in a text's ids gives
exactly its ids under the vocabulary before that merge.
"""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tokenmill.card.measures import Integers, MeasuredArray
from tokenmill.compare.stats.figures import Text
from tokenmill.tokenizer.model import Model


@dataclass(frozen=True)
class MeasuredSplit:
    model: Model
    arrays: MeasuredArray
    counts: Integers  # by id
    tokens: int  # without those around each document, as the bytes are
    text_bytes: int

    @cached_property
    def text(self) -> Text:
        words, _ = self.arrays.words()
        return Text(len(self.arrays.array), self.text_bytes, words)

    def counts_at(self, merges: int) -> Integers:
        """How often each id would occur with only the first `merges` merges."""
        counts = self.counts.tolist()
        for left, right, merged in reversed(self.model.merge_ids[merges:]):
            counts[left] += counts[merged]
            counts[right] += counts[merged]
            counts[merged] = 0
        return np.array(counts, np.int64)

    def tokens_at(self, merges: int) -> int:
        """The text's length with only the first `merges` merges."""
        return self.tokens if merges >= self.model.merge_count else self._lengths[merges]

    @cached_property
    def _lengths(self) -> list[int]:
        counts, totals = self.counts.tolist(), [self.tokens]
        for left, right, merged in reversed(self.model.merge_ids):
            counts[left] += counts[merged]
            counts[right] += counts[merged]
            totals.append(totals[-1] + counts[merged])
        return totals[::-1]

    def lengths_at(self, merges: int) -> Counter[int]:
        """How many documents would have each length with only the first `merges` merges."""
        pieces = [1] * self.model.size
        for left, right, merged in self.model.merge_ids[merges:]:
            pieces[merged] = pieces[left] + pieces[right]
        return self.arrays.lengths(np.array(pieces, np.int64))
