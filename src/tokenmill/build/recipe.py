"""Recipes: what to build. A TOML file, flags and keywords all parse into the same groups."""

import glob
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from tokenmill import options
from tokenmill.build.credentials import refuse_credentials
from tokenmill.build.saved_paths import SavedPaths, local_path, map_paths
from tokenmill.build.tables import (
    CORPUS_KEYS,
    TABLE_KEYS,
    CorpusRecipe,
    Table,
    combined,
    make_corpora,
)
from tokenmill.dataset import manifest
from tokenmill.dataset.manifest import About
from tokenmill.errors import InputError, naming, nearest
from tokenmill.runtime import files
from tokenmill.sources.local import STANDARD_LIBRARY
from tokenmill.sources.names import public_name
from tokenmill.sources.objects import OBJECT_PREFIX
from tokenmill.tokenizer.loader import LoadOptions

BUNDLED = Path(__file__).with_name("recipes")
ABOUT_KEYS = options.keys_of(About)


class Group(NamedTuple):
    """Corpora that are built together. A lone corpus is its own one part and one mixture."""

    parts: list[str]
    mixtures: list[str]  # The first of them decides the tokenizer.

    @property
    def name(self) -> str:
        return self.mixtures[0]

    @property
    def members(self) -> list[str]:
        return list(dict.fromkeys([*self.parts, *self.mixtures]))


@dataclass(frozen=True)
class Recipe:
    about: About
    corpora: dict[str, CorpusRecipe]
    base: Path  # where relative paths start
    paths: SavedPaths
    notices: Sequence[str] = ()

    @cached_property
    def groups(self) -> list[Group]:
        """Each comes after the one whose tokenizer it shares."""
        whole = (name for name, corpus in self.corpora.items() if not corpus.part_of)
        groups = [
            Group(
                list(dict.fromkeys(p for name in names for p in self.parts_of(name))), list(names)
            )
            for names in dict.fromkeys(self.corpora[name].stages or (name,) for name in whole)
        ]
        return sorted(groups, key=lambda group: self.shared_from(group.name) is not None)

    def group_of(self, name: str) -> Group:
        return next(group for group in self.groups if name in group.members)

    def parts_of(self, name: str) -> list[str]:
        mix = self.corpora[name].mix
        return list(mix.mix) if mix else [name]

    def in_order_of_stages(self, mixtures: Sequence[str]) -> list[str]:
        def depth(name: str) -> int:
            mix = self.corpora[name].mix
            return depth(mix.after) + 1 if mix and mix.after else 0

        return sorted(mixtures, key=depth)

    def tokenizer_owner(self, name: str) -> str:
        """The corpus whose tokenizer this one uses: itself, unless it names another."""
        head = self.group_of(name).name
        return self.shared_from(head) or head

    def shared_from(self, name: str) -> str | None:
        wanted = self.corpora[name].tokenizer
        if isinstance(wanted, LoadOptions) and wanted.tokenizer in self.corpora:
            return wanted.tokenizer
        return None

    def needed_for(self, only: Sequence[str], built: Sequence[str] = ()) -> list[str]:
        """The corpora named, with those that a mixture or a shared tokenizer ties to them."""
        for name in only:
            if name not in self.corpora:
                raise InputError(
                    f"--only: the recipe has no corpus {name!r}; {nearest(name, self.corpora)}"
                )
        owners = {self.tokenizer_owner(name) for name in only or self.corpora}
        wanted = {*(only or self.corpora), *owners, *built}
        return [
            name
            for name in self.corpora
            if wanted.intersection(self.group_of(name).members)
            and self.tokenizer_owner(name) in owners
        ]


def choose_recipe(
    named: Sequence[str] | Table, name: str | None, flags: Mapping[str, Any]
) -> Recipe:
    """`named` is a recipe, whose keys the flags override, or the training sources of one corpus."""
    refuse_credentials(named if isinstance(named, Mapping) else {"train": list(named)})
    refuse_credentials(flags)
    given = options.tidy(flags, ABOUT_KEYS | CORPUS_KEYS)
    if isinstance(named, Mapping) or (len(named) == 1 and _is_recipe(named[0], given)):
        if name is not None or given.keys() & {"train", "valid", "test", "tokenizer"}:
            raise InputError(
                "a recipe names its own corpora; drop it, or drop --train, --valid, --test, --name "
                "and --tokenizer"
            )
        if isinstance(named, Mapping):
            return _from_table(named, given, Path())
        return read_recipe(named[0], given)
    if named and "train" in given:
        raise InputError(f"{named[0]} is no recipe; as a source, put it with the others of --train")
    if not (train := given.get("train", named)):
        raise InputError("give a recipe (try `demo`), or text files with --vocab-size")
    name = name_after(train[0]) if name is None else name
    return _from_table({"corpus": {name: {}}}, given | {"train": train}, Path())


