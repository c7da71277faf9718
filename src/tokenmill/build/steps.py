"""The steps of one corpus. `plan.py` puts them together."""

import json
import shutil
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path, PurePosixPath

import msgspec
from msgspec import structs

from tokenmill.build.step import Context, Step, StepResult, step
from tokenmill.corpus.corpus import Corpus
from tokenmill.corpus.record import Holdout
from tokenmill.corpus.selection import Selection
from tokenmill.corpus.splits import TRAIN
from tokenmill.errors import naming
from tokenmill.runtime.record import Record
from tokenmill.runtime.threads import in_background
from tokenmill.tokenized import encoder
from tokenmill.tokenized import exports as formats
from tokenmill.tokenized.array import TokenArray
from tokenmill.tokenized.mix_options import Mix
from tokenmill.tokenized.piece_records import PieceRecord
from tokenmill.tokenized.record import ArrayRecord, ChatRecord, DrawPosition, PackingRecord
from tokenmill.tokenized.writer import Target
from tokenmill.tokenizer import loader, saved_files
from tokenmill.tokenizer.coder import Coder
from tokenmill.tokenizer.model import Model
from tokenmill.training import trainer, word_counts
from tokenmill.training.record import TokenizerRecord, describe
from tokenmill.training.settings import CountSettings, TrainOptions
from tokenmill.training.trainer import TrainResult
from tokenmill.training.word_counts import WordCounts

UNSHUFFLED = "unshuffled"  # the folder for arrays that only a shuffle or a mixture reads


class Arrays(Record, frozen=True):
    """What one pass over one split's sources gives: with a holdout, several arrays."""

    by_split: dict[str, ArrayRecord]
    holdout: Holdout | None = None
    read_counts: dict[str, int] = msgspec.field(default_factory=dict)
    shard_tokens: int | None = None
    pieces: list[PieceRecord] = msgspec.field(default_factory=list)  # for a rerun to copy
    edited_sources: list[int] = msgspec.field(default_factory=list)  # whose text reading changed
    drawn: dict[str, DrawPosition] = msgspec.field(
        default_factory=dict
    )  # by part, for the next stage
    chat: ChatRecord | None = None


@step(list[str], is_temporary=True)
def count(
    context: Context, *, name: str, corpus: Corpus, selection: Step[Selection], how: CountSettings
) -> StepResult[list[str]]:
    encoder.check_space(context.stage, corpus.size, 2)  # It is better to fail before training.
    counts = word_counts.count(corpus, selection.record, how, context.runtime, f"count {name}")
    paths = [f"counts/{context.name}/{i}" for i in range(len(counts.paths))]
    for file, path in zip(counts.paths, paths, strict=True):
        file.replace(context.staged(path))
    return StepResult(paths, paths)


@step(TokenizerRecord)
def train(
    context: Context,
    *,
    name: str,
    corpus: Corpus,
    counts: dict[tuple[int, str], Step[list[str]]],
    training: TrainOptions,
    weights: dict[str, float] | None = None,
) -> StepResult[TokenizerRecord]:
    """`counts` are by stage of training and by part. `corpus` is there to be named in an error."""
    words = {key: WordCounts(list(map(context.locate, made.files))) for key, made in counts.items()}
    by_stage = [
        word_counts.combine(
            [(words[stage, part], weights[part]) for part in weights], how, context.runtime
        )
        if weights
        else words[stage, name]
        for stage, how in enumerate(training.count_settings)
    ]
    # The merge loop leaves a core idle, and NumPy and Arrow are a tenth of a small build.
    in_background(partial(import_module, "tokenmill.card.card_data"))
    trained = trainer.train_on_counts(corpus, by_stage, training, context.runtime, f"merge {name}")
    return _saved(context, name, trained, training)


@step(TokenizerRecord)
def copy_tokenizer(context: Context, *, name: str, model: Model) -> StepResult[TokenizerRecord]:
    return _saved(context, name, TrainResult(model, []), None)


def _saved(
    context: Context, name: str, trained: TrainResult, training: TrainOptions | None
) -> StepResult[TokenizerRecord]:
    model, folder = trained.model, f"tokenizer/{name}"
    saved_files.check_spellings(model)
    return StepResult(
        structs.replace(describe(model, training), extension=trained.extension),
        [f"{folder}/{file}" for file in saved_files.file_names(model)],
        in_memory=model,
        write_later=lambda: saved_files.save(model, context.staged(folder), force=True),
    )


