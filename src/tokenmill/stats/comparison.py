"""Trains once, encodes once for each group of tokenizers, and works out every figure."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tokenmill import options
from tokenmill.card.leakage import leaked_documents
from tokenmill.errors import InputError
from tokenmill.runtime.resources import Runtime
from tokenmill.selection.rules import TRAIN, VALID
from tokenmill.stats import naive
from tokenmill.stats.candidates import Candidate, CandidateGroup, Texts, encode_splits
from tokenmill.stats.figures import (
    Comparison,
    CurvePoint,
    Leakage,
    Row,
    Text,
    Usage,
    has_words,
)
from tokenmill.stats.learned import learned
from tokenmill.stats.settings import Settings
from tokenmill.tokenizer.loading import Loading
from tokenmill.tokenizer.model import END_OF_TEXT, Model
from tokenmill.tokenizer.training.merging import train
from tokenmill.tokenizer.training.settings import Training
from tokenmill.units import printable

_CURVE_POINTS = 200
_LONG_WORD_BYTES = 15


@dataclass(frozen=True)
class Request:
    trainings: Sequence[Training]  # alike but for their sizes, which ascend; perhaps none
    loaded: Mapping[str, Model]  # by name
    specials: Sequence[str]  # the first parts the documents
    settings: Settings
    naive: bool = False

    def __post_init__(self) -> None:
        if self.naive and not self.trainings:
            raise InputError("--naive times training, so it needs --train and --vocab-sizes")
        if not (self.reaches(self.reference_size) or self.reference_size in self._sizes):
            raise InputError(
                f"--reference-size {self.reference_size} is neither within the sizes trained nor "
                f"the size of a tokenizer given; choose from {', '.join(map(str, self._sizes))}"
            )

    @classmethod
    def of(
        cls, sizes: Sequence[int], tokenizers: Sequence[str], values: Mapping[str, Any], naive: bool
    ) -> "Request":
        """Loads each tokenizer as it is. Where sizes are trained, a split given is theirs alone."""
        given = options.make(Loading, values)
        unchanged = replace(given, special_token=None)
        if sizes:
            unchanged = replace(unchanged, split=None, split_pattern=None)
        return cls(
            [options.make(Training, values, vocab_size=size) for size in sizes],
            {
                label: replace(unchanged, tokenizer=location).load()
                for label, location in _by_label(tokenizers).items()
            },
            given.special_token or [END_OF_TEXT],
            options.make(Settings, values),
            naive,
        )

    @property
    def _sizes(self) -> list[int]:
        trained = [training.vocab_size for training in self.trainings]
        return trained + [model.size for model in self.loaded.values()]

    @property
    def reference_size(self) -> int:
        largest = self.trainings[-1].vocab_size if self.trainings else max(self._sizes)
        return self.settings.reference_size or largest

    def reaches(self, size: int) -> bool:
        """Whether the one training run answers for this size."""
        if not self.trainings:
            return False
        largest = self.trainings[-1]
        return largest.vocab_size - largest.merge_count <= size <= largest.vocab_size


def _by_label(locations: Sequence[str]) -> dict[str, str]:
    """Each location by its label. Absolute paths lose the folders that they share."""
    absolute = [Path(location) for location in locations if os.path.isabs(location)]
    shared = os.path.commonpath([path.parent for path in absolute] or [Path("/")])
    named: dict[str, str] = {}
    for location in dict.fromkeys(locations):
        label = os.path.relpath(location, shared) if os.path.isabs(location) else location
        named[printable(f"{label} (2)" if label in named else label)] = location
    return named


def compare(
    texts: Texts, request: Request, runtime: Runtime
) -> tuple[Comparison, list[CandidateGroup]]:
    groups, projection = [], None
    if request.trainings:
        group, projection = _train(texts, request, runtime)
        groups.append(group)
    for name, model in request.loaded.items():
        # Each is given the same separator, or they would not see the same documents.
        separated = model.with_specials(request.specials)
        splits = encode_splits(texts, texts.selections(separated, runtime), separated, runtime)
        groups.append(CandidateGroup([Candidate(name, model.size, model)], splits))
    return _measure(groups, request, projection), groups


def _train(
    texts: Texts, request: Request, runtime: Runtime
) -> tuple[CandidateGroup, naive.Naive | None]:
    *smaller, largest = request.trainings
    selections = texts.selections(largest.base, runtime)
    if TRAIN not in selections:
        raise InputError("--vocab-sizes needs text to train on; give --train")
    began = time.perf_counter()
    trained = train(texts.corpora[TRAIN], selections[TRAIN], largest, runtime)
    seconds = time.perf_counter() - began
    models = [*(training.model(trained.model.merges) for training in smaller), trained.model]
    candidates = [
        Candidate(f"{training.vocab_size:,}", training.vocab_size, model)
        for training, model in zip(request.trainings, models, strict=True)
    ]
    group = CandidateGroup(
        candidates, encode_splits(texts, selections, trained.model, runtime), trained.counts
    )
    if not request.naive:
        return group, None
    return group, naive.project(
        texts.corpora[TRAIN], selections[TRAIN], largest, runtime, len(trained.counts), seconds
    )


def _measure(
    groups: list[CandidateGroup], request: Request, projection: naive.Naive | None
) -> Comparison:
    settings = replace(request.settings, reference_size=request.reference_size)
    reference = _reference_bytes_per_token(groups, request)
    rows = [
        _row(candidate, group, reference, settings)
        for group in groups
        for candidate in group.candidates
    ]
    training, held_out = groups[0].splits.get(TRAIN), groups[0].splits.get(VALID)
    valid_text = held_out.text if held_out else None
    leakage = None
    if training and held_out:
        leaked = leaked_documents(training.arrays, held_out.arrays)
        leakage = Leakage(leaked, leaked / len(held_out.arrays.array))
    return Comparison(
        settings,
        Text(len(training.arrays.array), training.text_bytes) if training else None,
        valid_text,
        rows,
        _curve(groups[0]) if request.trainings else [],
        leakage,
        [learned(group.largest.name, group.largest.model) for group in groups],
        projection,
        list(_notes(rows, valid_text, leakage, request)),
    )


def _row(
    candidate: Candidate, group: CandidateGroup, reference: float | None, settings: Settings
) -> Row:
    def usage(key: str) -> Usage:
        if not (split := group.splits.get(key)):
            return Usage()
        counts = group.counts_of(candidate, key)
        tokens = split.tokens_at(len(candidate.model.merges))
        return Usage.of(counts, tokens, split.text_bytes, settings.dead_threshold)

    tied = candidate.model.size * settings.d_model
    row = Row(
        name=candidate.name,
        trained=group.merge_counts is not None,
        vocab_size=candidate.vocab_size,
        actual_size=candidate.model.size,
        embedding_params=tied,
        embedding_share=tied / settings.param_budget,
        untied_params=2 * tied,
        untied_share=2 * tied / settings.param_budget,
        train=usage(TRAIN),
        **vars(usage(VALID)),
    )
    held_out = group.splits.get(VALID)
    return row.with_lengths(held_out.text, reference, settings) if held_out and reference else row


def _reference_bytes_per_token(groups: list[CandidateGroup], request: Request) -> float | None:
    size = request.reference_size
    if request.reaches(size):
        group, merges = groups[0], replace(request.trainings[-1], vocab_size=size).merge_count
    else:
        group = next(group for group in groups if group.largest.vocab_size == size)
        merges = len(group.largest.model.merges)
    return group.bytes_per_token(VALID, merges)


def _curve(group: CandidateGroup) -> list[CurvePoint]:
    """Bytes per token at each size that was asked for, and at many between."""
    most = len(group.largest.model.merges)
    least = group.largest.model.size - most
    steps = range(_CURVE_POINTS + 1)
    sizes = {round(least * (1 + most / least) ** (step / _CURVE_POINTS)) for step in steps}
    sizes |= {candidate.model.size for candidate in group.candidates}
    return [
        CurvePoint(
            size,
            group.bytes_per_token(VALID, size - least),
            group.bytes_per_token(TRAIN, size - least),
        )
        for size in sorted(sizes)
    ]


def _notes(
    rows: list[Row], valid: Text | None, leakage: Leakage | None, request: Request
) -> Iterator[str]:
    for row in rows:
        if row.actual_size < row.vocab_size:
            yield (
                f"the training text cannot reach a vocabulary of {row.vocab_size:,}: its pairs ran "
                f"out at {row.actual_size:,}, and that row's figures are for the size reached"
            )
    if valid is None:
        yield (
            "the validation set is empty, so its figures are left out; give --valid a "
            "source with text, or leave it out to hold documents out"
        )
        return
    if not has_words(valid):
        yield (
            "the held-out text has few spaces or no words, so fertility would mean nothing and is "
            "left out; compare bytes per token"
        )
    elif valid.bytes > _LONG_WORD_BYTES * (valid.words or 0):
        yield (
            "much of the held-out text is written without spaces, which makes its words long and "
            "fertility high; compare bytes per token"
        )
    if valid.documents == 1:
        yield (
            f"the held-out text is one document; if it should be many, part them with "
            f"{request.specials[0]}, or name their separator with --special-token"
        )
    if leakage and leakage.documents:
        yield (
            f"the training text also holds {leakage.documents:,} of the {valid.documents:,} "
            "held-out documents, so the held-out figures flatter a tokenizer trained on it"
        )
