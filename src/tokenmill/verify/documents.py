"""Whole documents, read back from the array and encoded by HF. This tests the split."""

import random
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby, pairwise

import numpy as np

from tokenmill.runtime.resources import Runtime
from tokenmill.runtime.threads import ordered_map
from tokenmill.tokenizer.model import Model
from tokenmill.verify.reference import NAME, GaveUpError, HfReference, longest_text
from tokenmill.verify.stored import StoredArray

SEED = 336
_SAMPLE_TOKENS = 150_000
_FEWEST_DOCUMENTS, _MOST_DOCUMENTS, _SEAMS = 16, 1_000, 4
_EXCERPT_TOKENS = 32_000


@dataclass
class DocumentTally:
    offered: int = 0  # documents
    in_excerpts: int = 0  # of those, the ones too long to be compared in one go
    unchecked: set[int] = field(default_factory=set)  # the starts of those that HF gave up on
    tokens: int = 0  # on which HF agreed


def compare(array: StoredArray, hf: HfReference, runtime: Runtime, *, full: bool) -> DocumentTally:
    tally = DocumentTally()
    longest = longest_text(runtime)
    # Two files are encoded apart, even where white space after a separator joins them.
    seams = [*array.source_starts, len(array.ids)]

    def excerpts(start: int, stop: int) -> Iterator[tuple[int, int]]:
        inner = seams[bisect_right(seams, start) : bisect_right(seams, stop - 1)]
        for first, last in pairwise([start, *inner, stop]):
            if last - first <= (
                max(longest // 8, _EXCERPT_TOKENS) if full else 2 * _EXCERPT_TOKENS
            ):
                yield first, last
            elif full:
                tally.in_excerpts += 1
                yield from array.blocks(first, last, _EXCERPT_TOKENS)
            else:
                tally.in_excerpts += 1
                yield first, array.next_cut(first + _EXCERPT_TOKENS, last)

    def batches() -> Iterator[list[tuple[int, int, int]]]:
        batch, size = [], 0
        for document in _all_documents(array) if full else _sample(array):
            tally.offered += 1
            for start, stop in excerpts(*document):
                batch.append((document[0], start, stop))
                if (size := size + stop - start + 16) >= _EXCERPT_TOKENS // 2:
                    yield batch
                    batch, size = [], 0
        yield batch

    def compare_batch(batch: list[tuple[int, int, int]]) -> list[tuple[int, int]]:
        """For each excerpt, its document's start and the tokens that were compared."""
        return [
            (document, stop - start if _agrees(array, hf, start, stop, longest) else 0)
            for document, start, stop in batch
        ]

    with runtime.reporter.stage(
        f"compare {array.label}", len(array.ids) if full else None, "tokens"
    ) as advance:
        for compared in ordered_map(compare_batch, batches(), runtime.workers):
            tally.unchecked.update(document for document, size in compared if not size)
            tally.tokens += (tokens := sum(size for _, size in compared))
            advance(tokens)
    return tally


def _agrees(array: StoredArray, hf: HfReference, start: int, stop: int, longest: int) -> bool:
    """False where the text is more than HF can take; a disagreement is an error."""
    if stop - start > longest:
        return False
    model, readings = array.model, array.as_rows(start)
    is_framed = not array.record.mask  # Otherwise only the ids show which spellings are tokens.
    start += 0 if array.continues(start) else len(model.opening_ids)
    for is_row in readings:
        # The token that ends a document is put there whatever its flags say.
        is_closed = (
            is_framed
            and (is_row or not model.is_plain)
            and array.ids.array(stop - 1, stop)[0] == model.end_of_text
            and array.tokens.next_bound(stop) == stop
        )
        stored = array.ids.read(start, max(stop - is_closed, start))
        text = array.spell(start, stored)
        if len(text) > longest or not hf.knows(stored):
            return False
        try:
            theirs = hf.text(
                _as_given(text.decode(), model), sees_specials=not (is_row and is_framed)
            )
            if theirs != stored and not (model.round_trips and is_framed):
                theirs = _by_passage(array, hf, start, stored)
        except GaveUpError:
            return False
        if theirs == stored:
            return True
    raise array.mismatch(start, stored, theirs, NAME)


def _as_given(decoded: str, model: Model) -> str:
    """The decoded text without the space that the tokenizer put first, which HF will add again."""
    prefix = model.normalizer.prefix
    is_prefixed = prefix == "always" or (prefix != "never" and not decoded.startswith("  "))
    return decoded.removeprefix(" ") if is_prefixed else decoded


def _by_passage(array: StoredArray, hf: HfReference, start: int, stored: bytes) -> bytes:
    """HF's ids for the text between the added tokens, which it must not change again.

    Changing a text twice may differ from changing it once, and HF may follow a later
    Unicode than the dataset does.
    """
    added, ids = set(array.model.added_ids.values()), np.frombuffer(stored, array.dtype)
    parts = []
    for is_added, run in groupby(ids.tolist(), added.__contains__):
        part = np.array(list(run), array.dtype).tobytes()
        if not is_added:
            text = array.spell(start, part).decode()
            part = hf.passage(array.model.normalizer.in_form(text))
        parts.append(part)
    return b"".join(parts)


def _all_documents(array: StoredArray) -> Iterator[tuple[int, int]]:
    step = 1 << 16
    for first in range(0, array.record.documents, step):
        yield from pairwise(array.offsets.array(first, first + step + 1).tolist())


def _sample(array: StoredArray) -> Iterator[tuple[int, int]]:
    """The first and last documents, some at the seams between pieces, and some at random."""
    rng, count = random.Random(SEED), array.record.documents

    def offset(document: int) -> int:
        return int(array.offsets.array(document, document + 1)[0])

    seams = array.stretch_starts[1:-1]
    at_seams = [
        bisect_right(range(count), seam, key=offset) - 1
        for seam in rng.sample(seams, min(len(seams), _SEAMS))
    ]
    at_random = rng.sample(range(count), min(count, _MOST_DOCUMENTS))
    tokens = 0
    for taken, document in enumerate(dict.fromkeys([0, count - 1, *at_seams, *at_random])):
        if tokens >= _SAMPLE_TOKENS and taken >= _FEWEST_DOCUMENTS:
            return
        start, stop = offset(document), offset(document + 1)
        tokens += stop - start
        yield start, stop
