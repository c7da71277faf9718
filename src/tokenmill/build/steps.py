"""The steps of one corpus. `plan.py` puts them together."""

from pathlib import PurePosixPath

from tokenmill.build.dataset_steps import preload_card
from tokenmill.build.step import Context, Made, step
from tokenmill.manifest import ArrayRecord, Holdout, Record, TokenizerRecord
from tokenmill.runtime.threads import Background
from tokenmill.selection.rules import Selection
from tokenmill.selection.sampling import sample_rules
from tokenmill.selection.splits import choose_holdout
from tokenmill.text.corpus import Corpus
from tokenmill.tokenized import encoding, formats
from tokenmill.tokenized.array import TokenArray
from tokenmill.tokenized.writing import Target
from tokenmill.tokenizer import loading, saving
from tokenmill.tokenizer.coder import Coder
from tokenmill.tokenizer.model import Model
from tokenmill.tokenizer.record import describe
from tokenmill.tokenizer.training import merging
from tokenmill.tokenizer.training.counting import WordCounts, count_words
from tokenmill.tokenizer.training.merging import Trained
from tokenmill.tokenizer.training.settings import Training


class Arrays(Record, frozen=True):
    """What one pass over one split's sources gives: with a holdout, two arrays."""

    by_split: dict[str, ArrayRecord]
    holdout: Holdout | None


@step(version=1)
def select(
    context: Context, *, corpus: Corpus, split: str, base: Model | None = None, holdout: float = 0
) -> Made[Selection]:
    if base is None:
        return Made(Selection(split=split))
    return Made(choose_holdout(corpus, holdout, Coder(base).boundaries, context.runtime))


@step(version=1, record_type=list[str], is_temporary=True)
def count(
    context: Context,
    *,
    name: str,
    corpus: Corpus,
    selection: Made[Selection],
    base: Model,
    min_count: int = 1,
    sample: float | None = None,
) -> Made[list[str]]:
    sampled = selection.record.then(*sample_rules(sample))
    counts = count_words(corpus, sampled, base, context.runtime, min_count, f"count {name}")
    paths = [f"counts/{name}/{i}" for i in range(len(counts.paths))]
    for file, path in zip(counts.paths, paths, strict=True):
        file.replace(context.staged(path))
    return Made(paths, paths)


@step(version=1, record_type=TokenizerRecord)
def train(
    context: Context, *, name: str, corpus: Corpus, counts: Made[list[str]], training: Training
) -> Made[TokenizerRecord]:
    Background(preload_card)  # the merge loop leaves a core idle
    words = WordCounts([context.locate(path) for path in counts.files])
    trained = merging.train_on_counts(
        corpus, words, training, context.runtime, f"merge {name}", keeps_words=True
    )
    return _saved(context, name, trained, training)


@step(version=1, record_type=TokenizerRecord)
def train_in_text_order(
    context: Context, *, name: str, corpus: Corpus, selection: Made[Selection], training: Training
) -> Made[TokenizerRecord]:
    trained = merging.train(corpus, selection.record, training, context.runtime)
    return _saved(context, name, trained, training)


@step(version=1, record_type=TokenizerRecord)
def copy_tokenizer(context: Context, *, name: str, model: Model) -> Made[TokenizerRecord]:
    return _saved(context, name, Trained(model, []), None)


def _saved(
    context: Context, name: str, trained: Trained, training: Training | None
) -> Made[TokenizerRecord]:
    model, folder = trained.model, f"tokenizer/{name}"
    saving.check_spellings(model)
    return Made(
        describe(model, training),
        [f"{folder}/{file}" for file in saving.FILE_NAMES],
        in_memory=trained,
        write_later=lambda: saving.save(model, context.staged(folder), force=True),
    )


def _in_memory(context: Context, tokenizer: Made[TokenizerRecord]) -> Trained:
    """Reads the files only of a tokenizer that this run has not made."""
    if tokenizer.in_memory is None:
        tokenizer.in_memory = Trained(loading.load(context.locate(tokenizer.files[0]).parent), [])
    trained: Trained = tokenizer.in_memory
    return trained


@step(version=1, record_type=Arrays)
def encode(
    context: Context,
    *,
    name: str,
    corpus: Corpus,
    selection: Made[Selection],
    tokenizer: Made[TokenizerRecord],
    shard_tokens: int | None = None,
) -> Made[Arrays]:
    trained, folder = _in_memory(context, tokenizer), PurePosixPath(tokenizer.files[0]).parent
    targets = {
        split: Target(
            context.staged(f"tokenized/{name}_{split}_ids.npy"),
            context.staged(f"tokenized/{name}_{split}_offsets.npy"),
            shard_tokens,
        )
        for split in selection.record.splits
    }
    # The merged words are let go: they are large, and help only the training text, which is first.
    tokenizer.in_memory = Trained(trained.model, trained.counts)
    arrays = encoding.encode(
        corpus,
        selection.record,
        trained.model,
        targets,
        context.runtime,
        journal_path=context.journal(),
        merged_words=trained.words,
        label=context.name,
    )
    records = {split: array.record(context.stage, str(folder)) for split, array in arrays.items()}
    paths = [path for record in records.values() for path in (*record.ids, record.offsets)]
    return Made(Arrays(records, selection.record.holdout), paths)


@step(version=1, record_type=dict[str, list[str]])
def export(
    context: Context,
    *,
    name: str,
    format: str,
    encoded: dict[str, Made[Arrays]],
    tokenizer: Made[TokenizerRecord],
    shard_tokens: int | None = None,
) -> Made[dict[str, list[str]]]:
    arrays = {
        split: TokenArray.open(record, context.locate)
        for made in encoded.values()
        for split, record in made.record.by_split.items()
    }
    written = formats.export_corpus(
        format,
        name,
        arrays,
        _in_memory(context, tokenizer).model,
        context.stage,
        shard_tokens=shard_tokens,
        reporter=context.runtime.reporter,
    )
    return Made(written, [path for paths in written.values() for path in paths])
