"""Finds a dataset's training text again, so that an independent trainer can be run on it."""

from collections.abc import Sequence
from pathlib import Path

from tokenmill.build import recipe as recipes
from tokenmill.errors import InputError, VerificationError
from tokenmill.runtime.resources import Runtime
from tokenmill.selection.rules import TRAIN
from tokenmill.selection.splits import holding_out
from tokenmill.text.sources import resolve
from tokenmill.tokenized.dataset import Dataset
from tokenmill.tokenizer.training.settings import Training
from tokenmill.verify.report import UNTRAINED, Report
from tokenmill.verify.retrain import retrain_problem
from tokenmill.verify.tokenizer import check_tokenizer


def check_merges(
    dataset: Dataset, specs: Sequence[str], only: str | None, report: Report, runtime: Runtime
) -> None:
    recipe = recipes.read_recipe(str(dataset.locate(recipes.PATH)), {})
    trained = [
        name for name, corpus in recipe.corpora.items() if isinstance(corpus.tokenizer, Training)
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
        table, record = recipe.corpora[name], dataset.corpus(name)
        array, training = record.arrays[TRAIN], table.tokenizer
        assert isinstance(training, Training)
        try:
            corpus = resolve(
                specs or table.splits.train,
                table.reading,
                runtime,
                Path(),
                training.base.separator,
            )
        except InputError as error:
            raise InputError(
                f"--retrain needs the sources of {name}, given by --train: {error.message}"
            ) from None
        if [source.fingerprint() for source in corpus.sources] != [
            source.xxh128 for source in array.sources
        ]:
            raise InputError(
                f"--retrain: {corpus.sources[0].label} is not the text that {name} was built "
                "from; give that with --train"
            )
        trainer, problem = retrain_problem(
            corpus,
            holding_out(record.holdout),
            training,
            check_tokenizer(dataset, array.tokenizer),
            runtime,
        )
        if problem:
            raise VerificationError(f"{array.tokenizer}: {problem}")
        report.add("merges", array.tokenizer, f"Retraining with {trainer} gives the same merges.")
    if names == trained:
        report.not_checked.remove(UNTRAINED)
