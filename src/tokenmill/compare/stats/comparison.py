"""Trains and encodes once for each group of tokenizers, and works out every figure."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tokenmill.card.leakage import leaked_documents
from tokenmill.compare.stats import naive
from tokenmill.compare.stats.candidates import Candidate, CandidateGroup, Texts, encode_splits
from tokenmill.compare.stats.figures import (
    Comparison,
    CurvePoint,
    Leakage,
    MethodFigures,
    Row,
    Text,
    Usage,
    has_words,
)
from tokenmill.compare.stats.recommendation import recommend
from tokenmill.compare.stats.request import Method, StatsRequest
from tokenmill.compare.stats.settings import Settings
from tokenmill.compare.stats.token_kinds import token_kinds
from tokenmill.corpus import select
from tokenmill.corpus.splits import TRAIN, VALID
from tokenmill.errors import InputError
from tokenmill.runtime.resources import Runtime
from tokenmill.training.settings import TrainOptions
from tokenmill.training.split_choice import with_chosen_split
from tokenmill.training.trainer import train

_CURVE_POINTS = 200
_LONG_WORD_BYTES = 15


def compare(
    texts: Texts, request: StatsRequest, runtime: Runtime
) -> tuple[Comparison, list[CandidateGroup]]:
    if request.methods and TRAIN not in texts.corpora:
        raise InputError("--vocab-sizes needs text to train on; give --train")
    methods = [_with_chosen_split(method, texts, runtime) for method in request.methods]
    request = replace(request, methods=methods)
    groups: list[CandidateGroup] = []
    projection = None
    for method in request.methods:
        for trainings in method.runs:
            is_timed = request.naive and not groups
            group, projected = _train(texts, method, trainings, runtime, is_timed)
            groups.append(group)
            projection = projection or projected
    for name, model in request.loaded.items():
        # Each is given the same separator, or they would not see the same documents.
        separated = model.with_specials(request.specials)
        separated = separated.with_document_tokens(None, request.specials[0])
        splits = encode_splits(texts, texts.selections(separated, runtime), separated, runtime)
        groups.append(CandidateGroup([Candidate(name, model.size, model)], splits))
    return _measure(groups, request, projection), groups


def _with_chosen_split(method: Method, texts: Texts, runtime: Runtime) -> Method:
    text = select.SelectRequest(texts.corpora, filters=texts.filters)
    split = with_chosen_split(method.trainings[-1], [(text, 1)], runtime).split
    if split == method.trainings[-1].split:
        return method
    return replace(method, trainings=[replace(each, split=split) for each in method.trainings])


def _train(
    texts: Texts,
    method: Method,
    trainings: Sequence[TrainOptions],
    runtime: Runtime,
    is_timed: bool,
) -> tuple[CandidateGroup, naive.NaiveProjection | None]:
    *smaller, largest = trainings
    corpus, selections = texts.corpora[TRAIN], texts.selections(largest.base, runtime)
    began = time.perf_counter()
    trained = train(corpus, selections[TRAIN], largest, runtime)
    seconds = time.perf_counter() - began
    models = [*(training.model(trained.model.merges) for training in smaller), trained.model]
    candidates = [
        Candidate(method.row_name(training), training.vocab_size, model, method.folder(training))
        for training, model in zip(trainings, models, strict=True)
    ]
    splits = encode_splits(texts, selections, trained.model, runtime)
    group = CandidateGroup(candidates, splits, trained.counts, method)
    if not is_timed:
        return group, None
    merges = len(trained.counts)
    return group, naive.project(corpus, selections[TRAIN], largest, runtime, merges, seconds)


def _measure(
    groups: list[CandidateGroup], request: StatsRequest, projection: naive.NaiveProjection | None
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
    methods = [_method_figures(method, groups) for method in request.methods]
    folders = {each.name: each.folder for group in groups for each in group.candidates}
    return Comparison(
        settings,
        Text(len(training.arrays.array), training.text_bytes) if training else None,
        valid_text,
        rows,
        methods[0].curve if methods else [],
        leakage,
        [token_kinds(group.largest.name, group.largest.model) for group in groups],
        projection,
        list(_notes(rows, valid_text, leakage, request)),
        methods,
        recommend(rows, methods, folders, settings),
    )


def _row(
    candidate: Candidate, group: CandidateGroup, reference: float | None, settings: Settings
) -> Row:
    def usage(key: str) -> Usage:
        if not (split := group.splits.get(key)):
            return Usage()
        counts = group.counts_of(candidate, key)
        tokens = split.tokens_at(candidate.model.merge_count)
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


def _reference_bytes_per_token(groups: list[CandidateGroup], request: StatsRequest) -> float | None:
    size = request.reference_size
    if request.reaches(size):
        training = request.methods[0].trainings[-1]
        group, merges = groups[0], replace(training, vocab_size=size).merge_count
    else:
        group = next(group for group in groups if group.largest.vocab_size == size)
        merges = group.largest.model.merge_count
    return group.bytes_per_token(VALID, merges)


def _method_figures(method: Method, groups: list[CandidateGroup]) -> MethodFigures:
    training, own = method.trainings[-1], [group for group in groups if group.method is method]
    base = training.first_stage.base
    return MethodFigures(
        method.name,
        base.pre_tokenizer.name,
        training.superword_from,
        [method.row_name(each) for each in method.trainings],
        [_point(group, group.largest.model.size) for group in own]
        if training.extend
        else _curve(own[0], training.superword_from or base.size),
    )


def _curve(group: CandidateGroup, least: int) -> list[CurvePoint]:
    """Bytes per token at each size that was asked for, and at many between."""
    most = group.largest.model.size
    least, steps = min(least, most), range(_CURVE_POINTS + 1)
    sizes = {round(least * (most / least) ** (step / _CURVE_POINTS)) for step in steps}
    sizes |= {candidate.model.size for candidate in group.candidates}
    return [_point(group, size) for size in sorted(sizes)]


def _point(group: CandidateGroup, size: int) -> CurvePoint:
    merges = group.largest.model.merge_count - (group.largest.model.size - size)
    return CurvePoint(size, *(group.bytes_per_token(split, merges) for split in (VALID, TRAIN)))


def _notes(
    rows: list[Row], valid: Text | None, leakage: Leakage | None, request: StatsRequest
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
