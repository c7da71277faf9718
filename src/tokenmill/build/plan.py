"""The steps that one corpus of a recipe needs. Planning finds its sources, but reads none."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tokenmill.build import steps
from tokenmill.build.recipe import CorpusRecipe
from tokenmill.build.step import Step
from tokenmill.build.steps import Arrays
from tokenmill.errors import InputError
from tokenmill.manifest import Manifest, TokenizerRecord
from tokenmill.runtime.resources import Runtime
from tokenmill.selection.rules import TRAIN, Selection
from tokenmill.text.corpus import Corpus
from tokenmill.text.sources import resolve
from tokenmill.tokenized.formats import check_format
from tokenmill.tokenizer.loading import Loading
from tokenmill.tokenizer.model import Model
from tokenmill.tokenizer.training.settings import Training


@dataclass(frozen=True)
class CorpusPlan:
    name: str
    recipe: CorpusRecipe
    base: Model  # its tokenizer, though without merges if they are yet to be trained
    corpora: dict[str, Corpus]  # this and `encoded`: by each split that has sources of its own
    tokenizer: Step[TokenizerRecord]
    encoded: dict[str, Step[Arrays]]
    exports: dict[str, Step[dict[str, list[str]]]]  # by format


def plan_corpus(
    name: str, recipe: CorpusRecipe, owner: CorpusPlan | None, folder: Path, runtime: Runtime
) -> CorpusPlan:
    """`owner` is the corpus whose tokenizer this one shares. Relative paths start at `folder`."""
    how, shard_tokens = recipe.tokenizer, recipe.output.shard_tokens
    base = owner.base if owner else how.load(folder) if isinstance(how, Loading) else how.base
    for format in recipe.output.exports:
        check_format(format, base, shard_tokens)

    corpora = {
        split: resolve(specs, recipe.reading, runtime, folder, base.separator)
        for split, specs in recipe.splits.sources.items()
    }
    selections = {
        split: steps.select(f"select {name} {split}", corpus=corpus, split=split)
        for split, corpus in corpora.items()
    }
    if holdout := recipe.splits.holdout_fraction:
        selections[TRAIN] = steps.select(
            f"select {name} {TRAIN}", corpus=corpora[TRAIN], split=TRAIN, base=base, holdout=holdout
        )

    if owner:
        tokenizer = owner.tokenizer
    elif isinstance(how, Training):
        tokenizer = _plan_training(name, corpora[TRAIN], selections[TRAIN], how)
    else:
        tokenizer = steps.copy_tokenizer(
            f"tokenizer {name}", partial(_tokenizer_in, name), name=name, model=base
        )

    encoded = {
        split: steps.encode(
            f"encode {name} {split}",
            partial(_arrays_in, name, split),
            name=name,
            corpus=corpus,
            selection=selections[split],
            tokenizer=tokenizer,
            shard_tokens=shard_tokens,
        )
        for split, corpus in corpora.items()
    }
    exports = {
        format: steps.export(
            f"export {name} {format}",
            partial(_export_in, name, format),
            name=name,
            format=format,
            encoded=encoded,
            tokenizer=tokenizer,
            shard_tokens=shard_tokens,
        )
        for format in recipe.output.exports
    }
    return CorpusPlan(name, recipe, base, corpora, tokenizer, encoded, exports)


def _plan_training(
    name: str, corpus: Corpus, selection: Step[Selection], training: Training
) -> Step[TokenizerRecord]:
    heading = f"tokenizer {name}", partial(_tokenizer_in, name)
    if training.needs_text_order:
        return steps.train_in_text_order(
            *heading, name=name, corpus=corpus, selection=selection, training=training
        )
    counts = steps.count(
        f"counts {name}",
        name=name,
        corpus=corpus,
        selection=selection,
        base=training.base,
        min_count=training.min_word_count,
        sample=training.train_sample,
    )
    return steps.train(*heading, name=name, corpus=corpus, counts=counts, training=training)


def check_apart(plan: CorpusPlan, output: Path, scratch: Path) -> None:
    inside, spooled = output.absolute(), scratch.absolute()
    for source in (source for corpus in plan.corpora.values() for source in corpus.sources):
        path = source.content
        if (
            isinstance(path, Path)
            and path.is_relative_to(inside)
            and not path.is_relative_to(spooled)
        ):
            raise InputError(
                f"the source {source.label} lies inside the output folder; keep the two apart"
            )


def _tokenizer_in(name: str, manifest: Manifest) -> TokenizerRecord:
    return manifest.tokenizers[f"tokenizer/{name}"]


def _arrays_in(name: str, split: str, manifest: Manifest) -> Arrays:
    corpus, files = manifest.corpora[name], manifest.steps[f"encode {name} {split}"].files
    arrays = {split: array for split, array in corpus.arrays.items() if array.offsets in files}
    return Arrays(arrays, corpus.holdout if split == TRAIN else None)


def _export_in(name: str, format: str, manifest: Manifest) -> dict[str, list[str]]:
    return manifest.corpora[name].exports[format]
