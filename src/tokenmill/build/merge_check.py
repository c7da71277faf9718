"""Finds a dataset's training text again, so that an independent trainer can be run on it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tokenmill.build import saved_recipe
from tokenmill.build.recipe import Recipe, choose_recipe
from tokenmill.build.tables import CorpusRecipe
from tokenmill.corpus.corpus import Corpus
from tokenmill.corpus.select import select_documents
from tokenmill.corpus.selection import Selection
from tokenmill.corpus.splits import TRAIN
from tokenmill.dataset.dataset import Dataset
from tokenmill.errors import InputError, VerificationError
from tokenmill.runtime.files import read_toml
from tokenmill.runtime.progress import Reporter
from tokenmill.runtime.resources import Runtime
from tokenmill.tokenizer.chat_template import template_of
from tokenmill.tokenizer.model import Model
from tokenmill.training.settings import TrainOptions
from tokenmill.verify.report import UNTRAINED, Report
from tokenmill.verify.retrain import retrain_problem
from tokenmill.verify.tokenizer import check_tokenizer, load_tokenizer


def check_merges(
    dataset: Dataset, specs: Sequence[str], only: str | None, report: Report, runtime: Runtime
) -> None:
    recipe = _saved_recipe(dataset, runtime)
    trained = [
        name
        for name, corpus in recipe.corpora.items()
        if isinstance(corpus.tokenizer, TrainOptions)
    ]
    names = [name for name in trained if only in (None, name)]
    if not names:
        raise InputError(
            f"--retrain: {only or 'this dataset'} has no tokenizer that was trained here"
        )
    if specs and len(names) > 1:
        raise InputError(
            f"--retrain: say with --only which corpus --train is for: {', '.join(names)}"
        )
    for name in names:
        table, folder = recipe.corpora[name], f"tokenizer/{name}"
        assert isinstance(table.tokenizer, TrainOptions)
        if table.mix and not table.splits.tokenizer_train:
            raise InputError(
                f"--retrain: {name} was trained on weighted counts, as no other trainer is"
            )
        model, training = load_tokenizer(dataset, folder), table.tokenizer
        check_tokenizer(dataset, folder, model)
        if training.extend is not None:  # the dataset holds the old tokenizer, as its first ids
            if (extension := dataset.manifest.tokenizers[folder].extension) is None:
                raise VerificationError(f"{folder}: the recipe extends, but the manifest does not")
            training = training.with_base(
                replace(model.first(extension.old_size), original=model.original), training.extend
            )
        corpus, selection = _training_text(dataset, name, table, training.base, specs, runtime)
        trainer, problem = retrain_problem(corpus, selection, training, model, runtime)
        if problem:
            raise VerificationError(f"{folder}: {problem}")
        report.add("merges", folder, f"Retraining with {trainer} gives the same merges.")
    if names == trained:
        report.not_checked.remove(UNTRAINED)


def _saved_recipe(dataset: Dataset, runtime: Runtime) -> Recipe:
    """A file of a chat template is not beside it, but the tokenizer that was given it has it."""
    tree = read_toml(dataset.locate(saved_recipe.PATH))
    for name, corpus in dataset.manifest.corpora.items():
        if "chat_template" in (table := tree.get("corpus", {}).get(name, {})):
            source, _ = template_of(dataset.model(dataset.manifest.tokenizer_of(corpus)))
            (path := runtime.scratch_file(".jinja").absolute()).write_bytes(source.encode())
            table["chat_template"] = str(path)
    return choose_recipe(tree, None, {})


def _training_text(
    dataset: Dataset,
    name: str,
    table: CorpusRecipe,
    base: Model,
    specs: Sequence[str],
    runtime: Runtime,
) -> tuple[Corpus, Selection]:
    splits = table.splits
    named = {TRAIN: specs or splits.tokenizer_train or splits.train}
    if table.filters.dedup and not splits.tokenizer_train:  # copies of their documents were dropped
        named = splits.sources | named
    try:
        corpora = {split: table.find(split, named[split], base, Path(), runtime) for split in named}
    except InputError as error:
        raise InputError(
            f"--retrain needs the sources of {name}, given by --train: {error.message}"
        ) from None
    if not splits.tokenizer_train:  # the manifest does not list those
        stated = dataset.corpus(name).arrays[TRAIN].sources
        if [each.xxh128 for each in corpora[TRAIN].records(runtime)] != [s.xxh128 for s in stated]:
            raise InputError(
                f"--retrain: {corpora[TRAIN].sources[0].label} is not the text that {name} was "
                "built from; give that with --train"
            )
    selections = select_documents(
        corpora,
        splits.fractions,
        table.filters,
        base,
        replace(runtime, reporter=Reporter()),  # its notices were the build's
        is_for_tokenizer=bool(splits.tokenizer_train),
    )
    return corpora[TRAIN], selections[TRAIN]
