"""Globs over a listing of paths, for storage that is not this machine's."""

import glob
import re
from functools import cache
from itertools import takewhile

from fsspec.utils import glob_translate


def fixed_folder(pattern: str) -> str:
    """The parts before the first wildcard, below which all matches lie."""
    return "/".join(takewhile(lambda part: not glob.has_magic(part), pattern.split("/")))


def matches(pattern: str, path: str) -> bool:
    return bool(_compiled(pattern).match(path))


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    # As in a shell, `**` within a name is `*`. Twice in a row, it would only cost time.
    parts = (part if part == "**" else re.sub(r"\*+", "*", part) for part in pattern.split("/"))
    return re.compile(glob_translate(re.sub(r"(\*\*/)+", "**/", "/".join(parts))))
