"""The steps that a recipe needs, in the order of a text's way through them.

Planning finds the sources, but reads none.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tokenmill.build import steps
from tokenmill.build.recipe import CorpusRecipe, MixtureRecipe, PartRecipe, Recipe, without_folders
from tokenmill.build.selecting import Part, SelectionPlan, plan_selection, plan_tokenizer_text
from tokenmill.build.step import Step
from tokenmill.build.steps import Arrays
from tokenmill.corpus.corpus import Corpus
from tokenmill.corpus.rules import TRAIN, Selection
from tokenmill.dataset.manifest import Manifest
from tokenmill.errors import InputError
from tokenmill.options import off_default
from tokenmill.runtime.resources import Runtime
from tokenmill.sources.discovery import discover
from tokenmill.tokenized.exports import check_format
from tokenmill.tokenizer.loading import Loading
from tokenmill.tokenizer.model import Model
from tokenmill.training.record import TokenizerRecord
from tokenmill.training.settings import Training


@dataclass(frozen=True)
class CorpusPlan:
    recipe: CorpusRecipe
    corpora: dict[str, Corpus]  # by each split that has sources of its own
    selection: SelectionPlan | None
    arrays: dict[str, Step[Arrays]] = field(default_factory=dict)  # by the split that each reads
    mixed: dict[str, Step[Arrays]] = field(default_factory=dict)  # by the split that each writes
    exports: dict[str, Step[dict[str, list[str]]]] = field(default_factory=dict)  # by format


class GroupPlan(NamedTuple):
    """Corpora that are built together: one alone, or a mixture and its parts."""

    name: str
    base: Model  # their tokenizer, though without merges if they are yet to be trained
    tokenizer: Step[TokenizerRecord]
    corpora: dict[str, CorpusPlan]

    def array_sizes(self) -> Iterator[tuple[int, int | None]]:
        """The bytes of text and the `shard_tokens` of each array whose size can be told now."""
        for planned in self.corpora.values():
            table = planned.recipe
            if not (off_default(table.filters) or table.reading.limit):
                for split, corpus in planned.corpora.items():
                    if not (isinstance(table, PartRecipe) and split == TRAIN):
                        yield corpus.size, table.output.shard_tokens


def plan(recipe: Recipe, names: Sequence[str], runtime: Runtime) -> list[GroupPlan]:
    """Each group comes after the one whose tokenizer it shares."""
    groups: dict[str, GroupPlan] = {}
    for name in sorted(names, key=lambda name: recipe.tokenizer_owner(name) != name):
        if recipe.group_of(name)[0] == name:
            owner = groups.get(recipe.tokenizer_owner(name))
            groups[name] = _plan_group(recipe, name, owner, runtime)
    return list(groups.values())


def _plan_group(recipe: Recipe, name: str, owner: GroupPlan | None, runtime: Runtime) -> GroupPlan:
    tables = {member: recipe.corpora[member] for member in recipe.group_of(name)}
    head, how = tables[name], tables[name].tokenizer
    base = owner.base if owner else base_model(how, recipe.base)
    _check_output(tables, base)

    def part(member: str, sources: Mapping[str, Sequence[str]]) -> Part:
        table = tables[member]
        corpora = {
            split: find_sources(table, split, specs, base, recipe.base, runtime)
            for split, specs in sources.items()
        }
        return Part(member, table.splits, table.filters, corpora, base)

    # Which split each document goes to.
    parts = [part(member, t.splits.sources) for member, t in tables.items() if t.splits.train]
    is_mixture = isinstance(head, MixtureRecipe)
    selections = plan_selection(parts, recipe.base, runtime, is_mixture=is_mixture)
    plans = {name: CorpusPlan(head, {}, None)} | {
        each.name: CorpusPlan(tables[each.name], each.corpora, selections[each.name])
        for each in parts
    }

    # The tokenizer.
    if owner:
        tokenizer = owner.tokenizer
    elif isinstance(how, Loading):
        tokenizer = steps.copy_tokenizer(*_tokenizer_heading(name), name=name, model=base)
    elif head.splits.tokenizer_train:
        own = part(name, {TRAIN: head.splits.tokenizer_train})
        chosen = plan_tokenizer_text(own, own.corpora[TRAIN], recipe.base, runtime)
        tokenizer = _plan_training(
            name, how, {name: (own.corpora[TRAIN], chosen.by_split[TRAIN])}, None
        )
    else:
        texts = {p.name: (p.corpora[TRAIN], selections[p.name].by_split[TRAIN]) for p in parts}
        tokenizer = _plan_training(name, how, texts, _weights(head))
        for corpus, _ in texts.values():
            corpus.expect_several_passes(runtime, len(texts))

    # The arrays in the order of the sources, and then in the order asked for.
    is_fixed = bool(owner) or isinstance(how, Loading) or bool(head.splits.tokenizer_train)
    is_shuffled = head.order.shuffle is not None
    encoded = {
        each.name: _plan_encoding(each.name, plans[each.name], tokenizer, is_shuffled, is_fixed)
        for each in parts
    }
    for split in dict.fromkeys(s for each in parts for s in each.splits.names):
        if is_mixture or (is_shuffled and split == TRAIN):
            plans[name].mixed[split] = steps.mix(
                *_arrays_heading(f"mix {name} {split}", name, None),
                name=name,
                split=split,
                parts={
                    each.name: encoded[each.name][split if split in each.corpora else TRAIN]
                    for each in parts
                    if split in each.splits.names
                },
                tokenizer=tokenizer,
                seed=head.order.shuffle,
                weights=_weights(head) if split == TRAIN else None,
                tokens=head.mix.tokens
                if isinstance(head, MixtureRecipe) and split == TRAIN
                else None,
                shard_tokens=head.output.shard_tokens,
            )

    for member, planned in plans.items():
        for format in planned.recipe.output.exports:
            planned.exports[format] = steps.export(
                f"export {member} {format}",
                partial(_export_in, member, format),
                name=member,
                format=format,
                arrays={
                    step.name: step for step in (*planned.mixed.values(), *planned.arrays.values())
                },
                tokenizer=tokenizer,
                shard_tokens=planned.recipe.output.shard_tokens,
            )
    return GroupPlan(name, base, tokenizer, plans)


def find_sources(
    table: CorpusRecipe,
    split: str,
    specs: Sequence[str],
    base: Model,
    folder: Path,
    runtime: Runtime,
) -> Corpus:
    columns = table.filters.columns
    return Corpus(
        discover(
            specs,
            table.reading,
            runtime,
            folder,
            base.separator,
            split=split,
            columns=columns,
            joins_text=base.joins_text,
        ).sources
    )


def base_model(how: Training | Loading, folder: Path) -> Model:
    return how.load(folder) if isinstance(how, Loading) else how.base


def _check_output(tables: Mapping[str, CorpusRecipe], base: Model) -> None:
    for name, table in tables.items():
        for format in table.output.exports:
            check_format(format, base, table.output.shard_tokens)
        if table.order.shuffle is not None and base.end_of_text is None:
            raise InputError(
                f"{name}: shuffled documents must be kept apart, but the tokenizer has no "
                "end-of-text token; name one with --special-token"
            )


def _weights(head: CorpusRecipe) -> dict[str, float] | None:
    return head.mix.mix if isinstance(head, MixtureRecipe) else None


def _plan_training(
    name: str,
    training: Training,
    texts: Mapping[str, tuple[Corpus, Step[Selection]]],
    weights: dict[str, float] | None,
) -> Step[TokenizerRecord]:
    if training.extend is not None:  # the keys hold that tokenizer's content, and not its place
        training = training.with_base(training.base, without_folders(training.extend))
    counts = {
        (stage, part): steps.count(
            f"counts {part}" + (f" stage {stage + 1}" if stage else ""),
            name=part,
            corpus=corpus,
            selection=selection,
            how=counting,
        )
        for stage, counting in enumerate(training.countings)
        for part, (corpus, selection) in texts.items()
    }
    first, _ = next(iter(texts.values()))
    return steps.train(
        *_tokenizer_heading(name),
        name=name,
        corpus=first,
        counts=counts,
        training=training,
        weights=weights,
    )


def _plan_encoding(
    name: str,
    planned: CorpusPlan,
    tokenizer: Step[TokenizerRecord],
    is_shuffled: bool,
    is_fixed: bool,
) -> dict[str, Step[Arrays]]:
    """`is_fixed` says that the tokenizer stays the same when the corpus grows."""
    assert planned.selection
    table, encoded = planned.recipe, {}
    is_kept = not is_shuffled or (isinstance(table, PartRecipe) and table.keeps_training_array)
    for split, corpus in planned.corpora.items():
        arguments = {
            "name": name,
            "corpus": corpus,
            "selection": planned.selection.by_split[split],
            "tokenizer": tokenizer,
            "shard_tokens": table.output.shard_tokens,
        }
        heading = _arrays_heading(f"encode {name} {split}", name, split)
        if is_kept or split != TRAIN:
            encoded[split] = steps.encode(*heading, is_appendable=is_fixed, **arguments)
            planned.arrays[split] = encoded[split]
        else:
            encoded[split] = steps.encode_for_mixing(heading[0], folder="unshuffled", **arguments)
            planned.arrays[split] = steps.keep_held_out(
                *_arrays_heading(f"hold-out {name}", name, split), encoded=encoded[split]
            )
    return encoded


# A step's heading is its name, and how to find its record in the manifest of an earlier build.


def _tokenizer_heading(name: str) -> tuple[str, Callable[[Manifest], TokenizerRecord]]:
    return f"tokenizer {name}", lambda manifest: manifest.tokenizers[f"tokenizer/{name}"]


def _arrays_heading(
    step: str, name: str, source_split: str | None
) -> tuple[str, Callable[[Manifest], Arrays]]:
    def recorded(manifest: Manifest) -> Arrays:
        corpus, files = manifest.corpora[name], manifest.steps[step].files
        return Arrays(
            {split: array for split, array in corpus.arrays.items() if array.offsets in files},
            corpus.holdout if source_split == TRAIN else None,
            corpus.read_counts.get(source_split or "", {}),
        )

    return step, recorded


def _export_in(name: str, format: str, manifest: Manifest) -> dict[str, list[str]]:
    return manifest.corpora[name].exports[format]
