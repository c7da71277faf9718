"""The steps of one corpus: count, train, encode, export."""

from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path

from tokenmill import card
from tokenmill.build.inputs import Inputs
from tokenmill.build.recipe import CorpusRecipe, without_folders
from tokenmill.build.steps import Steps, key_of
from tokenmill.build.workspace import Workspace
from tokenmill.manifest import (
    ArrayRecord,
    CorpusRecord,
    HoldoutRecord,
    Stretch,
    TokenizerRecord,
    TrainingRecord,
)
from tokenmill.parallel import Background
from tokenmill.runtime import Runtime
from tokenmill.text.corpus import Corpus
from tokenmill.text.holdout import with_holdout
from tokenmill.text.sources import resolve
from tokenmill.tokenized import encoding, formats
from tokenmill.tokenized.npy import TokenFiles
from tokenmill.tokenizer import loading, saving, training
from tokenmill.tokenizer.coder import Coder, MergedWords
from tokenmill.tokenizer.counting import WordCounts, count_words
from tokenmill.tokenizer.model import Model
from tokenmill.tokenizer.record import describe


@dataclass(frozen=True)
class Context:
    base: Path
    space: Workspace
    steps: Steps
    runtime: Runtime
    models: dict[str, Model] = field(default_factory=dict)  # by folder

    def model_in(self, folder: str) -> Model:
        """Reads the files only of a tokenizer that this run has not made."""
        if folder not in self.models:
            self.models[folder] = loading.load(self.steps.locate(f"{folder}/tokenizer.json").parent)
        return self.models[folder]


@dataclass(frozen=True)
class _Arrays:
    by_split: dict[str, ArrayRecord]
    holdout: HoldoutRecord | None


