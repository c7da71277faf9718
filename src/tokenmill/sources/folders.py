"""The rules for a folder or an archive: which of its files are data, and of which split."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from tokenmill.errors import InputError
from tokenmill.sources.endings import ARCHIVES, COMPILED, MEDIA, Endings, is_source_code

ROW_FORMATS = ("jsonl", "json", "csv", "tsv", "parquet", "arrow", "wet")

# These patterns are matched against a path in lower case that starts with a slash.
_LEFTOVER = re.compile(
    r"/(_temporary|__pycache__|\$recycle\.bin|system volume information|@eadir)/"
    r"|/(_success|_(started|committed)_\d+|_(common_)?metadata|(eh)?thumbs\.db|desktop\.ini"
    r"|((md5|sha\d+)(sums?)?|checksums?)(\.txt)?|nohup\.out|wget-log(\.\d+)?|~\$[^/]*|#[^/]*#"
    r"|cache-[0-9a-f]{16}\w*\.arrow|metadata\.(csv|jsonl|parquet))$"
    r"|(~|[:\uf03a]zone\.identifier|\.(md5|sha\d+|md5sum|sha\d+sum|crc|bak|orig|swp|tmp|lock|lnk"
    r"|part|partial|crdownload|incomplete|aria2))$"
)
_LOG = re.compile(r"(\.log(\.\d+)?(\.gz)?|/slurm-[\d_]+\.out)$")
_CARD = re.compile(
    r"/((readme|licen[cs]e|copying|citation|changelog|notice)(\.(md|txt|rst|cff|bib))?"
    r"|(readme[-_.][-\w]+|data(set)?_?(card|sheet))\.md|licen[cs]e-[a-z]+"
    r"|(dataset_infos?|dataset_dict|state|croissant|(dataset-)?metadata)\.json)$"
)
_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "dev", "val"), "valid"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation"), "test"),
}
_SPLIT_WORD = re.compile(rf"(?<![a-z])({'|'.join(_SPLITS)})(?![a-z])")
_SHARD = re.compile(r"[-._ ]*(part|shard|chunk)?[-._ ]*(?<!\d)\d+(-of-\d+(-[0-9a-f]{8,})?)?")
_ENDINGS = re.compile(r"(\.[a-z][a-z0-9]{0,7})?(\.(gz|gzip|zst|zstd|xz|bz2|bzip2))?$")


class Entry(NamedTuple):
    path: str  # from the folder on
    size: int
    format: str


class Choice(NamedTuple):
    is_texts: bool
    reasons: dict[str, str]  # why a file is left out, by its path
    other_splits: set[str]  # those whose files are among the ones left out


def leftovers(paths: Sequence[str]) -> dict[str, str]:
    """Why files are left out by their names alone. A folder of nothing else keeps them."""
    reasons = {}
    for path in paths:
        ending = Endings.of(path).ending
        if _LEFTOVER.search(f"/{path.lower()}"):
            reasons[path] = "a leftover, not data"
        elif ending in MEDIA or ending in COMPILED:
            reasons[path] = "media, not text" if ending in MEDIA else "compiled, not text"
    return reasons if len(reasons) < len(paths) else {}


def choose(entries: Sequence[Entry], split: str | None, label: str) -> Choice:
    """Chooses the files of `split` or, with None, those of every split."""
    cards = {entry.path for entry in entries if _CARD.search(f"/{entry.path.lower()}")}
    logs = {entry.path for entry in entries if _LOG.search(f"/{entry.path.lower()}")}
    data = [entry for entry in entries if entry.path not in cards and entry.path not in logs]
    is_texts = _is_texts(data)
    if is_texts and (len(logs) > len(data) or not data):
        logs, data = set(), [entry for entry in entries if entry.path not in cards]
    splits = _splits([entry.path for entry in data], is_texts)

    reasons = dict.fromkeys(logs, "a log")
    if splits or not is_texts:
        reasons |= dict.fromkeys(cards, "the dataset's card or metadata")
    others: dict[str, str] = {}
    if split and splits:
        owners = {entry.path: splits.get(entry.path, "train") for entry in data}
        others = _of_other_splits(owners, split_named(split), label)
    for path, owner in others.items():
        reasons[path] = f"a file of the {owner} split"
    if not is_texts:
        _refuse_text_beside_rows([entry for entry in data if entry.path not in others], label)
    return Choice(is_texts, reasons, set(others.values()))


def split_named(name: str) -> str:
    """`valid` for `validation`, and so on."""
    return _SPLITS.get(name, name)


def shared_folders(paths: Sequence[str]) -> int:
    """The length of the start that all the paths share, in whole folders."""
    shared = os.path.commonprefix([path.split("/")[:-1] for path in paths])  # noqa: RUF071
    return sum(len(folder) + 1 for folder in shared)


def _is_texts(entries: Sequence[Entry]) -> bool:
    """Whether row files, archives among them, are a minority of both the files and the bytes."""
    rows = [entry for entry in entries if entry.format in (*ROW_FORMATS, *ARCHIVES)]
    is_few = 2 * len(rows) < len(entries)
    is_small = 2 * sum(entry.size for entry in rows) < sum(entry.size for entry in entries)
    return not rows or (is_few and is_small)


def _refuse_text_beside_rows(entries: Sequence[Entry], label: str) -> None:
    rows = [entry for entry in entries if entry.format in ROW_FORMATS]
    texts = [entry for entry in entries if entry.format == "text"]
    if rows and texts:
        largest = max(rows, key=lambda entry: entry.size).path
        ending = _ENDINGS.search(largest.lower())
        pattern = "**/" * ("/" in largest) + "*" + largest[ending.start() if ending else 0 :]
        if not os.path.isdir(label) and "://" not in label:
            advice = f"unpack the archive and name the rows by the glob '{pattern}'"
        else:
            advice = f"name the rows by the glob '{label}/{pattern}', or all by '{label}/**'"
        raise InputError(
            f"{label}/{texts[0].path} is text beside files of rows, and may not be data; {advice}"
        )


def _of_other_splits(owners: dict[str, str], wanted: str, label: str) -> dict[str, str]:
    found = sorted(set(owners.values()))
    if len(found) == 1:  # whoever names the folder means those files
        return {}
    if wanted not in found:
        raise InputError(
            f"{label} has files for the splits {' and '.join(found)}, but none for {wanted}; name "
            "the files that you mean, or a glob"
        )
    return {path: owner for path, owner in owners.items() if owner != wanted}


def _splits(paths: Sequence[str], is_texts: bool) -> dict[str, str]:
    """The split of each file that is named for one. The outermost such name decides."""
    start = shared_folders(paths)
    marks = {path: _split_marks(path[start:]) for path in paths}
    twins = {rest for found in marks.values() for split, rest in found if split == "train"}
    others = {rest for found in marks.values() for split, rest in found if split != "train"}
    counting = twins & others if is_texts else twins | {"*"}
    splits = {
        path: named[0]
        for path, found in marks.items()
        if (named := [split for split, rest in found if rest in counting])
    }
    is_repository = is_texts and 2 * sum(map(is_source_code, paths)) > len(paths)
    return {} if is_repository and len(splits) < len(paths) else splits


def _split_marks(path: str) -> list[tuple[str, str]]:
    """Each split's word in a path, with the rest of its name: `wiki.*` for `wiki.test.01.txt`."""
    if not _SPLIT_WORD.search(path := path.lower()):
        return []
    *names, file = path.split("/")
    if not is_source_code(file):  # `eval.py` beside `train.py` is no split
        ending = _ENDINGS.search(file)
        is_split = ending and _SPLIT_WORD.search(ending[0])  # as in `wiki.test`
        names.append(file if is_split else _ENDINGS.sub("", file, count=1))
    return [
        (_SPLITS[word[0]], f"{name[: word.start()]}*{name[word.end() :]}")
        for name in (_SHARD.sub("", name.removeprefix("split=")).strip("-._ ") for name in names)
        for word in _SPLIT_WORD.finditer(name)
    ]
