"""Python's objects among a build's arguments, as the names and paths that a recipe holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tokenmill import options
from tokenmill.build.tables import TABLE_KEYS
from tokenmill.sources.objects import specs_of


@dataclass
class Arguments:
    folder: Path  # tokenizers are saved here
    objects: dict[str, object] = field(default_factory=dict)  # rows, for the runtime
    tokenizers: int = 0

    def recipe(self, recipe: Any) -> Any:
        """A recipe as a dict, its file's path, or the training sources."""
        if isinstance(recipe, Mapping) and not hasattr(recipe, "column_names"):  # no DatasetDict
            return {
                str(key): self._corpora(value) if str(key).lower() == "corpus" else value
                for key, value in recipe.items()
            }
        is_one = isinstance(recipe, list | tuple) and len(recipe) == 1
        if isinstance(name := recipe[0] if is_one else recipe, str):
            return [name]  # it may be a bundled recipe's
        return [] if recipe is None else specs_of(recipe, "train", self.objects)

    def table(self, table: Mapping[str, Any]) -> dict[str, Any]:
        return {key: self._value(options.key_name(key), value) for key, value in table.items()}

    def _corpora(self, tables: Any) -> Any:
        if not isinstance(tables, Mapping):
            return tables
        return {
            str(name): self.table(table) if isinstance(table, Mapping) else table
            for name, table in tables.items()
        }

    def _value(self, key: str, value: Any) -> Any:
        kind = TABLE_KEYS[key].metadata["metavar"] if key in TABLE_KEYS else None
        if key == "splits" and isinstance(value, Mapping):
            return {name: specs_of(rows, str(name), self.objects) for name, rows in value.items()}
        if kind == "SRC":
            return specs_of(value, key, self.objects)
        save = getattr(value, "save_pretrained", None) or getattr(value, "save", None)
        if kind != "TOK" or not save:
            return value
        self.tokenizers += 1
        (path := self.folder / str(self.tokenizers) / "tokenizer").parent.mkdir()
        save(str(path))
        return str(path)
