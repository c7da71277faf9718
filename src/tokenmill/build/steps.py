"""The steps of one corpus. `plan.py` puts them together."""

import shutil
from dataclasses import replace
from pathlib import PurePosixPath

import msgspec
from msgspec import structs

from tokenmill.build.dataset_steps import preload_card
from tokenmill.build.step import Context, Made, step
from tokenmill.corpus.corpus import Corpus
from tokenmill.corpus.record import Holdout
from tokenmill.corpus.rules import TRAIN, Selection
from tokenmill.runtime.record import Record
from tokenmill.runtime.threads import Background
from tokenmill.tokenized import encoding
from tokenmill.tokenized import exports as formats
from tokenmill.tokenized.appending import NOT_APPENDING, Appending, find_copies, piece_keys
from tokenmill.tokenized.array import TokenArray
from tokenmill.tokenized.record import ArrayRecord
from tokenmill.tokenized.writing import Target
from tokenmill.tokenizer import loading, saving
from tokenmill.tokenizer.coder import Coder
from tokenmill.tokenizer.model import Model
from tokenmill.training import counting, merging
from tokenmill.training.counting import WordCounts
from tokenmill.training.merging import Trained
from tokenmill.training.record import TokenizerRecord, describe
from tokenmill.training.settings import Counting, Training
from tokenmill.units import format_size


class Arrays(Record, frozen=True):
    """What one pass over one split's sources gives: with a holdout, several arrays."""

    by_split: dict[str, ArrayRecord]
    holdout: Holdout | None = None
    read_counts: dict[str, int] = msgspec.field(default_factory=dict)


@step(version=1, record_type=list[str], is_temporary=True)
def count(
    context: Context, *, name: str, corpus: Corpus, selection: Made[Selection], how: Counting
) -> Made[list[str]]:
    counts = counting.count(corpus, selection.record, how, context.runtime, f"count {name}")
    paths = [f"counts/{context.name}/{i}" for i in range(len(counts.paths))]
    for file, path in zip(counts.paths, paths, strict=True):
        file.replace(context.staged(path))
    return Made(paths, paths)


@step(version=1, record_type=TokenizerRecord)
def train(
    context: Context,
    *,
    name: str,
    corpus: Corpus,
    counts: dict[tuple[int, str], Made[list[str]]],
    training: Training,
    weights: dict[str, float] | None = None,
) -> Made[TokenizerRecord]:
    """`counts` are by stage of training and by part. `corpus` is there to be named in an error."""
    Background(preload_card)  # the merge loop leaves a core idle
    words = {key: WordCounts(list(map(context.locate, made.files))) for key, made in counts.items()}
    by_stage = [
        counting.combine(
            [(words[stage, part], weights[part]) for part in weights], how, context.runtime
        )
        if weights
        else words[stage, name]
        for stage, how in enumerate(training.countings)
    ]
    trained = merging.train_on_counts(
        corpus, by_stage, training, context.runtime, f"merge {name}", keeps_words=True
    )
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
        structs.replace(describe(model, training), extension=trained.extension),
        [f"{folder}/{file}" for file in saving.file_names(model)],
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
    folder: str = "tokenized",
    is_appendable: bool = False,
) -> Made[Arrays]:
    """`is_appendable` says that a later build may have more sources and the same tokenizer."""
    trained = _in_memory(context, tokenizer)
    targets = {
        split: _target(context, f"{folder}/{name}_{split}", shard_tokens)
        for split in selection.record.splits
    }
    arrays = encoding.encode(
        corpus,
        selection.record,
        trained.model,
        targets,
        context.runtime,
        journal_path=context.journal(),
        merged_words=trained.words if selection.record.split == TRAIN else None,
        appending=_appending(context, corpus, selection.record) if is_appendable else NOT_APPENDING,
        label=context.name,
    )
    sources = [structs.replace(each, verbatim=False) for each in corpus.records(context.runtime)]
    records = {
        split: array.record(context.stage, folder_of(tokenizer), sources)
        for split, array in arrays.items()
    }
    return _made(Arrays(records, selection.record.holdout, corpus.counts.stated))


