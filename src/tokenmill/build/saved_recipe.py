"""`build/recipe.toml`. It states every setting that applies, so no later default can move one."""

from collections.abc import Mapping
from dataclasses import is_dataclass
from typing import Any

import tomli_w

from tokenmill import options
from tokenmill.build.recipe import Recipe
from tokenmill.build.tables import HANDED_DOWN, OF_MIXTURE, TABLE_KEYS, CorpusRecipe, Table
from tokenmill.errors import InputError

PATH = "build/recipe.toml"
HEADER = "# The recipe of this dataset, as tokenmill built it.\n"


def to_bytes(recipe: Recipe, built: Mapping[str, CorpusRecipe], kept: Mapping[str, Table]) -> bytes:
    """`kept` are tables of the last saved recipe, which stay as they are."""
    tables = {**kept, **{name: _table(recipe, name, corpus) for name, corpus in built.items()}}
    about = {key: value for key, value in vars(recipe.about).items() if value}
    corpora = {name: tables[name] for name in recipe.corpora if name in tables}
    try:
        return (HEADER + tomli_w.dumps(about | {"corpus": corpora})).encode()
    except UnicodeEncodeError as error:
        line = error.object[: error.end].rpartition("\n")[2].strip()
        raise InputError(f"{line!r} is not valid Unicode, so no recipe can hold it") from None


def _table(recipe: Recipe, name: str, corpus: CorpusRecipe) -> Table:
    settings: dict[str, Any] = {}
    for group in filter(is_dataclass, vars(corpus).values()):
        settings |= options.settings(group)
    table = {}
    for key in _keys_that_apply(recipe, name, corpus) & settings.keys():
        value, declared = settings[key], TABLE_KEYS[key]
        if is_dataclass(value):
            value = options.off_default(value)
        if value is None and declared.metadata["is_automatic"]:
            value = options.AUTO
        # An empty value is a choice only where the default is None, as with special tokens.
        if value is not None and (value not in ("", (), {}) or declared.default is None):
            table[key] = recipe.paths.saved(key, value)
    return {key: table[key] for key in TABLE_KEYS if key in table}


def _keys_that_apply(recipe: Recipe, name: str, corpus: CorpusRecipe) -> set[str]:
    keys = set(TABLE_KEYS)
    if corpus.part_of:
        return keys - OF_MIXTURE | ({"tokenizer"} if corpus.keeps_source_order else set())
    if corpus.mix and not corpus.splits.tokenizer_train:
        keys -= HANDED_DOWN  # Each part states its own.
    if recipe.tokenizer_owner(name) != name:
        keys -= OF_MIXTURE - {"tokenizer", "shuffle"}
    return keys