def name_after(source: str) -> str:
    """`data/My notes.txt.gz` gives `My-notes`."""
    if source.startswith(OBJECT_PREFIX) and source != STANDARD_LIBRARY:
        return "corpus"
    return (
        re.sub(r"\W+", "-", Path(public_name(source)).name.partition(".")[0]).strip("-")[:100]
        or "corpus"
    )


def _is_recipe(name: str, flags: Mapping[str, Any]) -> bool:
    path = Path(name)
    if path.suffix.lower() == ".toml" or (name.lower() in _bundled() and not path.is_file()):
        return True
    if not path.exists():  # a Hub address or a glob; but a source would need one of these flags
        return "vocab_size" not in flags and "tokenizer" not in flags
    with suppress(InputError):
        return any(key.lower() == "corpus" for key in files.read_toml(path))
    return False


def _bundled() -> dict[str, Path]:
    return {path.stem: path for path in sorted(BUNDLED.glob("*.toml"))}


def read_recipe(name: str, flags: Mapping[str, Any]) -> Recipe:
    """A TOML file or a bundled recipe. `flags` override its keys, in every corpus."""
    path = Path(name) if Path(name).is_file() else _bundled().get(name.lower())
    if path is None:
        raise InputError(
            f"{name}: no such recipe file; the bundled recipes are {', '.join(_bundled())}"
        )
    table = files.read_toml(path)
    with naming(name):
        refuse_credentials(table)
        return _from_table(table, _from_here(flags), path.parent)


def _from_here(flags: Table) -> Table:
    """A path in a flag starts at the current folder, if it is there, and not at the recipe's."""

    def anchored(key: str, spec: str) -> str:
        path = local_path(key, spec, Path())
        return path if path and (os.path.exists(path) or glob.glob(path, recursive=True)) else spec

    return {
        key: map_paths(key, value, partial(anchored, key)) if key in CORPUS_KEYS else value
        for key, value in flags.items()
    }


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
        if "expect" in values and overrides.get("limit") not in (None, values.get("limit")):
            del values["expect"]
            notices.append(f"{name}: the recipe's expected values do not apply under --limit")
    recipe = Recipe(
        replace(about, license=about.license.lower()),  # The Hub's ids are in lower case.
        make_corpora(stated, overrides, base),
        base,
        SavedPaths([combined(table, overrides) for table in stated.values()], stated, base),
        notices,
    )
    options.check_needs(*(corpus.reading for corpus in recipe.corpora.values()))
    options.check_needs(*(corpus.output for corpus in recipe.corpora.values()))
    _check_sharing(recipe, stated)
    _check_file_names(recipe)
    return recipe


def _check_sharing(recipe: Recipe, stated: Mapping[str, Table]) -> None:
    for name, corpus in recipe.corpora.items():
        if corpus.part_of or (owner := recipe.shared_from(name)) is None:
            continue
        if recipe.shared_from(owner):
            raise InputError(
                f"corpus {name}: {owner} has no tokenizer of its own to share; for a folder, "
                f"write ./{owner}"
            )
        of_tokenizer = options.keys_of(LoadOptions).keys() - {"tokenizer"} | {"tokenizer_train"}
        if unused := of_tokenizer & stated[name].keys():
            raise InputError(
                f"corpus {name}: `{min(unused)}` belongs with {owner}, whose tokenizer it shares"
            )


def _check_file_names(recipe: Recipe) -> None:
    owners: dict[str, str] = {}
    for name in recipe.corpora:
        parts = (recipe.corpora[part] for part in recipe.parts_of(name))
        for split in {split for part in parts for split in part.splits.names}:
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
        return options.tidy(table, TABLE_KEYS)
