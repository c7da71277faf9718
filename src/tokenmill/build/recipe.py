"""Recipes: what to build, from a TOML file or from flags."""

import glob
import os
import tomllib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path, PurePath
from typing import Any, TypeVar

import msgspec
import tomli_w

from tokenmill import files, limits, manifest
from tokenmill.errors import InputError, nearest
from tokenmill.manifest import About, Credit, Expected
from tokenmill.text.holdout import DEFAULT_FRACTION
from tokenmill.text.source import Reading
from tokenmill.text.sources import HUB_PREFIX
from tokenmill.tokenized.formats import FORMATS
from tokenmill.tokenizer import loading
from tokenmill.tokenizer.model import END_OF_TEXT, Model
from tokenmill.tokenizer.rules import Training, choose_split, given_split
from tokenmill.units import parse_size

T = TypeVar("T")

PATH = "build/recipe.toml"
HEADER = "# The recipe of this dataset, as tokenmill built it.\n"
BUNDLED = Path(__file__).with_name("recipes")

TRAINING_KEYS = ("like", "min_frequency", "max_token_length", "min_word_count", "train_sample")
_LISTS = ("train", "valid", "special_token", "format", "language", "references")
_SIZES = ("limit", "shard_tokens")
_CHOICES = ("like", "split", "errors", "newlines", "spelling", "format")
_PLURALS = {"special_tokens": "special_token", "formats": "format"}


@dataclass(frozen=True)
class CorpusRecipe:
    """One `[corpus.NAME]` table. Its keys are the flags of the same names."""

    train: list[str]
    valid: list[str] = field(default_factory=list)
    holdout: float | None = None
    vocab_size: int | None = None
    tokenizer: str | None = None  # instead of training: a location, or another corpus's name
    spelling: str | None = None
    special_token: list[str] | None = None
    split: str | None = None
    split_pattern: str | None = None
    like: str | None = None
    min_frequency: int | None = None
    max_token_length: int | None = None
    min_word_count: int | None = None
    train_sample: float | None = None
    column: str | None = None
    encoding: str | None = None
    errors: str | None = None
    newlines: str | None = None
    limit: int | None = None
    format: list[str] = field(default_factory=list)
    shard_tokens: int | None = None
    description: str = ""
    url: str = ""
    license: str = ""
    expect: Expected = field(default_factory=Expected)

    def given(self, *keys: str) -> dict[str, Any]:
        return {key: value for key in keys if (value := getattr(self, key)) is not None}

    @property
    def reading_options(self) -> dict[str, Any]:
        options = self.given(*(option.name for option in fields(Reading)))
        return {key: value for key, value in options.items() if value != getattr(Reading, key)}

    @property
    def reading(self) -> Reading:
        return Reading(**self.reading_options)

    @property
    def training(self) -> Training:
        specials = [END_OF_TEXT] if self.special_token is None else self.special_token
        split = choose_split(self.like or "cs336", self.split, self.split_pattern)
        return Training(self.vocab_size or 0, tuple(specials), split, **self.given(*TRAINING_KEYS))

    def load_tokenizer(self, base: Path) -> Model:
        location = self.tokenizer or ""
        nearby = base / os.path.expanduser(location)
        return loading.load(
            nearby if nearby.exists() else location,
            special_tokens=self.special_token,
            split=given_split(self.split, self.split_pattern),
            spelling=self.spelling,
        )

    @property
    def holdout_fraction(self) -> float:
        return 0 if self.valid else DEFAULT_FRACTION if self.holdout is None else self.holdout

    @property
    def exports(self) -> list[str]:
        return [name for name in dict.fromkeys(self.format) if name != "npy"]

    @property
    def credit(self) -> Credit:
        return Credit(self.description, self.url, self.license)

    def check(self) -> None:
        if not self.train:
            raise InputError("`train` names no source")
        if self.valid and self.holdout is not None:
            raise InputError("give `valid` or `holdout`, not both")
        if not 0 <= self.holdout_fraction < 1:
            raise InputError(f"--holdout must be at least 0 and below 1, not {self.holdout}")
        for name in self.format:
            if name not in FORMATS:
                raise InputError(f"no array format is named {name!r}; {nearest(name, FORMATS)}")
        _ = self.reading, given_split(self.split, self.split_pattern)
        if self.tokenizer is not None:
            if unused := self.given("vocab_size", *TRAINING_KEYS):
                raise InputError(
                    f"`{next(iter(unused))}` is for training, so it cannot go with `tokenizer`"
                )
        elif self.vocab_size is None:
            raise InputError(
                "give `vocab_size` (--vocab-size) to train a tokenizer, or `tokenizer` to bring one"
            )
        else:
            _ = self.training


@dataclass(frozen=True)
class Recipe:
    about: About
    corpora: dict[str, CorpusRecipe]
    base: Path  # where relative paths start

    def tokenizer_owner(self, name: str) -> str:
        """The corpus whose tokenizer this one uses: itself, unless it names another."""
        wanted = self.corpora[name].tokenizer
        return wanted if wanted in self.corpora else name

    def to_bytes(self) -> bytes:
        """As a dataset stores it: no path shows the builder's folders."""
        tables = {}
        for name, corpus in self.corpora.items():
            public = replace(
                corpus,
                train=list(map(without_folders, corpus.train)),
                valid=list(map(without_folders, corpus.valid)),
                tokenizer=corpus.tokenizer and without_folders(corpus.tokenizer),
            )
            tables[name] = _stated(asdict(public))
        return (HEADER + tomli_w.dumps(_stated(asdict(self.about)) | {"corpus": tables})).encode()


