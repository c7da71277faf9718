"""Whole documents, read back from the array and encoded by the judge. This tests the split."""

import random
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from tokenmill.parallel import run_in_order
from tokenmill.runtime import Runtime
from tokenmill.verify.judge import NAME, GaveUp, Judge, longest_text
from tokenmill.verify.subject import Subject

SEED = 336
_SAMPLE_TOKENS = 150_000
_FEWEST_DOCUMENTS, _MOST_DOCUMENTS, _SEAMS = 16, 1_000, 4
_EXCERPT_TOKENS = 32_000


@dataclass
class Tally:
    documents: int = 0
    tokens: int = 0
    in_excerpts: int = 0  # documents too long to be judged in one go
    unjudged: int = 0


def compare(subject: Subject, judge: Judge, runtime: Runtime, *, full: bool) -> Tally:
    tally = Tally()
    longest = longest_text(runtime)
    stretches = subject.record.stretches
    # Two files are encoded apart, even where white space after a separator joins them.
    changes = (
        i for i in range(1, len(stretches)) if stretches[i - 1].source != stretches[i].source
    )
    seams = [0, *(subject.stretch_starts[i] for i in changes), len(subject.ids)]

    def excerpts(start: int, stop: int) -> Iterator[tuple[int, int]]:
        inner = seams[bisect_right(seams, start) : bisect_right(seams, stop - 1)]
        for first, last in pairwise([start, *inner, stop]):
            if last - first <= (
                max(longest // 8, _EXCERPT_TOKENS) if full else 2 * _EXCERPT_TOKENS
            ):
                yield first, last
            elif full:
                tally.in_excerpts += 1
                yield from subject.blocks(first, last, _EXCERPT_TOKENS)
            else:
                tally.in_excerpts += 1
                yield first, subject.next_cut(first + _EXCERPT_TOKENS, last)

    def batches() -> Iterator[list[tuple[int, int]]]:
        batch, size = [], 0
        for document in _all_documents(subject) if full else _sample(subject):
            tally.documents += 1
            for start, stop in excerpts(*document):
                batch.append((start, stop))
                if (size := size + stop - start + 16) >= _EXCERPT_TOKENS // 2:
                    yield batch
                    batch, size = [], 0
        yield batch

    def judge_batch(batch: list[tuple[int, int]]) -> list[int]:
        return [
            stop - start if _agrees(subject, judge, start, stop, longest) else 0
            for start, stop in batch
        ]

    with runtime.reporter.stage(
        f"judge {subject.label}", len(subject.ids) if full else None, "tokens"
    ) as advance:

        def finish(sizes: list[int]) -> None:
            tally.tokens += sum(sizes)
            tally.unjudged += sizes.count(0)
            advance(sum(sizes))

        run_in_order(batches(), judge_batch, finish, runtime.workers)
    return tally


def _agrees(subject: Subject, judge: Judge, start: int, stop: int, longest: int) -> bool:
    """False where the text is more than the judge can take; a disagreement is an error."""
    is_row = subject.source_at(start).rows
    if stop - start > longest:
        return False
    stored = subject.ids.read(start, stop - is_row)
    text, _ = subject.decode(start, stored)
    try:
        if len(text) > longest:
            return False
        theirs = judge.text(str(text, "utf-8"), sees_specials=not is_row)
    except GaveUp:
        return False
    if theirs != stored:
        raise subject.mismatch(start, stored, theirs, NAME)
    return True


def _all_documents(subject: Subject) -> Iterator[tuple[int, int]]:
    step = 1 << 16
    for first in range(0, subject.record.documents, step):
        yield from pairwise(subject.offsets.array(first, first + step + 1).tolist())


def _sample(subject: Subject) -> Iterator[tuple[int, int]]:
    """The first and last documents, some at the seams between pieces, and some at random."""
    rng, count = random.Random(SEED), subject.record.documents

    def offset(document: int) -> int:
        return int(subject.offsets.array(document, document + 1)[0])

    seams = subject.stretch_starts[1:-1]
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
