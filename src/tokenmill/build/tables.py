"""The tables of a recipe, one for each corpus, and what a mixture decides for its parts."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from tokenmill import options
from tokenmill.corpus.corpus import Corpus
from tokenmill.corpus.filters import Filters
from tokenmill.corpus.splits import TRAIN, VALID, Splits
from tokenmill.dataset.manifest import Credit, KnownAnswers
from tokenmill.errors import InputError, naming, nearest
from tokenmill.options import group, option
from tokenmill.runtime.resources import Runtime
from tokenmill.sources.names import with_short_names
from tokenmill.sources.source import ReadOptions
from tokenmill.tokenized.exports import OutputOptions
from tokenmill.tokenized.mix_options import Mix
from tokenmill.tokenizer.loader import LoadOptions
from tokenmill.tokenizer.model import Model
from tokenmill.training.settings import TrainOptions

Table = Mapping[str, Any]  # the keys that were given, tidied


@group("known answers")
class Checks:
    expect: KnownAnswers = option(
        default=KnownAnswers(), help="a table of values that verification must find", is_flag=False
    )


@group("output")
class Order:
    shuffle: int | None = option(
        default=None,
        help="shuffle the training documents with this seed",
        metavar="SEED",
        example=3,
    )


CORPUS_GROUPS = (
    Splits,
    TrainOptions,
    LoadOptions,
    ReadOptions,
    Filters,
    Order,
    OutputOptions,
    Credit,
    Checks,
)
CORPUS_KEYS = options.keys_of(*CORPUS_GROUPS)
TABLE_KEYS = options.keys_of(Mix) | CORPUS_KEYS
# Of a mixture's keys, those that it decides for its parts, and those that it hands down to them.
OF_MIXTURE = {*options.keys_of(TrainOptions, LoadOptions, Order), "tokenizer_train"}
HANDED_DOWN = {*options.keys_of(ReadOptions, Filters), "holdout"}


@dataclass(frozen=True)
class CorpusRecipe:
    """One `[corpus.NAME]` table."""

    splits: Splits
    tokenizer: (
        TrainOptions | LoadOptions
    )  # To load another corpus's name is to share its tokenizer.
    reading: ReadOptions
    filters: Filters
    order: Order
    output: OutputOptions
    credit: Credit
    checks: Checks
    mix: Mix | None = field(compare=False)  # A mixture's text is that of other corpora.
    stages: tuple[str, ...] = field(compare=False)  # the mixtures that are built with this one
    part_of: tuple[str, ...] = field(compare=False)  # the mixtures that name this corpus
    keeps_source_order: bool = field(compare=False)  # whether it has an unshuffled training array

    @classmethod
    def of(cls, values: Table, folder: Path) -> "CorpusRecipe":
        return cls(
            options.make(Splits, values),
            _tokenizer(values, folder),
            options.make(ReadOptions, values),
            options.make(Filters, values),
            options.make(Order, values),
            options.make(OutputOptions, values),
            options.make(Credit, values),
            options.make(Checks, values),
            mix=options.make(Mix, values) if "mix" in values else None,
            stages=(),
            part_of=(),
            keeps_source_order="shuffle" not in values,
        )

    def find_splits(
        self, base: Model, folder: Path, runtime: Runtime, *, is_preview: bool = False
    ) -> tuple["CorpusRecipe", dict[str, Corpus]]:
        """Each split's sources, and the table with the splits that its folders have files for."""
        find = partial(self.find, base=base, folder=folder, runtime=runtime, is_preview=is_preview)
        splits, texts = self.splits, {TRAIN: find(TRAIN, self.splits.train)}
        found = {name: tuple(specs) for name, specs in texts[TRAIN].other_splits.items()}
        if found and splits == Splits(splits.train, tokenizer_train=splits.tokenizer_train):
            splits = replace(splits, valid=found.get(VALID, ()), test=found.get("test", ()))
            runtime.reporter.notice(f"the files for {' and '.join(found)} go to those splits")
        texts |= {
            name: find(name, specs) for name, specs in splits.sources.items() if name != TRAIN
        }
        named = with_short_names([text.sources for text in texts.values()])
        for text, sources in zip(texts.values(), named, strict=True):
            text.sources = sources
        if self.filters.dedup != "none":
            _refuse_shared_files(texts)
        return replace(self, splits=splits), texts

    def find(
        self,
        split: str,
        specs: Sequence[str],
        base: Model,
        folder: Path,
        runtime: Runtime,
        *,
        is_preview: bool = False,
    ) -> Corpus:
        """One split's sources. Relative paths start at `folder`."""
        is_reordered = bool(self.part_of) or (split == TRAIN and not self.keeps_source_order)
        return Corpus.find(
            specs,
            self.reading,
            base,
            runtime,
            folder,
            split=split,
            columns=self.filters.columns,
            is_reordered=is_reordered,
            is_preview=is_preview,
        )


