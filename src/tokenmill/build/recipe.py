"""Recipes: what to build. A TOML file, flags and keywords all parse into the same groups."""

import glob
import math
import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import Field, dataclass, field, is_dataclass, replace
from pathlib import Path, PurePath
from typing import Any, Self

from tokenmill import limits, options
from tokenmill.corpus.filters import Filters
from tokenmill.corpus.splits import Splits
from tokenmill.dataset import manifest
from tokenmill.dataset.manifest import About, Credit, Expected
from tokenmill.errors import InputError, naming, nearest
from tokenmill.options import group, option
from tokenmill.runtime import files
from tokenmill.sources.source import HUB_PREFIX, Reading
from tokenmill.tokenized.exports import Output
from tokenmill.tokenizer.loading import Loading
from tokenmill.training.settings import Training

PATH = "build/recipe.toml"
HEADER = "# The recipe of this dataset, as tokenmill built it.\n"
BUNDLED = Path(__file__).with_name("recipes")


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
ABOUT_KEYS = options.keys_of(About)
_TABLE_KEYS = options.keys_of(Mix) | CORPUS_KEYS
_PATH_METAVARS = ("SRC", "TOK")
# Of a mixture's keys, those that it decides for its parts, and those that it hands down to them.
_OF_MIXTURE = {*options.keys_of(Training, Loading, Order), "tokenizer_train"}
_HANDED_DOWN = {*options.keys_of(Reading, Filters), "holdout"}


@dataclass(frozen=True)
class CorpusRecipe:
    """One `[corpus.NAME]` table."""

    splits: Splits
    tokenizer: Training | Loading  # loading another corpus's name shares that corpus's tokenizer
    reading: Reading
    filters: Filters
    order: Order
    output: Output
    credit: Credit
    checks: Checks
    stated: Mapping[str, Any] = field(compare=False)  # the keys that were given, tidied

    @classmethod
    def of(
        cls, stated: Mapping[str, Any], implied: Mapping[str, Any], folder: Path, **more: Any
    ) -> Self:
        values = {**stated, **implied}
        return cls(
            options.make(Splits, values),
            _tokenizer(values, folder),
            options.make(Reading, values),
            options.make(Filters, values),
            options.make(Order, values),
            options.make(Output, values),
            options.make(Credit, values),
            options.make(Checks, values),
            stated,
            **more,
        )


@dataclass(frozen=True)
class MixtureRecipe(CorpusRecipe):
    """A table with `mix`, whose text is that of other corpora."""

    mix: Mix


@dataclass(frozen=True)
class PartRecipe(CorpusRecipe):
    """A table that a mixture names."""

    mixture: str

    @property
    def keeps_training_array(self) -> bool:
        return "tokenizer" in self.stated


def _tokenizer(stated: Mapping[str, Any], folder: Path) -> Training | Loading:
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


@dataclass(frozen=True)
class Recipe:
    about: About
    corpora: dict[str, CorpusRecipe]
    base: Path  # where relative paths start
    notices: Sequence[str] = ()

    def tokenizer_owner(self, name: str) -> str:
        """The corpus whose tokenizer this one uses: itself, unless it names another."""
        return self.shared_from(self.group_of(name)[0]) or self.group_of(name)[0]

    def shared_from(self, name: str) -> str | None:
        wanted = self.corpora[name].tokenizer
        if isinstance(wanted, Loading) and wanted.tokenizer in self.corpora:
            return wanted.tokenizer
        return None

    def group_of(self, name: str) -> list[str]:
        """The corpora that are built together with one: a mixture and its parts, or it alone."""
        corpus = self.corpora[name]
        if isinstance(corpus, PartRecipe):
            return self.group_of(corpus.mixture)
        return [name, *(corpus.mix.mix if isinstance(corpus, MixtureRecipe) else ())]

    def to_bytes(self) -> bytes:
        """As a dataset stores it: no path shows the builder's folders."""
        import tomli_w

        tables = {
            name: _stored(corpus.stated, _TABLE_KEYS) for name, corpus in self.corpora.items()
        }
        table = _stored(vars(self.about), ABOUT_KEYS) | {"corpus": tables}
        try:
            return (HEADER + tomli_w.dumps(table)).encode()
        except UnicodeEncodeError as error:
            line = error.object[: error.end].rpartition("\n")[2].strip()
            raise InputError(f"{line!r} is not valid Unicode, so no recipe can hold it") from None


def stored_options(values: Mapping[str, Any]) -> dict[str, Any]:
    """Options as a dataset may show them."""
    return _stored(values, CORPUS_KEYS)


def _stored(values: Mapping[str, Any], keys: Mapping[str, Field[Any]]) -> dict[str, Any]:
    table = {}
    for name, value in values.items():
        if is_dataclass(value):
            value = options.off_default(value)
        elif name == "splits" or keys[name].metadata["metavar"] in _PATH_METAVARS:
            value = _each_without_folders(value)
        value = list(value) if isinstance(value, tuple) else value
        # An empty value is a choice only where the default is None, as with special tokens.
        if value not in ("", (), [], {}) or keys[name].default is None:
            table[name] = value
    return table


