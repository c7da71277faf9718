"""How long the plain-Python trainer would take, projected from a few merges on a slice."""

import time
from dataclasses import dataclass
from itertools import islice

from tokenmill.corpus.corpus import Corpus
from tokenmill.corpus.selection import Selection
from tokenmill.runtime.resources import Runtime
from tokenmill.training import reference
from tokenmill.training.settings import TrainOptions
from tokenmill.training.word_counts import count

_MERGES = 5
_SLICE_BYTES = 200_000


@dataclass(frozen=True)
class NaiveProjection:
    slice_bytes: int  # of distinct pre-tokens, which is what each merge rescans
    distinct_bytes: int
    timed_merges: int
    timed_seconds: float
    merges: int
    projected_seconds: float
    kernel_seconds: float  # measured: reading, counting and every merge


def project(
    corpus: Corpus,
    selection: Selection,
    training: TrainOptions,
    runtime: Runtime,
    merges: int,
    kernel_seconds: float,
) -> NaiveProjection | None:
    """None if there is no merge to time."""
    words: dict[bytes, int] = {}
    distinct_bytes = 0
    for word, occurrences in count(corpus, selection, training.count_settings[0], runtime).items():
        if distinct_bytes < _SLICE_BYTES:
            words[word[:_SLICE_BYTES]] = occurrences
        distinct_bytes += len(word)
    slice_bytes = sum(map(len, words))
    with runtime.reporter.stage("naive merges", _MERGES, "merges") as advance:
        began, timed = time.perf_counter(), 0
        for _ in islice(reference.train(words, training), _MERGES):
            timed += 1
            advance(1)
        seconds = time.perf_counter() - began
    if not timed:
        return None
    projected = seconds / timed * merges * distinct_bytes / slice_bytes
    return NaiveProjection(
        slice_bytes, distinct_bytes, timed, seconds, merges, projected, kernel_seconds
    )