def _model_of(context: Context, tokenizer: Step[TokenizerRecord]) -> Model:
    """Reads the files only of a tokenizer that this run has not made."""
    if tokenizer.result.in_memory is None:
        tokenizer.result.in_memory = loader.load(context.locate(tokenizer.files[0]).parent)
    model: Model = tokenizer.result.in_memory
    return model


@step(Arrays)
def encode(
    context: Context,
    *,
    name: str,
    corpus: Corpus,
    selection: Step[Selection],
    tokenizer: Step[TokenizerRecord],
    shard_tokens: int | None = None,
    folder: str = ".",
) -> StepResult[Arrays]:
    model = _model_of(context, tokenizer)
    splits, reading = selection.record.splits, corpus.sources[0].reading
    targets_in = partial(_targets, name, splits, reading.chat)
    targets = targets_in(context.stage / folder, shard_tokens)
    _make_folders(*targets.values())
    encoded = encoder.encode(
        corpus,
        selection.record,
        model,
        targets,
        context.runtime,
        earlier=_earlier_work(context, targets_in),
        label=context.name,
    )
    # A source's name is in no key, so it stays out of the result. The manifest fills it in.
    sources = [
        structs.replace(each, name=name, revision=None, verbatim=False)
        for each in corpus.records(context.runtime)
    ]
    records = {
        split: encoded.arrays[split].record(context.stage, _folder_of(tokenizer), sources)
        for split in splits
    }
    chat = None
    if reading.chat:
        from tokenmill.tokenized.conversations import describe_chat

        kept = {
            split: replace(encoded.arrays[encoder.conversations_of(split)], stretches=()).record(
                context.stage, _folder_of(tokenizer)
            )
            for split in splits
        }
        chat = describe_chat(reading, model, kept, context.runtime)
    holdout, edited = selection.record.holdout, sorted(encoded.edited_sources)
    return _result(
        Arrays(records, holdout, corpus.log.stated, shard_tokens, encoded.pieces, edited, chat=chat)
    )


def _earlier_work(
    context: Context, targets_in: Callable[[Path, int | None], encoder.Targets]
) -> encoder.EarlierWork:
    last: Arrays = context.earlier or Arrays({})
    targets = targets_in(context.output, last.shard_tokens)
    settings = context.key_without("corpus", "selection", "shard_tokens")
    return encoder.EarlierWork(settings, context.journal(), targets, last.pieces)


encode_for_mixing = replace(encode, is_temporary=True)


@step(Arrays)
def keep_held_out(context: Context, *, encoded: Step[Arrays]) -> StepResult[Arrays]:
    """All that `encode_for_mixing` made, but for the training array."""

    def copy(path: str) -> str:
        final = path.removeprefix(f"{UNSHUFFLED}/")
        shutil.copyfile(context.locate(path), context.staged(final))
        return final

    kept = {
        split: record.with_paths(copy)
        for split, record in encoded.record.by_split.items()
        if split != TRAIN
    }
    if chat := encoded.record.chat:  # The conversations of the training examples stay too.
        copies = {split: record.with_paths(copy) for split, record in chat.conversations.items()}
        chat = structs.replace(chat, conversations=copies)
    return _result(structs.replace(encoded.record, by_split=kept, pieces=[], chat=chat))


@step(Arrays)
def mix(
    context: Context,
    *,
    name: str,
    split: str,
    parts: dict[str, Step[Arrays]],
    tokenizer: Step[TokenizerRecord],
    seed: int,
    shares: Mix | None = None,
    after: Step[Arrays] | None = None,
    shard_tokens: int | None = None,
) -> StepResult[Arrays]:
    from tokenmill.tokenized import draws, mixture
    from tokenmill.verify.proofs import check_text
    from tokenmill.verify.stored import open_stored

    model = _model_of(context, tokenizer)
    arrays = {}
    for part, made in parts.items():
        stored = open_stored(made.record.by_split[split], context.locate, Coder(model), part)
        # Verification sees only the result, and holds it to a hash of the documents taken here.
        check_text(stored, context.runtime)
        arrays[part] = stored.tokens
    before = after.record.drawn if after else {}
    with naming(f"corpus {name}"):
        drawn = draws.draw(arrays, seed, shares, before)
    file_counts = {
        part: sum(source.files for source in made.record.by_split[split].sources)
        for part, made in parts.items()
    }
    _make_folders(target := _target(context.stage, f"{name}_{split}", shard_tokens))
    mixed = mixture.mix(drawn, file_counts, seed, model, target, context.runtime, context.name)
    shuffle = structs.replace(mixed.shuffle, after=shares.after if shares else None)
    record = mixed.array.record(context.stage, _folder_of(tokenizer))
    by_split = {split: structs.replace(record, shuffle=shuffle)}
    return _result(Arrays(by_split, drawn=before | mixed.drawn))


