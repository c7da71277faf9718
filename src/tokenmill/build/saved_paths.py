"""The paths in a recipe, as a dataset shows them: distinct, and silent about the machine."""

import glob
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from tokenmill.build.tables import TABLE_KEYS, Table
from tokenmill.sources.names import short_names
from tokenmill.sources.objects import OBJECT_PREFIX

_NAMED = ("TOK", "FILE|chatml")  # these are a name, such as one on the Hub, where no file has it


def map_paths(key: str, value: Any, change: Callable[[str], Any]) -> Any:
    """A key's value with `change` applied to each source or tokenizer in it."""
    if isinstance(value, list | tuple):
        return [map_paths(key, item, change) for item in value]
    if key == "splits" and isinstance(value, dict):
        return {name: map_paths(key, item, change) for name, item in value.items()}
    holds_paths = key == "splits" or TABLE_KEYS[key].metadata["metavar"] in ("SRC", *_NAMED)
    is_path = holds_paths and isinstance(value, str | os.PathLike)
    return change(os.fspath(value)) if is_path else value


def local_path(key: str, spec: str, folder: Path) -> str | None:
    """The absolute path that a source or a tokenizer names, unless it is an address or a pipe."""
    path = os.path.abspath(folder / os.path.expanduser(spec))
    if TABLE_KEYS[key].metadata["metavar"] in _NAMED:
        return path if os.path.exists(path) else None
    return None if "://" in spec or spec == "-" or spec.startswith(OBJECT_PREFIX) else path


class SavedPaths:
    """With its files laid beside it under these names, a saved recipe builds the same dataset."""

    def __init__(self, tables: Iterable[Table], corpora: Collection[str], folder: Path) -> None:
        self._corpora, self._folder = corpora, folder
        values = (item for table in tables for item in table.items())
        paths = [path for key, value in values for path in self._local_paths(key, value)]
        globs = {path for path in paths if glob.has_magic(path) and not os.path.exists(path)}
        self._names = short_names(paths, globs)
        paths = sorted(self._names)
        for outer in (path for path in paths if path in globs or os.path.isdir(path)):
            for path in filter(outer.__ne__, paths):
                self._keep_out(path, outer)

    def adopt(self, names: Mapping[str, str]) -> None:
        """Takes the sources' names where those are longer, as files within folders make them."""
        for path in self._names.keys() & names.keys():
            self._names[path] = max(self._names[path], names[path], key=len)

    def saved(self, key: str, value: Any) -> Any:
        """A key's value, with the saved name in place of each local path."""

        def name_of(spec: str) -> str:
            if (path := self._local(key, spec)) is None:
                return spec
            name = self._names.get(path, os.path.basename(path))
            return f"./{name}" if key == "tokenizer" and name in self._corpora else name

        return map_paths(key, value, name_of)

    def _local(self, key: str, spec: str) -> str | None:
        is_shared = key == "tokenizer" and spec in self._corpora
        return None if is_shared else local_path(key, spec, self._folder)

    def _local_paths(self, key: str, value: Any) -> list[str]:
        specs: list[str] = []
        map_paths(key, value, specs.append)
        return [path for spec in specs if (path := self._local(key, spec))]

    def _keep_out(self, path: str, outer: str) -> None:
        """Lengthens a name if a folder or a glob would gain `path` once all lie together."""
        names = self._names
        while _holds(names[outer], names[path]) and not _holds(outer, path):
            above = outer.removesuffix(names[outer])
            is_below = path.startswith(above) and names[path] != path.removeprefix(above)
            if is_below:  # where it really lies, seen from there
                names[path] = path.removeprefix(above)
            elif above == "/":
                return
            else:
                names[outer] = f"{Path(above).name}/{names[outer]}"


def _holds(outer: str, path: str) -> bool:
    """Whether a path is among the files of a folder or a glob."""
    if "**" in outer:
        return fnmatchcase(path, outer.replace("**/", "*"))
    patterns, parts = outer.split("/"), path.split("/")
    return len(parts) >= len(patterns) and all(map(fnmatchcase, parts, patterns))