def _stated(table: dict[str, Any]) -> dict[str, Any]:
    table = {
        key: _stated(value) if isinstance(value, dict) else value for key, value in table.items()
    }
    # An empty list of special tokens is a choice; any other empty value is the default.
    return {
        key: value
        for key, value in table.items()
        if value not in (None, "", [], {}) or (key, value) == ("special_token", [])
    }


def without_folders(spec: str) -> str:
    path = PurePath(spec)
    if spec.startswith(HUB_PREFIX) or not (
        path.is_absolute() or ".." in path.parts or spec.startswith("~")
    ):
        return spec
    parts = PurePath(os.path.abspath(path)).parts
    first_pattern = next((i for i, part in enumerate(parts) if glob.has_magic(part)), len(parts))
    return "/".join(parts[max(first_pattern - 1, 1) :])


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
    try:
        return from_table(table, flags, path.parent)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def from_table(table: Mapping[str, Any], flags: Mapping[str, Any], base: Path) -> Recipe:
    about_keys = [key.name for key in fields(About)]
    top = _tidy(table, [*about_keys, "corpus"])
    corpora = top.pop("corpus", None)
    if not corpora or not isinstance(corpora, dict):
        raise InputError(
            "there is no corpus; add a table such as [corpus.stories] with `train` and `vocab_size`"
        )
    about_flags = {key: value for key, value in flags.items() if key in about_keys}
    corpus_flags = {key: value for key, value in flags.items() if key not in about_keys}
    about = _convert(top | _tidy(about_flags, about_keys), About)
    about = replace(about, license=about.license.lower())  # as the Hub's ids are
    recipe = Recipe(
        about, {name: _corpus(name, corpus, corpus_flags) for name, corpus in corpora.items()}, base
    )

    if len({name.casefold() for name in corpora}) < len(corpora):
        raise InputError(
            "two corpus names differ only in letter case, so their files would collide"
        )
    for name, corpus in recipe.corpora.items():
        if (owner := corpus.tokenizer) in recipe.corpora:
            if recipe.corpora[owner].tokenizer in recipe.corpora:
                raise InputError(
                    f"corpus {name}: {owner} has no tokenizer of its own to share; for a folder, "
                    f"write ./{owner}"
                )
            if (
                unused := corpus.given("special_token", "split", "split_pattern", "spelling").keys()
                - flags.keys()
            ):
                raise InputError(
                    f"corpus {name}: `{min(unused)}` belongs with {owner}, whose tokenizer it "
                    "shares"
                )
    return recipe


def _corpus(name: str, table: object, flags: Mapping[str, Any]) -> CorpusRecipe:
    if not manifest.NAME.fullmatch(name) or ".." in name or name.endswith("."):
        raise InputError(
            f"the corpus name {name!r} is not a plain file name; use up to 100 letters, digits, - "
            "and _"
        )
    if not isinstance(table, dict):
        raise InputError(
            f"`corpus.{name}` is not a table; keys go under a heading such as [corpus.stories]"
        )
    try:
        keys = [key.name for key in fields(CorpusRecipe)]
        values = _tidy(table, keys) | _tidy(flags, keys)
        if isinstance(expect := values.get("expect"), dict):
            values["expect"] = _tidy(expect, [key.name for key in fields(Expected)])
        corpus = _convert(values, CorpusRecipe)
        corpus.check()
    except InputError as error:
        raise InputError(f"corpus {name}: {error}") from None
    return corpus


def _tidy(table: Mapping[str, Any], known: list[str]) -> dict[str, Any]:
    """Takes keys and values as people type them: `Vocab-Size`, `"2GB"`, one source for a list."""
    tidy = {}
    for typed, value in table.items():
        key = typed.lower().replace("-", "_")
        key = _PLURALS.get(key, key)
        if key not in known:
            is_misplaced = "corpus" in known and key in CorpusRecipe.__dataclass_fields__
            advice = "put it under [corpus.NAME]" if is_misplaced else nearest(key, known)
            raise InputError(f"the key {typed!r} is unknown here; {advice}")
        if key in tidy:
            raise InputError(f"the key {key!r} is given twice")
        if key in _LISTS and isinstance(value, str):
            value = [value]
        if key in _SIZES and isinstance(value, str | int | float):
            value = parse_size(str(value))
        tidy[key] = _lower(value) if key in _CHOICES else value
    return tidy


def _lower(value: object) -> object:
    if isinstance(value, list):
        return list(map(_lower, value))
    return value.lower() if isinstance(value, str) else value


def _convert(values: Mapping[str, Any], kind: type[T]) -> T:
    try:
        return msgspec.convert(values, kind)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InputError(
            str(error)
            .replace("$.", "")
            .replace("Object missing required field", "there is no key")
            .replace(" | null", "")
        ) from None