def _appending(context: Context, corpus: Corpus, selection: Selection) -> Appending:
    runtime, settings = context.runtime, context.key_without("corpus", "selection")
    keys = piece_keys(corpus, selection, settings, runtime)
    earlier = context.earlier.by_split if context.earlier else {}
    copies = find_copies(corpus, keys, earlier, context.output.joinpath, runtime)
    if size := sum(corpus.pieces[index].size for index in copies):
        runtime.reporter.notice(
            f"{context.name}: {format_size(size)} of the {format_size(corpus.size)} of sources are "
            "unchanged, so their tokens are copied"
        )
    return Appending(keys, copies)


encode_for_mixing = replace(encode, is_temporary=True)


@step(version=1, record_type=Arrays)
def keep_held_out(context: Context, *, encoded: Made[Arrays]) -> Made[Arrays]:
    """All that `encode_for_mixing` made, but for the training array."""

    def copy(path: str) -> str:
        final = f"tokenized/{PurePosixPath(path).name}"
        shutil.copyfile(context.locate(path), context.staged(final))
        return final

    kept = {
        split: structs.replace(
            record, ids=list(map(copy, record.ids)), offsets=copy(record.offsets)
        )
        for split, record in encoded.record.by_split.items()
        if split != TRAIN
    }
    return _made(structs.replace(encoded.record, by_split=kept))


@step(version=1, record_type=Arrays)
def mix(
    context: Context,
    *,
    name: str,
    split: str,
    parts: dict[str, Made[Arrays]],
    tokenizer: Made[TokenizerRecord],
    seed: int,
    weights: dict[str, float] | None = None,
    tokens: int | None = None,
    shard_tokens: int | None = None,
) -> Made[Arrays]:
    from tokenmill.tokenized import mixing
    from tokenmill.verify.proofs import check_text
    from tokenmill.verify.stored import StoredArray

    model = _in_memory(context, tokenizer).model
    arrays = {}
    for part, made in parts.items():
        stored = StoredArray(made.record.by_split[split], context.locate, Coder(model), part)
        # Verification sees only the result, and holds it to a hash of the documents taken here.
        check_text(stored, context.runtime)
        arrays[part] = stored.tokens
    array, shuffle = mixing.mix(
        arrays,
        model,
        _target(context, f"tokenized/{name}_{split}", shard_tokens),
        context.runtime,
        context.name,
        seed=seed,
        weights=weights,
        tokens=tokens,
    )
    record = structs.replace(array.record(context.stage, folder_of(tokenizer)), shuffle=shuffle)
    return _made(Arrays({split: record}))


def folder_of(tokenizer: Made[TokenizerRecord]) -> str:
    return str(PurePosixPath(tokenizer.files[0]).parent)


def _target(context: Context, stem: str, shard_tokens: int | None) -> Target:
    ids, offsets = (context.staged(f"{stem}_{kind}.npy") for kind in ("ids", "offsets"))
    return Target(ids, offsets, shard_tokens)


def _made(arrays: Arrays) -> Made[Arrays]:
    records = arrays.by_split.values()
    return Made(arrays, [path for record in records for path in (*record.ids, record.offsets)])


@step(version=1, record_type=dict[str, list[str]])
def export(
    context: Context,
    *,
    name: str,
    format: str,
    arrays: dict[str, Made[Arrays]],
    tokenizer: Made[TokenizerRecord],
    shard_tokens: int | None = None,
) -> Made[dict[str, list[str]]]:
    opened = {
        split: TokenArray.open(record, context.locate)
        for made in arrays.values()
        for split, record in made.record.by_split.items()
    }
    written = formats.export_corpus(
        format,
        name,
        opened,
        _in_memory(context, tokenizer).model,
        context.stage,
        shard_tokens=shard_tokens,
        runtime=context.runtime,
    )
    return Made(written, [path for paths in written.values() for path in paths])