def _each_without_folders(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _each_without_folders(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_each_without_folders, value))
    return without_folders(os.fspath(value)) if isinstance(value, str | os.PathLike) else value


def without_folders(spec: str) -> str:
    path = PurePath(spec)
    if spec.startswith(HUB_PREFIX) or not (
        path.is_absolute() or ".." in path.parts or spec.startswith("~")
    ):
        return spec
    parts = PurePath(os.path.abspath(path)).parts
    first_pattern = next((i for i, part in enumerate(parts) if glob.has_magic(part)), len(parts))
    return "/".join(parts[max(first_pattern - 1, 1) :])


def choose_recipe(named: Sequence[str], name: str | None, flags: Mapping[str, Any]) -> Recipe:
    """`named` is a recipe, whose keys the flags override, or the training sources of one corpus."""
    given = options.tidy(flags, ABOUT_KEYS | CORPUS_KEYS)
    if len(named) == 1 and _is_recipe(named[0], given):
        if name is not None or given.keys() & {"train", "valid", "test", "tokenizer"}:
            raise InputError(
                "a recipe names its own corpora; drop it, or drop --train, --valid, --test, --name "
                "and --tokenizer"
            )
        return read_recipe(named[0], given)
    if named and "train" in given:
        raise InputError(f"{named[0]} is no recipe; as a source, put it with the others of --train")
    if not (train := given.get("train", named)):
        raise InputError("give a recipe (try `demo`), or text files with --vocab-size")
    name = name_after(train[0]) if name is None else name
    return _from_table({"corpus": {name: {}}}, given | {"train": train}, Path())


def name_after(source: str) -> str:
    """`data/My notes.txt.gz` gives `My-notes`."""
    return re.sub(r"\W+", "-", Path(source).name.partition(".")[0]).strip("-")[:100] or "corpus"


def _is_recipe(name: str, flags: Mapping[str, Any]) -> bool:
    path = Path(name)
    if path.suffix.lower() == ".toml" or (name.lower() in _bundled() and not path.is_file()):
        return True
    if not path.exists():  # a Hub address or a glob; but a source would need one of these flags
        return "vocab_size" not in flags and "tokenizer" not in flags
    with suppress(InputError):
        return any(key.lower() == "corpus" for key in _read_table(path))
    return False


def _bundled() -> dict[str, Path]:
    return {path.stem: path for path in sorted(BUNDLED.glob("*.toml"))}


def _read_table(path: Path) -> dict[str, Any]:
    table: dict[str, Any] = files.read_tree(path, limits.RECIPE_BYTES, tomllib.loads)
    return table


def read_recipe(name: str, flags: Mapping[str, Any]) -> Recipe:
    """A TOML file or a bundled recipe. `flags` override its keys, in every corpus."""
    path = Path(name) if Path(name).is_file() else _bundled().get(name.lower())
    if path is None:
        raise InputError(
            f"{name}: no such recipe file; the bundled recipes are {', '.join(_bundled())}"
        )
    table = _read_table(path)
    with naming(name):
        return _from_table(table, flags, path.parent)


def _from_table(table: Mapping[str, Any], flags: Mapping[str, Any], base: Path) -> Recipe:
    top = {key: value for key, value in table.items() if key.lower() != "corpus"}
    for key in top:
        if options.key_name(key) in CORPUS_KEYS.keys() - ABOUT_KEYS.keys():
            raise InputError(f"the key {key!r} is unknown here; put it under [corpus.NAME]")
    about_flags = {key: value for key, value in flags.items() if key in ABOUT_KEYS}
    about = About(**options.tidy(top, ABOUT_KEYS) | options.tidy(about_flags, ABOUT_KEYS))

    found = [value for key, value in table.items() if key not in top]
    if len(found) > 1:
        raise InputError("the key 'corpus' is given twice")
    if not found or not isinstance(tables := found[0], dict) or not tables:
        raise InputError(
            "there is no corpus; add a table such as [corpus.stories] with `train` and `vocab_size`"
        )
    if len({name.casefold() for name in tables}) < len(tables):
        raise InputError(
            "two corpus names differ only in letter case, so their files would collide"
        )
    corpus_flags = {key: value for key, value in flags.items() if key not in ABOUT_KEYS}
    overrides = options.tidy(corpus_flags, CORPUS_KEYS)
    stated = {name: _stated(name, table) for name, table in tables.items()}
    notices = []
    for name, values in stated.items():
        if "expect" in values and overrides.get("limit", values.get("limit")) != values.get(
            "limit"
        ):
            del values["expect"]
            notices.append(f"{name}: the recipe's expected values do not apply under --limit")
    recipe = Recipe(
        replace(about, license=about.license.lower()),  # as the Hub's ids are
        _corpora(stated, overrides, base),
        base,
        notices,
    )
    _check_sharing(recipe, overrides)
    _check_file_names(recipe)
    recipe.to_bytes()  # fails now, and not at the end of the build
    return recipe


