"""Trains a tokenizer: counts the text, and runs each stage of merges."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from tokenmill import _kernel
from tokenmill.corpus.corpus import Corpus
from tokenmill.corpus.filters import Filters
from tokenmill.corpus.select import SelectRequest, select_documents
from tokenmill.corpus.selection import Selection
from tokenmill.corpus.splits import TRAIN
from tokenmill.errors import InputError, TokenmillError
from tokenmill.runtime.resources import Runtime
from tokenmill.sources.source import ReadOptions
from tokenmill.tokenizer.model import Model
from tokenmill.training import merge_loop
from tokenmill.training.merge_loop import MergeColumns, MergeLoop
from tokenmill.training.settings import TrainOptions
from tokenmill.training.split_choice import with_chosen_split
from tokenmill.training.word_counts import WordCounts, count
from tokenmill.units import format_size

if TYPE_CHECKING:
    from tokenmill.training.record import Extension

_LONG_TOKEN = 10_000


class TrainResult(NamedTuple):
    model: Model
    counts: list[int]  # each new merge's, when it was chosen
    extension: "Extension | None" = None


def train_on_sources(
    specs: Sequence[str],
    reading: ReadOptions,
    filters: Filters,
    training: TrainOptions,
    runtime: Runtime,
) -> tuple[Corpus, TrainResult]:
    corpus = Corpus.find(specs, reading, training.base, runtime, columns=filters.columns)
    request = SelectRequest({TRAIN: corpus}, filters=filters)
    training = with_chosen_split(training, [(request, 1)], runtime)
    chosen = select_documents({TRAIN: corpus}, {}, filters, training.base, runtime)
    return corpus, train(corpus, chosen[TRAIN], training, runtime)


def train(
    corpus: Corpus, selection: Selection, training: TrainOptions, runtime: Runtime
) -> TrainResult:
    counts = [count(corpus, selection, counting, runtime) for counting in training.count_settings]
    return _train(corpus, counts, MergeLoop(training, runtime))


def train_on_counts(
    corpus: Corpus,
    counts: Sequence[WordCounts],
    training: TrainOptions,
    runtime: Runtime,
    label: str = "merge",
) -> TrainResult:
    """For a build, which also verifies the result. `counts` follow `training.count_settings`."""
    loop = MergeLoop(training, runtime, label, merge_loop.VERIFYING_BYTES)
    return _train(corpus, counts, loop)


def train_on_mapping(
    counts: Mapping[bytes, int], training: TrainOptions, runtime: Runtime
) -> TrainResult:
    """Counts in order of first appearance, which is what minbpe's rule goes by."""
    if training.extend is not None or training.superword_from is not None:
        raise InputError(
            "--extend and --superword-from cut the text themselves, so they need the text and not "
            "its counts"
        )
    kept = [(word, n) for word, n in counts.items() if word and n >= training.min_word_count]
    try:
        learned = MergeLoop(training, runtime).run([_kernel.pack_words(kept)], training.merge_count)
    except _kernel.OverBudget:
        raise TokenmillError("the counts do not fit in memory; drop the rarest") from None
    return _with_notices(_plain(learned, training), training, runtime)


def _train(corpus: Corpus, counts: Sequence[WordCounts], loop: MergeLoop) -> TrainResult:
    training = loop.training
    if counts[0].size == 0:
        if training.min_word_count > 1 or training.train_sample:
            raise InputError(
                "--min-word-count or --train-sample leaves no text to train on; loosen it"
            )
        raise corpus.empty()
    if training.extend is not None:
        from tokenmill.training.stages import extend

        model, merge_counts, extension = extend(counts[0], loop)
        return _with_notices(TrainResult(model, merge_counts, extension), training, loop.runtime)

    first = training.first_stage
    trained = _plain(loop._replace(training=first).from_bytes(counts[0]), first)
    if first is not training:
        from tokenmill.training.stages import superword_stage

        stage = superword_stage(trained.model, training)
        learned, _ = stage.run(counts[1], loop._replace(label=f"{loop.label} superwords"))
        longer = trained.model.extended([], learned.lefts, learned.rights)
        trained = TrainResult(training.model(longer.merges), trained.counts + learned.counts)
    return _with_notices(trained, training, loop.runtime)


def _plain(learned: MergeColumns, training: TrainOptions) -> TrainResult:
    return TrainResult(training.model_of(learned.lefts, learned.rights), learned.counts)


def _with_notices(trained: TrainResult, training: TrainOptions, runtime: Runtime) -> TrainResult:
    model = trained.model
    if model.size < training.vocab_size:
        runtime.reporter.notice(
            f"the pairs ran out after {len(trained.counts):,} merges, so the vocabulary has "
            f"{model.size:,} entries, not {training.vocab_size:,}"
        )
    if (longest := max(model.token_lengths)) > _LONG_TOKEN:
        runtime.reporter.notice(
            f"the longest token is {format_size(longest)}, which makes the tokenizer's files large "
            "and slow; --max-token-length prevents that"
        )
    return trained