def _refuse_shared_files(texts: Mapping[str, Corpus]) -> None:
    owners: dict[tuple[str, object], str] = {}
    for split, text in texts.items() if len(texts) > 1 else ():
        for file in (file for source in text.sources for file in source.files):
            # Two addresses may differ only in their queries, which are no part of their names.
            key = file.blob.name, file.revision
            if (other := owners.setdefault(key, split)) != split:
                raise InputError(
                    f"{file.label} is in both the {other} and the {split} split; give each split "
                    "its own files, or keep it in both with --dedup none"
                )


def _tokenizer(stated: Table, folder: Path) -> TrainOptions | LoadOptions:
    if "tokenizer" in stated:
        for key in options.keys_of(TrainOptions):
            if key in stated and key not in options.keys_of(LoadOptions):
                raise InputError(f"`{key}` is for training, so it cannot go with `tokenizer`")
        return options.make(LoadOptions, stated)
    if "vocab_size" not in stated:
        raise InputError(
            "give --vocab-size to train a tokenizer, or --tokenizer to load one; in a recipe, "
            "`vocab_size` or `tokenizer`"
        )
    return options.make(TrainOptions, stated, folder=folder)


def make_corpora(
    tables: Mapping[str, Table], flags: Table, folder: Path
) -> dict[str, CorpusRecipe]:
    """`flags` apply to every corpus. Relative paths start at `folder`."""
    corpora: dict[str, CorpusRecipe] = {}
    mixes = {name: _mix(name, tables) for name, table in tables.items() if "mix" in table}
    for first, *later in _connected(mixes, tables):
        with naming(f"corpus {first}"):
            parts = (tables[part] for name in (first, *later) for part in mixes[name].mix)
            values = combined(_with_template_of(parts, tables[first]), flags)
            corpora[first] = replace(_mixture(values, folder), stages=(first, *later))
        for name in later:
            with naming(f"corpus {name}"):
                own = _later_mixture(tables[name], flags, first, tables[first])
                corpora[name] = replace(_mixture(own, folder), stages=(first, *later))
        for part in dict.fromkeys(part for name in (first, *later) for part in mixes[name].mix):
            part_of = tuple(name for name in (first, *later) if part in mixes[name].mix)
            with naming(f"corpus {part}"):
                corpora[part] = replace(
                    _part(tables[part], flags, (first, *later), values), part_of=part_of
                )
    for name, table in tables.items():
        with naming(f"corpus {name}"):
            if name not in corpora:
                _check_has_text(values := combined(table, flags))
                corpora[name] = CorpusRecipe.of(values, folder)
    return {name: corpora[name] for name in tables}


def _mix(name: str, tables: Mapping[str, Table]) -> Mix:
    with naming(f"corpus {name}"):
        mix = options.make(Mix, tables[name])
        for part in mix.mix:
            if part not in tables:
                raise InputError(f"`mix` names no corpus {part!r}; {nearest(part, tables)}")
            if "mix" in tables[part]:
                raise InputError(f"{part} is a mixture, and so cannot be a part; name its parts")
        seen, stage = [name], mix.after
        while stage is not None:
            if "mix" not in tables.get(stage, ()):
                mixtures = [other for other in tables if "mix" in tables[other] and other != name]
                raise InputError(f"`after` names no mixture {stage!r}; {nearest(stage, mixtures)}")
            if stage in seen:
                raise InputError(f"`after` goes round in a circle: {', '.join([*seen, stage])}")
            seen, stage = [*seen, stage], tables[stage].get("after")
        return mix