class CorpusBuild:
    """Making one finds its sources and checks its settings. Its methods do the work."""

    def __init__(
        self, name: str, recipe: CorpusRecipe, context: Context, owner: "CorpusBuild | None" = None
    ) -> None:
        self.name, self.recipe = name, recipe
        self.owner = owner or self  # whose tokenizer it uses
        self.folder = f"tokenizer/{self.owner.name}"
        self._space, self._steps, self._runtime = context.space, context.steps, context.runtime
        self._context = context
        self._known: MergedWords | None = None
        if owner is None and recipe.tokenizer is not None:
            context.models[self.folder] = recipe.load_tokenizer(context.base)
        # All but the merges, which is enough to read the text by.
        self.outline: Model = (
            owner.outline if owner else context.models.get(self.folder) or recipe.training.model([])
        )
        self._id_bytes: int = (
            owner._id_bytes
            if owner
            else 4
            if (recipe.vocab_size or self.outline.size) > 1 << 16
            else 2
        )
        for export in recipe.exports:
            formats.check_format(export, self.outline, recipe.shard_tokens)

        def inputs(specs: list[str]) -> Inputs:
            sources = resolve(
                specs, recipe.reading, self._runtime, context.base, self.outline.separator
            )
            return Inputs(sources, self._space.output, self._runtime)

        self._inputs = {"train": inputs(recipe.train)}
        if recipe.valid:
            self._inputs["valid"] = inputs(recipe.valid)
        previous = self._space.previous
        self._previous = previous.corpora.get(self.name) if previous else None

    @cached_property
    def _training_text(self) -> Corpus:
        coder, corpus = Coder(self.outline), self._inputs["train"].corpus
        return with_holdout(
            corpus,
            self.recipe.holdout_fraction,
            coder.splitter,
            coder.model.separator,
            self._runtime,
        )

    @property
    def model(self) -> Model:
        return self._context.model_in(self.folder)

    def _tokenizer_key(self) -> str:
        if self.recipe.tokenizer is not None:
            model = self.outline
            return key_of(
                sorted(model.vocab.items()),
                model.merges,
                model.specials,
                model.split,
                model.whole_words,
                sorted(model.left_stripping),
            )
        return key_of(
            self._inputs["train"].identity(), self.recipe.holdout_fraction, self.recipe.training
        )

    def tokenizer(self) -> TokenizerRecord:
        recipe, previous = self.recipe, self._space.previous
        origin = recipe.tokenizer and without_folders(recipe.tokenizer)

        def make() -> tuple[TokenizerRecord, list[str]]:
            settings = None
            if recipe.tokenizer is None:
                self._context.models[self.folder] = self._train()
                settings = TrainingRecord(
                    **{
                        key: getattr(recipe.training, key)
                        for key in TrainingRecord.__dataclass_fields__
                    }
                )
            saving.check_spellings(self.model)
            return describe(self.model, settings, origin), [
                f"{self.folder}/{file}" for file in saving.FILE_NAMES
            ]

        def save() -> None:
            saving.save(self.model, self._space.staged(self.folder), force=True)

        known = previous.tokenizers.get(self.folder) if previous else None
        record = self._steps.run(
            f"tokenizer {self.name}", self._tokenizer_key, TokenizerRecord, known, make, save
        )
        return replace(record, origin=origin)

    def _train(self) -> Model:
        settings, corpus, runtime = self.recipe.training, self._training_text, self._runtime
        encoding.check_space(self._space.output, corpus.size, self._id_bytes)
        if settings.needs_text_order:
            return training.train(corpus, settings, runtime).model

        def key() -> str:
            counted = (
                settings.special_tokens,
                settings.split,
                settings.min_word_count,
                settings.train_sample,
            )
            return key_of(self._inputs["train"].identity(), self.recipe.holdout_fraction, counted)

        def count() -> tuple[list[str], list[str]]:
            made = count_words(corpus, settings, runtime, f"count {self.name}").paths
            paths = [f"counts/{self.name}/{i}" for i in range(len(made))]
            for file, path in zip(made, paths, strict=True):
                file.replace(self._space.staged(path))
            return paths, paths

        paths = self._steps.run(f"counts {self.name}", key, list[str], None, count)
        Background(card.preload)  # the merge loop leaves a core idle
        counts = WordCounts([self._steps.locate(path) for path in paths])
        trained = training.train_on_counts(
            corpus, counts, settings, runtime, f"merge {self.name}", keeps_words=True
        )
        self._known = trained.words
        return trained.model

    def arrays(self) -> CorpusRecord:
        recipe = self.recipe
        groups = (
            [["train"], ["valid"]]
            if recipe.valid
            else [["train", "valid"] if recipe.holdout_fraction else ["train"]]
        )
        made = [self._encode(splits) for splits in groups]
        self._known = None
        arrays = {split: array for group in made for split, array in group.by_split.items()}
        exports = {name: self._export(name, arrays) for name in recipe.exports}
        return CorpusRecord(
            arrays, made[0].holdout, recipe.reading_options, exports, recipe.credit, recipe.expect
        )

    def _array_key(self, source: str) -> str:
        recipe = self.recipe
        return key_of(
            self.folder,
            self.owner._tokenizer_key(),
            self._inputs[source].identity(),
            recipe.holdout_fraction,
            recipe.shard_tokens,
        )

    def _encode(self, splits: list[str]) -> _Arrays:
        """One pass over one split's sources, which under a holdout gives both arrays."""
        source, stage = splits[0], self._space.stage
        is_divided = len(splits) > 1

        def make() -> tuple[_Arrays, list[str]]:
            corpus = self._training_text if source == "train" else self._inputs[source].corpus
            stems = [f"tokenized/{self.name}_{split}" for split in splits]
            targets = [
                encoding.Target(
                    self._space.staged(f"{stem}_ids.npy"),
                    stage / f"{stem}_offsets.npy",
                    self.recipe.shard_tokens,
                )
                for stem in stems
            ]
            journal = self._space.work / f"{self.name}-{source}-{self._array_key(source)}.journal"
            results = encoding.encode(
                corpus,
                self.model,
                targets,
                self._runtime,
                journal=journal,
                known=self._known if source == "train" else None,
                label=f"encode {self.name} {source}",
            )
            arrays = {
                split: self._record(result) for split, result in zip(splits, results, strict=True)
            }
            holdout = HoldoutRecord(**asdict(corpus.holdout)) if corpus.holdout else None
            return _Arrays(arrays, holdout), [
                path for array in arrays.values() for path in (*array.ids, array.offsets)
            ]

        known = None
        if self._previous and set(splits) <= set(self._previous.arrays):
            known = _Arrays(
                {split: self._previous.arrays[split] for split in splits}, self._previous.holdout
            )
        done = self._steps.run(
            f"encode {self.name} {source}", lambda: self._array_key(source), _Arrays, known, make
        )
        # A source may have been renamed, or pinned anew, with the same content.
        sources = [
            replace(record, verbatim=record.verbatim and not is_divided)
            for record in self._inputs[source].records()
        ]
        return replace(
            done,
            by_split={
                split: replace(array, sources=sources) for split, array in done.by_split.items()
            },
        )

    def _record(self, encoded: encoding.Encoded) -> ArrayRecord:
        stage = self._space.stage
        return ArrayRecord(
            tokenizer=self.folder,
            ids=[path.relative_to(stage).as_posix() for path in encoded.ids],
            offsets=encoded.offsets.relative_to(stage).as_posix(),
            dtype=f"uint{8 * self.model.id_bytes}",
            tokens=encoded.tokens,
            separators=encoded.separators,
            documents=encoded.documents,
            text_bytes=encoded.text_bytes,
            sources=[],
            stretches=[Stretch(*entry) for entry in encoded.stretches],
        )

    def _export(self, name: str, arrays: dict[str, ArrayRecord]) -> dict[str, list[str]]:
        locate = self._steps.locate

        def make() -> tuple[dict[str, list[str]], list[str]]:
            formats.check_format(name, self.model, self.recipe.shard_tokens)
            opened = {
                split: (
                    TokenFiles(list(map(locate, array.ids))),
                    TokenFiles([locate(array.offsets)]),
                )
                for split, array in arrays.items()
            }
            made = formats.export_corpus(
                name,
                self.name,
                opened,
                self.model,
                self._space.stage,
                shard_tokens=self.recipe.shard_tokens,
                reporter=self._runtime.reporter,
            )
            return made, [path for paths in made.values() for path in paths]

        known = self._previous.exports.get(name) if self._previous else None
        return self._steps.run(
            f"export {self.name} {name}", self.key, dict[str, list[str]], known, make
        )

    def key(self) -> str:
        """Stands for its tokenizer and its arrays."""
        return key_of([self._array_key(source) for source in self._inputs])