def _check_sharing(recipe: Recipe, overrides: Mapping[str, Any]) -> None:
    for name, corpus in recipe.corpora.items():
        if (owner := recipe.shared_from(name)) is None:
            continue
        if isinstance(corpus, PartRecipe):
            continue
        if recipe.shared_from(owner):
            raise InputError(
                f"corpus {name}: {owner} has no tokenizer of its own to share; for a folder, "
                f"write ./{owner}"
            )
        of_tokenizer = options.keys_of(Loading).keys() - overrides.keys() - {"tokenizer"} | {
            "tokenizer_train"
        }
        if unused := of_tokenizer & corpus.stated.keys():
            raise InputError(
                f"corpus {name}: `{min(unused)}` belongs with {owner}, whose tokenizer it shares"
            )


def _check_file_names(recipe: Recipe) -> None:
    owners: dict[str, str] = {}
    for name in recipe.corpora:
        members = recipe.group_of(name) if recipe.group_of(name)[0] == name else [name]
        for split in {split for member in members for split in recipe.corpora[member].splits.names}:
            if (other := owners.setdefault(f"{name}_{split}".casefold(), name)) != name:
                raise InputError(
                    f"the corpora {other} and {name} would both write {name}_{split}_ids.npy; "
                    "rename one, or one of their splits"
                )


def _stated(name: str, table: object) -> dict[str, Any]:
    if not manifest.NAME.fullmatch(name) or ".." in name or name.endswith("."):
        raise InputError(
            f"the corpus name {name!r} is not a plain file name; use up to 100 letters, digits, - "
            "and _"
        )
    if not isinstance(table, dict):
        raise InputError(
            f"`corpus.{name}` is not a table; keys go under a heading such as [corpus.stories]"
        )
    with naming(f"corpus {name}"):
        return options.tidy(table, _TABLE_KEYS)


def _corpora(
    tables: Mapping[str, dict[str, Any]], overrides: Mapping[str, Any], folder: Path
) -> dict[str, CorpusRecipe]:
    corpora: dict[str, CorpusRecipe] = {}
    for name, table in tables.items():
        if "mix" in table:
            with naming(f"corpus {name}"):
                corpora[name] = mixture = _mixture(_overridden(table, overrides), folder)
                for part in mixture.mix.mix:
                    if part not in tables:
                        raise InputError(f"`mix` names no corpus {part!r}; {nearest(part, tables)}")
                    if part in corpora or "mix" in tables[part]:
                        raise InputError(
                            f"{part} is a mixture, or a part of another; give it a table of its own"
                        )
            for part in mixture.mix.mix:
                with naming(f"corpus {part}"):
                    corpora[part] = _part(tables[part], overrides, name, mixture)
    for name, table in tables.items():
        with naming(f"corpus {name}"):
            if name not in corpora:
                _check_has_text(values := _overridden(table, overrides))
                corpora[name] = CorpusRecipe.of(values, {}, folder)
    return {name: corpora[name] for name in tables}


def _overridden(table: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    values = {**table, **overrides}
    return {key: values[key] for key in _TABLE_KEYS if key in values}


def _check_has_text(values: Mapping[str, Any]) -> None:
    if "tokens" in values:
        raise InputError("`tokens` goes with `mix`; to take less of one corpus, give `limit`")
    if not values.get("train"):
        raise InputError("`train` names no source")


def _mixture(values: Mapping[str, Any], folder: Path) -> MixtureRecipe:
    if own := values.keys() & options.keys_of(Splits).keys() - _OF_MIXTURE - _HANDED_DOWN:
        raise InputError(f"a mixture's text is that of its parts; move `{min(own)}` to one of them")
    implied = {"shuffle": values.get("shuffle", 0)}
    return MixtureRecipe.of(values, implied, folder, mix=options.make(Mix, values))


def _part(
    table: Mapping[str, Any], overrides: Mapping[str, Any], name: str, mixture: MixtureRecipe
) -> PartRecipe:
    own = table.keys() & _OF_MIXTURE - ({"tokenizer"} if table.get("tokenizer") == name else set())
    if own:
        raise InputError(f"`{min(own)}` belongs with {name}, the mixture that this is a part of")
    values = _overridden(table, {k: v for k, v in overrides.items() if k not in _OF_MIXTURE})
    _check_has_text(values)
    implied: dict[str, Any] = {"tokenizer": name}
    for key in _HANDED_DOWN & mixture.stated.keys() - ({"holdout"} if "valid" in values else set()):
        handed = mixture.stated[key]
        if isinstance(handed, tuple):  # filters add up
            implied[key] = tuple(dict.fromkeys(handed + values.get(key, ())))
        elif key not in values:
            implied[key] = handed
    return PartRecipe.of(values, implied, Path(), mixture=name)
