"""The tables of a recipe, one for each corpus, and what a mixture decides for its parts."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tokenmill import options
from tokenmill.corpus.corpus import Corpus
from tokenmill.corpus.filters import Filters
from tokenmill.corpus.splits import TRAIN, Splits
from tokenmill.dataset.manifest import Credit, Expected
from tokenmill.errors import InputError, naming, nearest
from tokenmill.options import group, option
from tokenmill.runtime.resources import Runtime
from tokenmill.sources.source import Reading
from tokenmill.tokenized.exports import Output
from tokenmill.tokenizer.loading import Loading
from tokenmill.tokenizer.model import Model
from tokenmill.training.settings import Training

Table = Mapping[str, Any]  # the keys that were given, tidied


@group("known answers")
class Checks:
    expect: Expected = option(default=Expected())


@group("output")
class Order:
    shuffle: int | None = option(
        default=None,
        help="write the training documents in the order that this seed gives",
        metavar="SEED",
        example=3,
    )


@group("mixture")
class Mix:
    mix: dict[str, float] = option()  # each part's weight, by corpus
    tokens: int | None = option(default=None, is_count=True)

    def __post_init__(self) -> None:
        if not self.mix:
            raise InputError("`mix` names no corpus; write mix = { web = 0.7, code = 0.3 }")
        for name, weight in self.mix.items():
            if type(weight) not in (int, float) or not 0 < weight < math.inf:
                raise InputError(f"in `mix`, {name} takes a positive number, not {weight!r}")


CORPUS_GROUPS = (Splits, Training, Loading, Reading, Filters, Order, Output, Credit, Checks)
CORPUS_KEYS = options.keys_of(*CORPUS_GROUPS)
TABLE_KEYS = options.keys_of(Mix) | CORPUS_KEYS
# Of a mixture's keys, those that it decides for its parts, and those that it hands down to them.
OF_MIXTURE = {*options.keys_of(Training, Loading, Order), "tokenizer_train"}
HANDED_DOWN = {*options.keys_of(Reading, Filters), "holdout"}


@dataclass(frozen=True)
class CorpusRecipe:
    """One `[corpus.NAME]` table."""

    splits: Splits
    tokenizer: Training | Loading  # Loading another corpus's name shares that corpus's tokenizer.
    reading: Reading
    filters: Filters
    order: Order
    output: Output
    credit: Credit
    checks: Checks
    mix: Mix | None = field(compare=False)  # A mixture's text is that of other corpora.
    part_of: tuple[str, ...] = field(compare=False)  # the mixtures that name this corpus
    keeps_source_order: bool = field(compare=False)  # whether it has an unshuffled training array

    @classmethod
    def of(cls, values: Table, folder: Path) -> "CorpusRecipe":
        return cls(
            options.make(Splits, values),
            _tokenizer(values, folder),
            options.make(Reading, values),
            options.make(Filters, values),
            options.make(Order, values),
            options.make(Output, values),
            options.make(Credit, values),
            options.make(Checks, values),
            mix=options.make(Mix, values) if "mix" in values else None,
            part_of=(),
            keeps_source_order="shuffle" not in values,
        )

    def find(
        self, split: str, specs: Sequence[str], base: Model, folder: Path, runtime: Runtime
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
        )


def _tokenizer(stated: Table, folder: Path) -> Training | Loading:
    if "tokenizer" in stated:
        for key in options.keys_of(Training):
            if key in stated and key not in options.keys_of(Loading):
                raise InputError(f"`{key}` is for training, so it cannot go with `tokenizer`")
        return options.make(Loading, stated)
    if "vocab_size" not in stated:
        raise InputError(
            "give --vocab-size to train a tokenizer, or --tokenizer to load one; in a recipe, "
            "`vocab_size` or `tokenizer`"
        )
    return options.make(Training, stated, folder=folder)


def make_corpora(
    tables: Mapping[str, Table], flags: Table, folder: Path
) -> dict[str, CorpusRecipe]:
    """`flags` apply to every corpus. Relative paths start at `folder`."""
    corpora: dict[str, CorpusRecipe] = {}
    for name, table in tables.items():
        if "mix" in table:
            with naming(f"corpus {name}"):
                values = combined(table, flags)
                corpora[name] = _mixture(values, folder)
                for part in table["mix"]:
                    if part not in tables:
                        raise InputError(f"`mix` names no corpus {part!r}; {nearest(part, tables)}")
                    if part in corpora or "mix" in tables[part]:
                        raise InputError(
                            f"{part} is a mixture, or a part of another; give it a table of its own"
                        )
            for part in table["mix"]:
                with naming(f"corpus {part}"):
                    corpora[part] = _part(tables[part], flags, name, values)
    for name, table in tables.items():
        with naming(f"corpus {name}"):
            if name not in corpora:
                _check_has_text(values := combined(table, flags))
                corpora[name] = CorpusRecipe.of(values, folder)
    return {name: corpora[name] for name in tables}


def combined(first: Table, second: Table) -> dict[str, Any]:
    """The second table's values win, but lists of filters add up."""
    values = {**first, **second}
    for key in first.keys() & second.keys() & options.keys_of(Filters).keys():
        if isinstance(first[key], tuple):
            values[key] = tuple(dict.fromkeys(first[key] + second[key]))
    return values


def _check_has_text(values: Table) -> None:
    if "tokens" in values:
        raise InputError("`tokens` goes with `mix`; to take less of one corpus, give `limit`")
    if not values.get("train"):
        raise InputError("`train` names no source")


def _mixture(values: Table, folder: Path) -> CorpusRecipe:
    if own := values.keys() & options.keys_of(Splits).keys() - OF_MIXTURE - HANDED_DOWN:
        raise InputError(f"a mixture's text is that of its parts; move `{min(own)}` to one of them")
    return CorpusRecipe.of({"shuffle": 0, **values}, folder)


def _part(table: Table, flags: Table, name: str, mixture: Table) -> CorpusRecipe:
    own = table.keys() & OF_MIXTURE - ({"tokenizer"} if table.get("tokenizer") == name else set())
    if own:
        raise InputError(f"`{min(own)}` belongs with {name}, the mixture that this is a part of")
    values = combined(table, {key: flags[key] for key in flags.keys() - OF_MIXTURE})
    _check_has_text(values)
    handed = {key: mixture[key] for key in mixture.keys() & HANDED_DOWN}
    if "valid" in values or "valid" in values.get("splits", ()):
        handed.pop("holdout", None)
    part = CorpusRecipe.of(combined(handed, values) | {"tokenizer": name}, Path())
    return replace(part, part_of=(name,), keeps_source_order="tokenizer" in table)
