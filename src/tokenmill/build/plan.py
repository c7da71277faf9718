"""Every step that a recipe needs, in the order of running.

Planning finds the sources, but reads only a sample of them, from which training chooses its split.
Corpora are planned in groups: some mixtures with the parts that they share. A lone corpus is a
group too, as a mixture whose one part is itself.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from tokenmill.build import saved_recipe, steps
from tokenmill.build.contents import CorpusPlan, describe_contents
from tokenmill.build.dataset_steps import Draft, plan_dataset
from tokenmill.build.kept_corpora import KeptCorpora
from tokenmill.build.recipe import Group, Recipe
from tokenmill.build.selection_steps import plan_selection
from tokenmill.build.step import Step
from tokenmill.build.steps import Arrays, SourceFiles
from tokenmill.build.tables import CorpusRecipe
from tokenmill.corpus.corpus import Corpus
from tokenmill.corpus.select import SelectRequest
from tokenmill.corpus.selection import Selection
from tokenmill.corpus.splits import TRAIN
from tokenmill.errors import InputError
from tokenmill.options import off_default
from tokenmill.runtime.resources import Runtime
from tokenmill.tokenized.exports import check_format
from tokenmill.tokenizer.loader import LoadOptions
from tokenmill.tokenizer.model import Model
from tokenmill.training.record import TokenizerRecord
from tokenmill.training.settings import TrainOptions
from tokenmill.training.split_choice import with_chosen_split
from tokenmill.verify.memory import beside_reference

T = TypeVar("T")
Selections = Mapping[str, Step[Selection]]  # by each split that has sources of its own


class Plan(NamedTuple):
    steps: list[Step[Any]]
    corpora: dict[str, CorpusPlan]
    dataset: Draft  # what all the steps make

    def array_sizes(self) -> Iterator[tuple[int, int | None]]:
        """The bytes of text and the `shard_tokens` of each array whose size can be told now."""
        for planned in self.corpora.values():
            table = planned.table
            if not (off_default(table.filters) or table.reading.limit):
                for split, text in planned.texts.items():
                    if not (table.part_of and split == TRAIN):
                        yield text.size, table.output.shard_tokens


def plan(
    recipe: Recipe, names: Sequence[str], kept: KeptCorpora, runtime: Runtime, depth: str
) -> Plan:
    """The steps that build the corpora named, and then the dataset of them and the kept ones."""
    planner = _Planner(recipe, runtime)
    for group in recipe.groups:
        if group.name in names:
            planner.add_group(group)
    if depth != "none":
        planner.check_room_to_verify()
    contents = describe_contents(
        "contents", recipe=recipe, tokenizers=planner.tokenizers, corpora=planner.corpora, kept=kept
    )
    tables = {name: planned.table for name, planned in planner.corpora.items()}
    saved = saved_recipe.to_bytes(recipe, tables, kept.tables)
    last_steps, dataset = plan_dataset(contents, planner.steps, depth, saved)
    return Plan([*planner.steps, contents, *last_steps], planner.corpora, dataset)


@dataclass
class _Planner:
    recipe: Recipe
    runtime: Runtime
    steps: list[Step[Any]] = field(default_factory=list)
    corpora: dict[str, CorpusPlan] = field(default_factory=dict)
    # These two are by the corpus that owns the tokenizer. A base lacks the merges to be trained.
    tokenizers: dict[str, Step[TokenizerRecord]] = field(default_factory=dict)
    bases: dict[str, Model] = field(default_factory=dict)

    def add(self, step: Step[T]) -> Step[T]:
        """Lists a step, after those of its inputs that are not listed yet."""
        if step not in self.steps:
            for needed in step.inputs:
                self.add(needed)
            self.steps.append(step)
        return step

    def add_group(self, group: Group) -> None:
        tables = {name: self.recipe.corpora[name] for name in group.members}
        self.corpora |= {name: CorpusPlan(table) for name, table in tables.items()}
        owner = self.recipe.tokenizer_owner(group.name)
        if owner == group.name:
            self.bases[owner] = base_model(tables[owner].tokenizer, self.recipe.base)
        _check_output(tables, self.bases[owner])

        requests = {name: self._request(name, self.bases[owner]) for name in group.parts}
        own_text = None
        if owner == group.name:
            own_text = self._tokenizer_text(owner)
            self._settle_training(owner, {owner: own_text} if own_text else requests)
        selections = self._select(group, requests, self.bases[owner])
        if owner == group.name:
            self.tokenizers[owner] = self.add(self._tokenizer(owner, own_text, selections))
        tokenizer = self.tokenizers[owner]
        encoded = {name: self._encode(name, selections[name], tokenizer) for name in group.parts}
        for name in self.recipe.in_order_of_stages(group.mixtures):
            self._arrange(name, encoded, tokenizer)
        for name in group.members:
            self._pack(name)
            self._export(name, tokenizer)

    def check_room_to_verify(self) -> None:
        """Refuses now a memory cap that verification would refuse after all the work."""
        for name, base in self.bases.items():
            how, merges = self.corpora[name].table.tokenizer, 0
            if isinstance(
                how, TrainOptions
            ):  # A small text cannot give more merges than it has bytes.
                texts = (text for each in self.corpora.values() for text in each.texts.values())
                merges = min(how.merge_count, sum(text.size for text in texts))
            beside_reference(self.runtime, base, merges)

    def _request(self, name: str, base: Model) -> SelectRequest:
        planned, folder, runtime = self.corpora[name], self.recipe.base, self.runtime
        planned.table, texts = planned.table.find_splits(base, folder, runtime)
        sources = (source for text in texts.values() for source in text.sources)
        self.recipe.paths.adopt({f.blob.name: f.name for source in sources for f in source.files})
        fractions, filters = planned.table.splits.fractions, planned.table.filters
        return SelectRequest.of(texts, fractions, filters, folder, runtime)

    def _tokenizer_text(self, name: str) -> SelectRequest | None:
        """The text of `--tokenizer-train`, if the tokenizer is trained on that."""
        table = self.corpora[name].table
        if isinstance(table.tokenizer, LoadOptions) or not table.splits.tokenizer_train:
            return None
        folder, runtime = self.recipe.base, self.runtime
        texts = {
            TRAIN: table.find(
                TRAIN, table.splits.tokenizer_train, self.bases[name], folder, runtime
            )
        }
        return SelectRequest.of(
            texts, table.splits.fractions, table.filters, folder, runtime, is_for_tokenizer=True
        )

    def _settle_training(self, name: str, requests: Mapping[str, SelectRequest]) -> None:
        """Puts the split that the text calls for into the table, so the saved recipe states it."""
        table = self.corpora[name].table
        if isinstance(table.tokenizer, TrainOptions):
            shares = table.mix.mix if table.mix and name not in requests else {name: 1.0}
            texts = [(requests[part], share) for part, share in shares.items()]
            training = with_chosen_split(table.tokenizer, texts, self.runtime)
            self.corpora[name].table = replace(table, tokenizer=training)
            self.bases[name] = training.base

    def _select(
        self, group: Group, requests: Mapping[str, SelectRequest], base: Model
    ) -> dict[str, Selections]:
        """Plans which split each document of each part goes to."""
        is_mixture = group.parts != group.mixtures
        chosen = plan_selection(requests, base, self.runtime, is_mixture=is_mixture)
        for name, request in requests.items():
            self.corpora[name].texts = request.corpora
            for text in request.corpora.values():
                text.check_one_kind()
            self.corpora[name].account = self.add(chosen[name].account)
            if any(source.bundle for text in request.corpora.values() for source in text.sources):
                names = {split: text.file_names for split, text in request.corpora.items()}
                listed = steps.list_files(f"files {name}", name=name, names=names)
                self.corpora[name].file_names = self.add(listed)
        return {name: each.by_split for name, each in chosen.items()}

    def _tokenizer(
        self, name: str, own: SelectRequest | None, selections: Mapping[str, Selections]
    ) -> Step[TokenizerRecord]:
        table, base = self.corpora[name].table, self.bases[name]
        if isinstance(table.tokenizer, LoadOptions):
            return steps.copy_tokenizer(f"tokenizer {name}", name=name, model=base)
        if own:
            (chosen,) = plan_selection({f"{name} tokenizer": own}, base, self.runtime).values()
            text = own.corpora[TRAIN], chosen.by_split[TRAIN]
            return _train(name, table.tokenizer, {name: text}, None)
        texts = {
            part: (self.corpora[part].texts[TRAIN], selections[part][TRAIN])
            for part in self.recipe.parts_of(name)
        }
        return _train(name, table.tokenizer, texts, table.mix.mix if table.mix else None)

    def _encode(
        self, name: str, selections: Selections, tokenizer: Step[TokenizerRecord]
    ) -> dict[str, Step[Arrays]]:
        """Plans a part's arrays in the order of its sources. Gives the step that writes each."""
        planned, encoded = self.corpora[name], {}
        for split, text in planned.texts.items():
            arguments = {
                "name": name,
                "corpus": text,
                "selection": selections[split],
                "tokenizer": tokenizer,
                "shard_tokens": planned.table.output.shard_tokens,
            }
            label = f"encode {name} {split}"
            if split != TRAIN or planned.table.keeps_source_order:
                encoded[split] = steps.encode(label, **arguments)
                planned.encoded[split] = self.add(encoded[split])
            else:
                encoded[split] = steps.encode_for_mixing(
                    label, folder=steps.UNSHUFFLED, **arguments
                )
                held_out = steps.keep_held_out(f"hold-out {name}", encoded=encoded[split])
                planned.encoded[split] = self.add(held_out)
        return {split: encoded.get(split, encoded[TRAIN]) for split in planned.table.splits.names}

    def _arrange(
        self,
        name: str,
        encoded: Mapping[str, Mapping[str, Step[Arrays]]],
        tokenizer: Step[TokenizerRecord],
    ) -> None:
        """Plans a mixture's arrays. A lone corpus has only its training split shuffled, if that."""
        planned, parts = self.corpora[name], self.recipe.parts_of(name)
        table = planned.table
        for split in dict.fromkeys(split for part in parts for split in encoded[part]):
            if table.mix or (split == TRAIN and not table.keeps_source_order):
                shares = table.mix if split == TRAIN else None
                arrangement = steps.mix(
                    f"mix {name} {split}",
                    name=name,
                    split=split,
                    parts={part: encoded[part][split] for part in parts if split in encoded[part]},
                    tokenizer=tokenizer,
                    seed=table.order.shuffle,
                    shares=shares,
                    after=self.corpora[shares.after].arranged[TRAIN]
                    if shares and shares.after
                    else None,
                    shard_tokens=table.output.shard_tokens,
                )
                planned.arranged[split] = self.add(arrangement)

    def _pack(self, name: str) -> None:
        planned = self.corpora[name]
        if (output := planned.table.output).pack:
            packing = steps.pack(
                f"pack {name}",
                name=name,
                arrays=planned.arrays,
                length=output.pack,
                too_long=output.too_long,
                source_files=self._source_files(name),
            )
            planned.packed = self.add(packing)

    def _export(self, name: str, tokenizer: Step[TokenizerRecord]) -> None:
        planned = self.corpora[name]
        for format in planned.table.output.exports:
            export = steps.export(
                f"export {name} {format}",
                name=name,
                format=format,
                arrays=planned.arrays,
                tokenizer=tokenizer,
                shard_tokens=planned.table.output.shard_tokens,
                source_files=self._source_files(name) if format == "parquet" else None,
                packed=planned.packed if format == "parquet" else None,
            )
            planned.exports[format] = self.add(export)

    def _source_files(self, name: str) -> SourceFiles:
        by_split: SourceFiles = {}
        for part in self.recipe.parts_of(name):
            planned = self.corpora[part]
            for split in planned.table.splits.names:
                names = planned.texts.get(split, planned.texts[TRAIN]).file_names
                by_split.setdefault(split, []).extend((part, each) for each in names)
        return by_split


