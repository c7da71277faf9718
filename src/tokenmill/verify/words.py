"""Has the judge encode pre-tokens on their own, and holds an array's ids for them to its."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tokenmill.verify.judge import GaveUp, Judge
from tokenmill.verify.stored import StoredArray

_WORDS_AT_ONCE = 4096


class Disagreement(NamedTuple):
    word: str
    ours: bytes
    theirs: bytes


class Verdict(NamedTuple):
    agreed: int = 0
    unjudged: int = 0  # more than the judge could take
    disagreement: Disagreement | None = None


class WordJudge:
    def __init__(self, array: StoredArray, judge: Judge, longest: int) -> None:
        self._array, self._judge, self._longest = array, judge, longest

    def verdict(self, listed_ids: bytes, listed_gaps: bytes) -> Verdict:
        """On pre-tokens as the walker lists them."""
        ids, gaps = np.frombuffer(listed_ids, self._array.dtype), np.frombuffer(listed_gaps, "<i8")
        agreed = unjudged = start = 0
        for first in range(0, len(gaps), _WORDS_AT_ONCE):
            some = gaps[first : first + _WORDS_AT_ONCE]
            stop = int(some[-1]) + 1
            if self._agrees_as_documents(ids[start:stop].copy(), some - start):
                found = Verdict(len(some))
            else:
                found = self._apart(np.delete(ids[start:stop], some - start), some - start)
            if found.disagreement:
                return found
            agreed, unjudged, start = agreed + found.agreed, unjudged + found.unjudged, stop
        return Verdict(agreed, unjudged)

    def _agrees_as_documents(self, ids: np.ndarray, gaps: np.ndarray) -> bool:
        """The quick way: one text, in which each is a document. False only means doubt."""
        model = self._array.model
        if model.end_of_text is None or not self._judge.takes_words_as_documents:
            return False
        ids[gaps] = model.end_of_text
        text = self._array.coder.spell(ids.data, ids.itemsize)
        if len(text) > self._longest or not self._judge.knows(ours := ids.tobytes()):
            return False
        try:
            return self._judge.text(text.decode(), sees_specials=True) == ours
        except GaveUp:
            return False

    def _apart(self, ids: np.ndarray, gaps: np.ndarray) -> Verdict:
        bounds = np.append(0, gaps - np.arange(len(gaps)))
        text = self._array.coder.spell(ids.data, ids.itemsize)
        cuts = np.append(0, self._array.lengths[ids].cumsum())[bounds].tolist()
        words = [text[start:stop].decode() for start, stop in pairwise(cuts)]
        if self._ids_of(words, ours := ids.tobytes()) == ours:
            return Verdict(len(words))
        unjudged = 0
        for word, (start, stop) in zip(words, pairwise(bounds), strict=True):
            theirs = self._ids_of([word], ours := ids[start:stop].tobytes())
            if theirs is None:
                unjudged += 1
            elif theirs != ours:
                return Verdict(disagreement=Disagreement(word, ours, theirs))
        return Verdict(len(words) - unjudged, unjudged)

    def _ids_of(self, words: list[str], ours: bytes) -> bytes | None:
        """None if they are more than the judge can take."""
        if max(map(len, words)) > self._longest or not self._judge.knows(ours):
            return None
        try:
            return self._judge.words(words)
        except GaveUp:
            return None
