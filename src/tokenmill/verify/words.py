"""Has HF encode each pre-token on its own, and compares its ids with those in the array."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tokenmill.verify.reference import GaveUpError, HfReference
from tokenmill.verify.stored import StoredArray

_WORDS_AT_ONCE = 4096


class Disagreement(NamedTuple):
    word: str
    ours: bytes
    theirs: bytes


class Verdict(NamedTuple):
    agreed: int = 0
    unchecked: int = 0  # more than HF could take
    disagreement: Disagreement | None = None


class WordChecker:
    def __init__(self, array: StoredArray, hf: HfReference, longest: int) -> None:
        self._array, self._hf, self._longest = array, hf, longest

    def verdict(self, listed_ids: bytes, listed_gaps: bytes) -> Verdict:
        """Takes the walker's list: the ids of many pre-tokens, and where a gap follows each."""
        ids, gaps = np.frombuffer(listed_ids, self._array.dtype), np.frombuffer(listed_gaps, "<i8")
        agreed = unchecked = start = 0
        for first in range(0, len(gaps), _WORDS_AT_ONCE):
            some = gaps[first : first + _WORDS_AT_ONCE]
            stop = int(some[-1]) + 1
            if self._agrees_as_documents(ids[start:stop].copy(), some - start):
                found = Verdict(len(some))
            else:
                found = self._apart(np.delete(ids[start:stop], some - start), some - start)
            if found.disagreement:
                return found
            agreed, unchecked, start = agreed + found.agreed, unchecked + found.unchecked, stop
        return Verdict(agreed, unchecked)

    def _agrees_as_documents(self, ids: np.ndarray, gaps: np.ndarray) -> bool:
        """The quick way: HF encodes one text, in which each pre-token is a document.

        False is no disagreement yet. It only means that the pre-tokens must be checked apart.
        """
        model = self._array.model
        if model.end_of_text is None or not self._hf.takes_words_as_documents:
            return False
        ids[gaps] = model.end_of_text
        text = self._array.coder.spell(ids.data, ids.itemsize)
        if len(text) > self._longest or not self._hf.knows(ours := ids.tobytes()):
            return False
        try:
            return self._hf.text(text.decode(), sees_specials=True) == ours
        except GaveUpError:
            return False

    def _apart(self, ids: np.ndarray, gaps: np.ndarray) -> Verdict:
        bounds = np.append(0, gaps - np.arange(len(gaps)))
        text = self._array.coder.spell(ids.data, ids.itemsize)
        cuts = np.append(0, self._array.lengths[ids].cumsum())[bounds].tolist()
        words = [text[start:stop].decode() for start, stop in pairwise(cuts)]
        if self._ids_of(words, ours := ids.tobytes()) == ours:
            return Verdict(len(words))
        unchecked = 0
        for word, (start, stop) in zip(words, pairwise(bounds), strict=True):
            theirs = self._ids_of([word], ours := ids[start:stop].tobytes())
            if theirs is None:
                unchecked += 1
            elif theirs != ours:
                return Verdict(disagreement=Disagreement(word, ours, theirs))
        return Verdict(len(words) - unchecked, unchecked)

    def _ids_of(self, words: list[str], ours: bytes) -> bytes | None:
        """HF's ids for the pre-tokens, or None if they are more than it can take."""
        if max(map(len, words)) > self._longest or not self._hf.knows(ours):
            return None
        try:
            return self._hf.words(words)
        except GaveUpError:
            return None
