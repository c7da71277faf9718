"""Recipes: what to build. A TOML file, flags and keywords all parse into the same groups."""

import glob
import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import Field, dataclass, field, is_dataclass, replace
from pathlib import Path, PurePath
from typing import Any

from tokenmill import limits, manifest, options
from tokenmill.errors import InputError, naming
from tokenmill.manifest import About, Credit, Expected
from tokenmill.options import group, option
from tokenmill.runtime import files
from tokenmill.selection.splits import Splits
from tokenmill.text.source import HUB_PREFIX, Reading
from tokenmill.tokenized.formats import Output
from tokenmill.tokenizer.loading import Loading
from tokenmill.tokenizer.training.settings import Training

PATH = "build/recipe.toml"
HEADER = "# The recipe of this dataset, as tokenmill built it.\n"
BUNDLED = Path(__file__).with_name("recipes")


@group("known answers")
class Checks:
    expect: Expected = option(default=Expected())


CORPUS_GROUPS = (Splits, Training, Loading, Reading, Output, Credit, Checks)
CORPUS_KEYS = options.keys_of(*CORPUS_GROUPS)
ABOUT_KEYS = options.keys_of(About)
_PATH_METAVARS = ("SRC", "TOK")


@dataclass(frozen=True)
class CorpusRecipe:
    """One `[corpus.NAME]` table."""

    splits: Splits
    tokenizer: Training | Loading  # loading another corpus's name shares that corpus's tokenizer
    reading: Reading
    output: Output
    credit: Credit
    checks: Checks
    stated: Mapping[str, Any] = field(compare=False)  # the keys that were given, tidied

    @classmethod
    def of(cls, stated: Mapping[str, Any]) -> "CorpusRecipe":
        splits = options.make(Splits, stated)
        if not splits.train:
            raise InputError("`train` names no source")
        return cls(
            splits,
            _tokenizer(stated),
            options.make(Reading, stated),
            options.make(Output, stated),
            options.make(Credit, stated),
            options.make(Checks, stated),
            stated,
        )


def _tokenizer(stated: Mapping[str, Any]) -> Training | Loading:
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
    return options.make(Training, stated)


@dataclass(frozen=True)
class Recipe:
    about: About
    corpora: dict[str, CorpusRecipe]
    base: Path  # where relative paths start

    def tokenizer_owner(self, name: str) -> str:
        """The corpus whose tokenizer this one uses: itself, unless it names another."""
        return self.shared_from(name) or name

    def shared_from(self, name: str) -> str | None:
        wanted = self.corpora[name].tokenizer
        if isinstance(wanted, Loading) and wanted.tokenizer in self.corpora:
            return wanted.tokenizer
        return None

    def to_bytes(self) -> bytes:
        """As a dataset stores it: no path shows the builder's folders."""
        import tomli_w

        tables = {
            name: _stored(corpus.stated, CORPUS_KEYS) for name, corpus in self.corpora.items()
        }
        table = _stored(vars(self.about), ABOUT_KEYS) | {"corpus": tables}
        try:
            return (HEADER + tomli_w.dumps(table)).encode()
        except UnicodeEncodeError as error:
            line = error.object[: error.end].rpartition("\n")[2].strip()
            raise InputError(f"{line!r} is not valid Unicode, so no recipe can hold it") from None


def _stored(values: Mapping[str, Any], keys: Mapping[str, Field[Any]]) -> dict[str, Any]:
    table = {}
    for name, value in values.items():
        if is_dataclass(value):
            value = options.off_default(value)
        elif keys[name].metadata["metavar"] in _PATH_METAVARS:
            is_one = isinstance(value, str)
            value = without_folders(value) if is_one else list(map(without_folders, value))
        # An empty value is a choice only where the default is None, as with special tokens.
        if value not in ("", (), [], {}) or keys[name].default is None:
            table[name] = value
    return table


def without_folders(spec: str) -> str:
    path = PurePath(spec)
    if spec.startswith(HUB_PREFIX) or not (
        path.is_absolute() or ".." in path.parts or spec.startswith("~")
    ):
        return spec
    parts = PurePath(os.path.abspath(path)).parts
    first_pattern = next((i for i, part in enumerate(parts) if glob.has_magic(part)), len(parts))
    return "/".join(parts[max(first_pattern - 1, 1) :])


def choose_recipe(recipe: str | None, name: str | None, flags: Mapping[str, Any]) -> Recipe:
    """A recipe with the flags that override it or, without one, the one corpus of the flags."""
    given = options.tidy(flags, ABOUT_KEYS | CORPUS_KEYS)
    if recipe is not None:
        if name is not None or given.keys() & {"train", "valid", "tokenizer"}:
            raise InputError(
                "a recipe names its own corpora; drop it, or drop --train, --valid, --name and "
                "--tokenizer"
            )
        return read_recipe(recipe, given)
    if not given.get("train"):
        raise InputError("give a recipe (try `demo`), or --train with --vocab-size")
    if name is None:
        stem = Path(given["train"][0]).name.partition(".")[0]
        name = re.sub(r"\W+", "-", stem).strip("-")[:100] or "corpus"
    return _from_table({"corpus": {name: {}}}, given, Path())


def read_recipe(name: str, flags: Mapping[str, Any]) -> Recipe:
    """A TOML file or a bundled recipe. `flags` override its keys, in every corpus."""
    path, bundled = Path(name), {path.stem: path for path in sorted(BUNDLED.glob("*.toml"))}
    if not path.is_file():
        if name.lower() not in bundled:
            raise InputError(
                f"{name}: no such recipe file; the bundled recipes are {', '.join(bundled)}"
            )
        path = bundled[name.lower()]
    table = files.read_tree(path, limits.RECIPE_BYTES, tomllib.loads)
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
    recipe = Recipe(
        replace(about, license=about.license.lower()),  # as the Hub's ids are
        {name: _corpus(name, corpus, overrides) for name, corpus in tables.items()},
        base,
    )
    _check_sharing(recipe, overrides)
    recipe.to_bytes()  # fails now, and not at the end of the build
    return recipe


def _check_sharing(recipe: Recipe, overrides: Mapping[str, Any]) -> None:
    for name, corpus in recipe.corpora.items():
        if (owner := recipe.shared_from(name)) is None:
            continue
        if recipe.shared_from(owner):
            raise InputError(
                f"corpus {name}: {owner} has no tokenizer of its own to share; for a folder, "
                f"write ./{owner}"
            )
        of_tokenizer = options.keys_of(Loading).keys() - overrides.keys() - {"tokenizer"}
        if unused := of_tokenizer & corpus.stated.keys():
            raise InputError(
                f"corpus {name}: `{min(unused)}` belongs with {owner}, whose tokenizer it shares"
            )


def _corpus(name: str, table: object, overrides: Mapping[str, Any]) -> CorpusRecipe:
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
        values = options.tidy(table, CORPUS_KEYS) | dict(overrides)
        return CorpusRecipe.of({key: values[key] for key in CORPUS_KEYS if key in values})
