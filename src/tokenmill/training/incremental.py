"""A plain-Python trainer that updates its counts instead of recounting.

It shares nothing with the kernel, and is quick enough to check it on real corpora. A word is a
string with one character for each token, so that `str.replace` does the merging.
"""

import heapq
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from tokenmill.errors import InputError
from tokenmill.tokenizer.model import Merge
from tokenmill.training.settings import TrainOptions

_INVERTED = bytes(range(255, -1, -1))


def train(counts: Iterable[tuple[bytes, int]], training: TrainOptions) -> Iterator[Merge]:
    """`counts` has the pre-tokens in order of first appearance."""
    return PairTable.of_bytes(counts, training).merges(training.merge_count)


class PairTable:
    """How often each pair of neighbours occurs, as merges are made."""

    def __init__(
        self,
        words: Iterable[tuple[str, int]],
        tokens: Sequence[bytes],
        training: TrainOptions,
        allows: Callable[[bytes], bool] = lambda token: True,
    ) -> None:
        """In a word, `chr(i)` stands for `tokens[i]`. An empty token joins no pair."""
        self._ties, self._longest = training.convention.ties, training.longest_token
        self._least_count, self._allows = training.min_frequency, allows
        self._tokens = {chr(i): token for i, token in enumerate(tokens)}
        self._chars = {token: char for char, token in self._tokens.items()}
        self._words: list[str] = []
        self._weights: list[int] = []
        self._counts: dict[str, int] = defaultdict(int)
        self._holders: dict[str, list[int]] = defaultdict(list)  # words that have or had a pair
        self._heap: list[tuple[int, Any, str]] = []
        for index, (word, weight) in enumerate(words):
            self._words.append(word)
            self._weights.append(weight)
            for pair in map(str.__add__, word, word[1:]):
                self._counts[pair] += weight
                if not (holders := self._holders[pair]) or holders[-1] != index:
                    holders.append(index)
        for pair in self._counts:
            self._offer(pair)

    @classmethod
    def of_bytes(cls, counts: Iterable[tuple[bytes, int]], training: TrainOptions) -> "PairTable":
        order = bytes(training.convention.byte_order)
        to_id = bytes.maketrans(order, bytes(range(256)))
        words = ((word.translate(to_id).decode("latin-1"), count) for word, count in counts)
        return cls(words, [bytes([byte]) for byte in order], training)

    def merges(self, most: int) -> Iterator[Merge]:
        """Makes the best merge, again and again."""
        for _ in range(most):
            if (best := self.best()) is None or self.count(best) < self._least_count:
                return
            self.merge(best)
            yield best

    def count(self, merge: Merge) -> int:
        return self._counts.get(self._pair(merge), 0)

    def best(self) -> Merge | None:
        # Counts only fall, so an entry that is out of date is put right when it comes to the top.
        while self._heap:
            count, _, pair = self._heap[0]
            if self._counts.get(pair) == -count:
                return self._merge(pair)
            heapq.heappop(self._heap)
            self._offer(pair)
        return None

    def with_count(self, count: int) -> list[Merge]:
        return [self._merge(pair) for pair, n in self._counts.items() if n == count]

    def merge(self, merge: Merge) -> None:
        if not self.count(merge):
            return
        if len(self._tokens) > sys.maxunicode:
            raise InputError(f"plain Python can follow only {sys.maxunicode - 255:,} merges")
        pair, new = self._pair(merge), chr(len(self._tokens))
        self._tokens[new], self._chars[b"".join(merge)] = b"".join(merge), new
        counts, holders, words = self._counts, self._holders, self._words
        left, right = pair[0], pair[1]
        fresh = set()
        for index in holders.pop(pair):
            if pair not in words[index]:
                continue
            word = words[index] = words[index].replace(pair, new)
            weight, at = self._weights[index], word.find(new)
            while at >= 0:
                changes = []
                if at > 0:
                    before = word[at - 1]
                    changes.append(((right if before == new else before) + left, before + new))
                if (after := word[at + 1 : at + 2]) not in ("", new):
                    changes.append((right + after, new + after))
                for lost, gained in changes:
                    counts[lost] -= weight
                    counts[gained] += weight
                    if gained not in fresh or holders[gained][-1] != index:
                        holders[gained].append(index)
                        fresh.add(gained)
                at = word.find(new, at + 1)
        del counts[pair]
        for gained in fresh:
            self._offer(gained)

    def _pair(self, merge: Merge) -> str:
        return self._chars.get(merge[0], "") + self._chars.get(merge[1], "")

    def _merge(self, pair: str) -> Merge:
        return self._tokens[pair[0]], self._tokens[pair[1]]

    def _offer(self, pair: str) -> None:
        count, (left, right) = self._counts.get(pair, 0), self._merge(pair)
        fits = count > 0 and left and right and len(left) + len(right) <= self._longest
        if fits and self._allows(left + right):
            heapq.heappush(self._heap, (-count, self._tie_key(pair), pair))

    def _tie_key(self, pair: str) -> Any:
        """The least key wins a tie."""
        if self._ties == "smallest ids":
            return pair
        if self._ties == "greatest bytes":  # U+0100 ends a token, so that `ab` beats `a`
            parts = (part.translate(_INVERTED).decode("latin-1") for part in self._merge(pair))
            return "\u0100".join(parts) + "\u0100"
        index = next(i for i in self._holders[pair] if pair in self._words[i])
        before = self._words[index].partition(pair)[0]
        return index, sum(len(self._tokens[char]) or 1 for char in before)
