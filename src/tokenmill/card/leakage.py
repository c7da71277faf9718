"""Validation documents that also stand, verbatim, in the training split.

Under one tokenizer, equal texts have equal ids. Documents are compared by length, then by a few
probed tokens, and only those that still match are read whole and hashed.
"""

from collections import Counter
from functools import partial
from itertools import chain, pairwise

import numpy as np
import xxhash
from numpy.typing import NDArray

from tokenmill.card.measures import Integers, MeasuredArray, blocks
from tokenmill.runtime.threads import ordered_map
from tokenmill.tokenized.npy import NpyFiles

_DOCUMENTS = 1 << 14  # that a thread takes at a time
_PROBES = 6
_PROBED_TOKENS = 200  # the probes lie close together, so that one read fetches them all
_GAP = 1 << 15  # tokens: reading through more than this costs more than a second read
_LONGEST_READ = 1 << 21  # tokens


def leaked_documents(train: MeasuredArray, valid: MeasuredArray, threads: int = 1) -> int:
    """How many documents of `valid` are in `train` too. Blank ones leak nothing."""
    return sum(
        _leaked(train, valid, starts[lengths > 0], lengths[lengths > 0], threads)
        for starts, lengths in valid.spans()
        if lengths.any()
    )


def _leaked(
    train: MeasuredArray, valid: MeasuredArray, starts: Integers, lengths: Integers, threads: int
) -> int:
    marks = _marks(valid.ids, starts, lengths)
    order = np.argsort(marks)
    starts, lengths, marks = starts[order], lengths[order], marks[order]
    hashed: set[int] = set()  # the marks whose validation documents are in `waiting`
    waiting: Counter[bytes] = Counter()
    leaked = 0
    search = partial(_suspects, train.ids, np.sort(lengths), marks)
    suspects = ordered_map(search, train.array.spans(_DOCUMENTS), threads)
    for start, length, mark in chain.from_iterable(suspects):
        if mark not in hashed:
            hashed.add(mark)
            alike = slice(marks.searchsorted(mark), marks.searchsorted(mark, "right"))
            spans = zip(starts[alike].tolist(), lengths[alike].tolist(), strict=True)
            waiting.update(_digest(valid.ids, *span) for span in spans)
        if copies := waiting.pop(_digest(train.ids, start, length), 0):
            is_blank = all(text.isspace() for text in train.text(start, start + length))
            leaked += 0 if is_blank else copies
    return leaked


def _suspects(
    ids: NpyFiles,
    wanted_lengths: Integers,
    wanted_marks: Integers,
    spans: tuple[Integers, Integers],
) -> list[list[int]]:
    """The start, length and mark of each document whose length and mark are both wanted."""
    kept = _among(spans[1], wanted_lengths)
    if not kept.any():
        return []
    starts, lengths = spans[0][kept], spans[1][kept]
    marks = _marks(ids, starts, lengths)
    return list(np.stack([starts, lengths, marks], axis=1)[_among(marks, wanted_marks)].tolist())


def _among(values: Integers, ordered: Integers) -> NDArray[np.bool_]:
    return np.asarray(ordered.take(ordered.searchsorted(values), mode="clip") == values)


def _marks(ids: NpyFiles, starts: Integers, lengths: Integers) -> Integers:
    """A number for each document, the same for equal ones, from its length and a few tokens."""
    spans = np.minimum(lengths, _PROBED_TOKENS)
    firsts = starts + (lengths - spans) // 2  # the middle, since openings and ends are often alike
    steps = (spans[:, None] - 1) * np.arange(_PROBES) // (_PROBES - 1)
    probed = _gather(ids, (firsts[:, None] + steps).ravel()).reshape(-1, _PROBES)
    marks = lengths
    for column in probed.T:
        marks = marks * 0x2545F4914F6CDD1D + column  # wraps around
    return marks


def _gather(ids: NpyFiles, positions: Integers) -> Integers:
    """The tokens at ascending positions. Only the stretches that hold them are read."""
    parted = (np.diff(positions) > _GAP) | (np.diff(positions // _LONGEST_READ) > 0)
    tokens = np.empty_like(positions)
    for first, last in pairwise([0, *(np.flatnonzero(parted) + 1).tolist(), len(positions)]):
        start, stop = int(positions[first]), int(positions[last - 1]) + 1
        tokens[first:last] = ids.array(start, stop)[positions[first:last] - start]
    return tokens


def _digest(ids: NpyFiles, start: int, length: int) -> bytes:
    digest = xxhash.xxh3_128()
    for block in blocks(start, start + length):
        digest.update(ids.read(*block))
    return digest.digest()