@step(str)
def list_files(context: Context, *, name: str, names: dict[str, list[str]]) -> StepResult[str]:
    """`names` are those of each split's files, which are too many for the manifest."""
    path = f"build/origins/{name}_files.json"
    context.staged(path).write_text(json.dumps(names, indent=0), "ascii")
    return StepResult(path, [path])


def _folder_of(tokenizer: Step[TokenizerRecord]) -> str:
    return str(PurePosixPath(tokenizer.files[0]).parent)


def _target(folder: Path, stem: str, shard_tokens: int | None) -> Target:
    ids, offsets = (folder / f"tokenized/{stem}_{kind}.npy" for kind in ("ids", "offsets"))
    return Target(ids, offsets, shard_tokens, folder / f"build/origins/{stem}.npy")


def _targets(
    name: str, splits: list[str], is_chat: bool, folder: Path, shard_tokens: int | None
) -> encoder.Targets:
    targets = {split: _target(folder, f"{name}_{split}", shard_tokens) for split in splits}
    for split in splits if is_chat else ():
        rows, offsets, origins = (
            folder / f"build/conversations/{name}_{split}_{kind}.npy"
            for kind in ("rows", "offsets", "origins")
        )
        targets[encoder.conversations_of(split)] = Target(rows, offsets, None, origins)
    return targets


def _make_folders(*targets: Target) -> None:
    for path in filter(None, (path for each in targets for path in (each.ids, each.origins))):
        path.parent.mkdir(parents=True, exist_ok=True)


def _result(arrays: Arrays) -> StepResult[Arrays]:
    paths = [path for array in arrays.by_split.values() for path in array.paths]
    return StepResult(arrays, paths + (arrays.chat.paths if arrays.chat else []))


SourceFiles = dict[str, list[tuple[str, str]]]  # by split: each file's corpus and name


def _opened(
    context: Context,
    arrays: list[Step[Arrays]],
    source_files: SourceFiles | None,
    packings: dict[str, PackingRecord],
) -> dict[str, TokenArray]:
    return {
        split: TokenArray.open(
            structs.replace(record, packing=packings.get(split)),
            context.locate,
            partial(list, (source_files or {}).get(split, ())),
        )
        for made in arrays
        for split, record in made.record.by_split.items()
    }


@step(dict[str, PackingRecord])
def pack(
    context: Context,
    *,
    name: str,
    arrays: list[Step[Arrays]],
    length: int,
    too_long: str | None,
    source_files: SourceFiles,
) -> StepResult[dict[str, PackingRecord]]:
    from tokenmill.tokenized.packer import Packer, check_few_too_long

    opened, records = _opened(context, arrays, source_files, {}), {}
    with context.runtime.reporter.stage(context.name), naming(f"corpus {name}"):
        packers = {split: Packer(array, length, too_long) for split, array in opened.items()}
        if too_long is None and TRAIN in packers:  # What a part holds out is too little to go by.
            check_few_too_long(packers.values(), length)
        for split, packer in packers.items():
            path = f"tokenized/{name}_{split}_packing.npy"
            records[split] = packer.write(context.staged(path), path, context.runtime)
            if len(packer.too_long):
                from tokenmill.tokenized.too_long import write_too_long

                path = f"card/{name}_{split}_too_long.parquet"
                write_too_long(context.staged(path), opened[split], packer.too_long)
                records[split] = structs.replace(records[split], too_long_file=path)
    return StepResult(records, [path for record in records.values() for path in record.paths])


@step(dict[str, list[str]])
def export(
    context: Context,
    *,
    name: str,
    format: str,
    arrays: list[Step[Arrays]],
    tokenizer: Step[TokenizerRecord],
    shard_tokens: int | None = None,
    source_files: SourceFiles | None = None,
    packed: Step[dict[str, PackingRecord]] | None = None,
) -> StepResult[dict[str, list[str]]]:
    """The last two are for a format that has rows."""
    opened = _opened(context, arrays, source_files, packed.record if packed else {})
    written = formats.export_corpus(
        format,
        name,
        opened,
        _model_of(context, tokenizer),
        context.stage,
        shard_tokens=shard_tokens,
        runtime=context.runtime,
    )
    return StepResult(written, [path for paths in written.values() for path in paths])
