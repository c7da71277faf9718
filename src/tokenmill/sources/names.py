"""The names by which a dataset records its sources: distinct, and silent about the machine."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from tokenmill.sources.source import Source
from tokenmill.units import counted


def public_name(text: str) -> str:
    """With no login and no query in its web addresses, as either may be a secret."""
    return re.sub(r"(?<=://)[^/\s]*@", "", re.sub(r"(https?://[^\s?#]*)[?#]\S*", r"\1", text))


def with_short_names(groups: Sequence[Sequence[Source]]) -> list[list[Source]]:
    """Names the sources of all the groups together, such as those of a recipe's splits.

    A file on a server keeps its address, since that is what a reader needs to find it.
    """
    files = (file for sources in groups for source in sources for file in source.files)
    names = short_names(file.blob.name for file in files if "://" not in file.blob.name)

    def named(source: Source) -> Source:
        name = names.get(source.blob.name, source.blob.name)
        if not source.bundle:
            return source if name == source.name else replace(source, name=name)
        bundle = source.bundle._replace(files=list(map(named, source.bundle.files)))
        more = counted(len(bundle.files) - 1, "more file")
        return replace(source, name=f"{name} and {more}", bundle=bundle)

    return [list(map(named, sources)) for sources in groups]


def short_names(paths: Iterable[str], globs: Collection[str] = ()) -> dict[str, str]:
    """Maps each absolute path to the shortest tail that tells it from the other paths.

    `/a/en/train.jsonl` and `/a/de/train.jsonl` become `en/train.jsonl` and `de/train.jsonl`, and
    `/a/en/valid.jsonl` beside them becomes `valid.jsonl`. A path that is among `globs` keeps all
    its parts from the first wildcard on, so that it still matches the same files.
    """
    names: dict[str, str] = {}
    unnamed = {path: _parts(path, path in globs) for path in paths}
    length = 0
    while unnamed:
        length += 1
        by_tail: dict[str, dict[str, list[str]]] = defaultdict(dict)
        for path, parts in unnamed.items():
            by_tail["/".join(parts[-length:])][path] = parts[:-length]
        for tail, folders in by_tail.items():
            # A longer tail of this one would only add a folder that the others lie in too.
            shared = os.path.commonprefix(list(folders.values()))  # noqa: RUF071
            for path in (path for path in folders if folders[path] == shared):
                names[path] = tail
                del unnamed[path]
    return names


def _parts(path: str, is_glob: bool) -> list[str]:
    parts = path.strip("/").split("/")
    if not is_glob:
        return parts
    first = next((i for i, part in enumerate(parts) if glob.has_magic(part)), len(parts) - 1)
    return [*parts[:first], "/".join(parts[first:])]
