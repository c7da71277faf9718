"""Globs over a listing of paths, for storage that is not this machine's."""

import glob
import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import takewhile

from fsspec.utils import glob_translate


def fixed_folder(pattern: str) -> str:
    """The parts before the first wildcard, below which all matches lie."""
    return "/".join(takewhile(lambda part: not glob.has_magic(part), pattern.split("/")))


def matches(pattern: str, path: str) -> bool:
    return bool(_compiled(pattern).match(path))


def named_by(pattern: str, paths: Iterable[str]) -> Iterator[str]:
    """The matches, and the files below them. Only a dot matches a hidden name."""
    for path in paths:
        is_hidden = f"/{path}".count("/.") > f"/{pattern}".count("/.")
        if not is_hidden and (matches(pattern, path) or matches(f"{pattern}/**", path)):
            yield path


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    # As in a shell, `**` within a name is `*`. Twice in a row, it would only cost time.
    parts = (part if part == "**" else re.sub(r"\*+", "*", part) for part in pattern.split("/"))
    return re.compile(glob_translate(re.sub(r"(\*\*/)+", "**/", "/".join(parts))))