def _train(
    name: str,
    training: TrainOptions,
    texts: Mapping[str, tuple[Corpus, Step[Selection]]],
    weights: dict[str, float] | None,
) -> Step[TokenizerRecord]:
    if training.extend is not None:  # The keys hold that tokenizer's content, and not its place.
        training = training.with_base(training.base, "the tokenizer")
    counts = {
        (stage, part): steps.count(
            f"counts {part}" + (f" stage {stage + 1}" if stage else ""),
            name=part,
            corpus=text,
            selection=selection,
            how=counting,
        )
        for stage, counting in enumerate(training.count_settings)
        for part, (text, selection) in texts.items()
    }
    first, _ = next(iter(texts.values()))
    return steps.train(
        f"tokenizer {name}",
        name=name,
        corpus=first,
        counts=counts,
        training=training,
        weights=weights,
    )


def base_model(how: TrainOptions | LoadOptions, folder: Path) -> Model:
    return how.load(folder) if isinstance(how, LoadOptions) else how.base


def _check_output(tables: Mapping[str, CorpusRecipe], base: Model) -> None:
    for name, table in tables.items():
        has_mask = any(
            tables[part].reading.chat for part in (table.mix.mix if table.mix else [name])
        )
        for format in table.output.exports:
            check_format(format, base, table.output.shard_tokens, has_mask)
        if table.order.shuffle is not None and base.end_of_text is None:
            raise InputError(
                f"{name}: shuffled documents must be kept apart, but the tokenizer has no "
                "end-of-text token; name one with --eos"
            )