def _connected(mixes: Mapping[str, Mix], tables: Mapping[str, Table]) -> list[list[str]]:
    """Mixtures that share a part or follow one another. The one with the tokenizer comes first."""
    groups: list[set[str]] = []
    for name, mix in mixes.items():
        own = {name, *mix.mix, *filter(None, [mix.after])}
        groups = [*(g for g in groups if not g & own), own.union(*(g for g in groups if g & own))]

    def lacks_tokenizer(name: str) -> tuple[bool, bool]:
        table = tables[name]
        is_stated = "vocab_size" in table or table.get("tokenizer", name) not in mixes
        return not is_stated, "after" in table

    return [sorted((n for n in mixes if n in group), key=lacks_tokenizer) for group in groups]


def _with_template_of(parts: Iterable[Table], mixture: Table) -> Table:
    """A chat template belongs to the one tokenizer, but a part may be the table that names it."""
    named = {table["chat_template"] for table in (mixture, *parts) if "chat_template" in table}
    if len(named) > 1:
        raise InputError(
            "its parts share one tokenizer, so they cannot have several chat templates"
        )
    return {**mixture, "chat_template": named.pop()} if named else mixture


def _later_mixture(table: Table, flags: Table, first: str, first_table: Table) -> Table:
    """Its parts are encoded once, with the first mixture's tokenizer and ways of reading."""
    decided = OF_MIXTURE - {"shuffle"} | HANDED_DOWN
    for key in sorted(table.keys() & decided):
        if table[key] != first_table.get(key) and (key, table[key]) != ("tokenizer", first):
            raise InputError(
                f"it is built from the same encoded parts as {first}, so it cannot have another "
                f"`{key}`; set that in {first} alone, or give this mixture parts of its own"
            )
    own = {key: value for key, value in combined(table, flags).items() if key not in decided}
    return own | {"tokenizer": first}


def combined(first: Table, second: Table) -> dict[str, Any]:
    """The second table's values win, but lists of filters add up."""
    values = {**first, **second}
    for key in first.keys() & second.keys() & options.keys_of(Filters).keys():
        if isinstance(first[key], tuple):
            values[key] = tuple(dict.fromkeys(first[key] + second[key]))
    return values


def _check_has_text(values: Table) -> None:
    if misplaced := values.keys() & options.keys_of(Mix).keys():
        raise InputError(
            f"`{min(misplaced)}` goes with `mix`; for less of one corpus, give `sample`"
        )
    if not values.get("train"):
        raise InputError("`train` names no source")


def _mixture(values: Table, folder: Path) -> CorpusRecipe:
    if own := values.keys() & options.keys_of(Splits).keys() - OF_MIXTURE - HANDED_DOWN:
        raise InputError(f"a mixture's text is that of its parts; move `{min(own)}` to one of them")
    return CorpusRecipe.of({"shuffle": 0, **values}, folder)


def _part(table: Table, flags: Table, stages: Sequence[str], mixture: Table) -> CorpusRecipe:
    name = stages[0]
    own = table.keys() & OF_MIXTURE - ({"tokenizer"} if table.get("tokenizer") in stages else set())
    if own := own - {"chat_template"}:
        raise InputError(f"`{min(own)}` belongs with {name}, the mixture that this is a part of")
    values = combined(table, {key: flags[key] for key in flags.keys() - OF_MIXTURE})
    _check_has_text(values)
    handed = {key: mixture[key] for key in mixture.keys() & HANDED_DOWN}
    if "valid" in values or "valid" in values.get("splits", ()):
        handed.pop("holdout", None)
    part = CorpusRecipe.of(combined(handed, values) | {"tokenizer": name}, Path())
    return replace(part, keeps_source_order="tokenizer" in table)
