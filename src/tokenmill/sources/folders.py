"""A folder's files, and those that a dataset's folder holds beside its data."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import filterfalse
from pathlib import Path
from typing import NamedTuple

from tokenmill.errors import InputError

_METADATA = re.compile(
    r"(readme|licen[cs]e|copying|citation|changelog|notice)(\.(md|txt|rst|cff|bib))?"
    r"|(readme[-_.][-\w]+|data(set)?_?(card|sheet))\.md|licen[cs]e-[a-z]+"
    r"|(dataset_infos?|dataset_dict|state|croissant)\.json|cache-[0-9a-f]{16}\w*\.arrow"
    r"|_success|_(common_)?metadata|(md5|sha\d+)sums(\.txt)?|thumbs\.db|desktop\.ini"
)
# The words by which `datasets` knows a file's split.
_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "dev", "val"), "valid"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation"), "test"),
}
_HIDDEN = re.compile(r"/(__MACOSX/|\.(?!\./))")
_BETWEEN_WORDS = re.compile(r"[-._ 0-9]+")
_ANY_SPLIT = re.compile("|".join(_SPLITS))


class LeftOut(NamedTuple):
    name: str
    reason: str


def walk(folder: Path, seen: set[str]) -> Iterator[tuple[Path, list["os.DirEntry[str]"]]]:
    """Each folder from this one down, with all else that it holds. Hidden names are passed over."""
    if (real := os.path.realpath(folder)) in seen:  # links may form a loop
        return
    seen.add(real)
    with os.scandir(folder) as listing:
        entries = [entry for entry in listing if entry.name[0] != "."]
    yield folder, [entry for entry in entries if not entry.is_dir()]
    for name in sorted(entry.name for entry in entries if entry.is_dir()):
        yield from walk(folder / name, seen)


def is_hidden(member: str) -> bool:
    """For a path within an archive, where macOS leaves a folder of its own."""
    return bool(_HIDDEN.search(f"/{member}/"))


def reasons_to_leave_out(
    paths: Sequence[str], holds_rows: Callable[[int], bool], split: str | None, label: str
) -> dict[int, str]:
    """By each file's place in `paths`, which start within the folder.

    Where the files are named for one split only, that is the one meant, whatever `split` is.
    """
    metadata = {i for i, path in enumerate(paths) if _is_metadata(path)}
    data = [i for i in range(len(paths)) if i not in metadata]
    splits = {i: named for i in data if split and (named := _split_of(paths[i], split))}
    others = {i: named for i, named in splits.items() if named != _SPLITS.get(split or "", split)}
    if not (metadata or others) or not any(map(holds_rows, data)):
        return {}
    if len(others) == len(data):
        if len(found := sorted(set(others.values()))) > 1:
            raise InputError(
                f"{label} has files for the splits {' and '.join(found)}, but none for {split}; "
                "name the files that you mean, or a glob"
            )
        others = {}
    reasons = dict.fromkeys(metadata, "the dataset's card or metadata")
    return reasons | {i: f"named for the {named} split" for i, named in others.items()}


def of_other_splits(paths: Sequence[str], split: str) -> list[str]:
    """Only where every file is named for a split, and not all for the same one."""
    named = {}
    for path in filterfalse(_is_metadata, paths):
        if (found := _split_of(path, split)) is None:
            return []
        named[path] = found
    is_mixed = len(set(named.values())) > 1
    return [path for path in named if is_mixed and named[path] != _SPLITS.get(split, split)]


def _is_metadata(path: str) -> bool:
    return bool(_METADATA.fullmatch(path[path.rfind("/") + 1 :].lower()))


def _split_of(path: str, wanted: str) -> str | None:
    """The outermost name that has a split's word decides."""
    path, wanted = path.lower(), _SPLITS.get(wanted, wanted)
    if wanted not in path and not _ANY_SPLIT.search(path):
        return None
    for name in path.split("/"):
        if named := [
            _SPLITS.get(word, word)
            for word in _BETWEEN_WORDS.split(name)
            if word in _SPLITS or word == wanted
        ]:
            return wanted if wanted in named else named[0]
    return None
