"""Which files of a repository hold a dataset's splits, by the rules that `datasets` follows.

We do not ask `datasets`: requiring it would make pip replace the Hub client that `transformers`
4.57 needs. A test holds the two equal.
"""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import msgspec
import yaml

from tokenmill.errors import InputError, nearest
from tokenmill.hub.cache import Checksum
from tokenmill.hub.snapshot import Snapshot
from tokenmill.runtime.globs import fixed_folder, matches

_LOADERS = {
    ".parquet": "parquet",
    ".arrow": "arrow",
    ".jsonl": "json",
    ".json": "json",
    ".csv": "csv",
    ".txt": "text",
    ".tsv": "csv",
    ".ndjson": "json",
}
_PREFERRED = (".parquet", ".arrow", ".jsonl", ".json", ".csv")  # where counts tie
_NOT_DATA = {"", ".md", ".py", ".ipynb", ".sh", ".yaml", ".yml"}
_METADATA = {
    "README.md",
    "config.json",
    "dataset_dict.json",
    "dataset_info.json",
    "dataset_infos.json",
    "dummy_data.zip",
}
_LABELS = {"metadata.csv", "metadata.jsonl", "metadata.parquet"}  # these never choose the loader
# Any other key of a config is an option of its loader.
_NOT_OPTIONS = {
    "batch_size",
    "chunksize",
    "config_name",
    "data_dir",
    "data_files",
    "default",
    "description",
    "features",
    "version",
}
_SPLIT_WORDS = {
    "train": ("train", "training"),
    "validation": ("validation", "valid", "dev", "val"),
    "test": ("test", "testing", "eval", "evaluation"),
}
_GAP = "[-._ 0-9]"
_IN_FOLDER_NAME = (
    "**/{}/**",
    f"**/{{}}{_GAP}*/**",
    f"**/*{_GAP}{{}}/**",
    f"**/*{_GAP}{{}}{_GAP}*/**",
)
_IN_FILE_NAME = (f"**/{{}}{_GAP}*", f"**/*{_GAP}{{}}{_GAP}*")
_SHARD = f"data/{{}}-{'[0-9]' * 5}-of-{'[0-9]' * 5}*.*"
_WILDCARD = re.compile(r"[*?\[]")
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
# An absolute path, a home folder, a URL, a chain of file systems or a step upwards.
_OUTSIDE = re.compile(r"^\s*([/\\~]|[a-zA-Z][\w+.-]*:)|::|://|(^|[/\\])\.\.([/\\]|$)")
_LONGEST_CARD = 20_000_000  # bytes


class Layout(NamedTuple):
    loader: str | None  # a value of `_LOADERS`, or None for any other of `datasets`' loaders
    is_customised: bool  # by options of the loader in the card
    paths: dict[str, list[str]]  # of each split, in order
    checksums: dict[str, Checksum]


class _Split(msgspec.Struct):
    split: str | int
    path: str | list[str]


class _Config(msgspec.Struct):
    """An entry of a card's `configs`."""

    data_files: str | list[str | _Split] | None = None
    data_dir: str | None = None


def split_card(card: str) -> tuple[str, str]:
    """A card's YAML front matter, and all that follows it."""
    match = _FRONT_MATTER.match(card)
    return (match[1], card[match.end() :]) if match else ("", card)


def layout_of(snapshot: Snapshot, config: str | None) -> Layout:
    name = snapshot.address()
    if snapshot.remembered_listing(script := f"{snapshot.repo_id.partition('/')[2]}.py"):
        raise InputError(f"{name} is loaded by {script}, which we do not run; name its files")
    try:
        declared = _declared_config(snapshot, config)
        chosen = msgspec.convert(declared, _Config)
    except (yaml.YAMLError, msgspec.ValidationError, RecursionError, KeyError, TypeError):
        raise InputError(f"{name}: the YAML of its card is malformed; name its files") from None
    options = declared.keys() - _NOT_OPTIONS
    if declared.get("sep") in (",", ";", "\t", "|"):  # the header shows which
        options.remove("sep")
    folder = PurePosixPath(chosen.data_dir or "")
    patterns = _declared_patterns(chosen) or _usual_patterns(snapshot, folder)
    splits = {split: _data_files(snapshot, folder, group) for split, group in patterns.items()}
    checksums = {path: checksum for files in splits.values() for path, checksum in files}
    if not checksums:
        raise InputError(f"{name} has no data files; check its page")
    loader = _loader([path for files in splits.values() for path, _ in files])
    paths = {
        # Files of another format are left out, unless the card names them.
        split: [path for path, _ in files if declared or _LOADERS.get(_suffix(path)) == loader]
        for split, files in splits.items()
    }
    return Layout(loader, bool(options), paths, checksums)


def _data_files(
    snapshot: Snapshot, folder: PurePosixPath, patterns: list[str]
) -> list[tuple[str, Checksum]]:
    files = []
    for pattern in patterns:
        if not (found := _glob(snapshot, folder / pattern)) and not _WILDCARD.search(pattern):
            raise InputError(
                f"{snapshot.address()}: its card names {pattern!r}, which is absent; name its files"
            )
        files += [(path, checksum) for path, checksum in found if _suffix(path) not in _NOT_DATA]
    return files


def _loader(paths: list[str]) -> str | None:
    data = [path for path in paths if PurePosixPath(path).name not in _LABELS] or paths
    counts = Counter(map(_suffix, data))
    commonest = max(counts, key=lambda s: (counts[s], [s == p for p in _PREFERRED], s))
    return None if ".zip" in counts else _LOADERS.get(commonest)


def _declared_config(snapshot: Snapshot, asked: str | None) -> dict[str, Any]:
    name = snapshot.address()
    sources = (split_card(_text(snapshot, "README.md"))[0], _text(snapshot, ".huggingface.yaml"))
    card: dict[str, Any] = {}
    for source in sources:
        card = {**card, **(yaml.safe_load(source) or {})}
    configs = {str(entry["config_name"]): entry for entry in card.get("configs") or ()}
    for entry in configs.values():  # `datasets` looks at the files of other configs too
        _refuse_outside_paths(name, msgspec.convert(entry, _Config))
    names = list(configs) or ["default"]
    if asked is None:
        defaults = [
            n for n in names if n == "default" or len(names) == 1 or configs[n].get("default")
        ]
        if len(defaults) != 1:
            raise InputError(f"{name} has several configs; add ?config=NAME, {nearest('', names)}")
        (asked,) = defaults
    if asked not in names:
        raise InputError(f"{name} has no config {asked!r}; {nearest(asked, names)}")
    return dict(configs.get(asked, {}))


def _refuse_outside_paths(name: str, config: _Config) -> None:
    """Following such a card would put local files, or another host's, into the dataset."""
    for path in chain([config.data_dir or ""], *_declared_patterns(config).values()):
        if _OUTSIDE.search(path):
            raise InputError(
                f"{name}: its card names {path!r}, which is outside the repository; if you want "
                "those files, name them yourself as the source"
            )


def _text(snapshot: Snapshot, path: str) -> str:
    if not (checksum := snapshot.remembered_listing(path).get(path)):
        return ""
    if checksum.size > _LONGEST_CARD:
        raise InputError(f"{snapshot.address(path)} is too large for a card; name the data's files")
    return snapshot.fetch(path, checksum).read_text(encoding="utf-8-sig", errors="replace")


def _declared_patterns(config: _Config) -> dict[str, list[str]]:
    patterns: dict[str, list[str]] = {}
    entries = [config.data_files] if isinstance(config.data_files, str) else config.data_files
    for entry in entries or ():
        split, path = ("train", entry) if isinstance(entry, str) else (entry.split, entry.path)
        patterns.setdefault(str(split), []).extend([path] if isinstance(path, str) else path)
    return patterns


def _usual_patterns(snapshot: Snapshot, folder: PurePosixPath) -> dict[str, list[str]]:
    """Splits are named by shards, or else by folders, or else by files. Or all is `train`."""
    if shards := _glob(snapshot, folder / _SHARD.format("*")):
        names = {re.sub(r"^.*/|-\d{5}-of-\d{5}.*", "", path) for path, _ in shards}
        return {
            name: [_SHARD.format(name)] for name in [*_SPLIT_WORDS, *sorted(names)] if name in names
        }
    for forms in (_IN_FOLDER_NAME, _IN_FILE_NAME):
        found = {
            split: patterns
            for split, words in _SPLIT_WORDS.items()
            for patterns in [[form.format(word) for word in words for form in forms]]
            if any(_glob(snapshot, folder / pattern) for pattern in patterns)
        }
        if found:
            return found
    return {"train": ["**"]}


def _glob(snapshot: Snapshot, pattern: PurePosixPath) -> list[tuple[str, Checksum]]:
    """Hidden files, folders such as `__pycache__` and metadata match only where they are named."""
    listing = snapshot.remembered_listing(fixed_folder(str(pattern)))
    return [
        (path, listing[path])
        for path in sorted(listing)
        for parts in [path.split("/")]
        if matches(str(pattern), path)
        and _hidden(parts) == _hidden(pattern.parts)
        and (parts[-1] not in _METADATA or parts[-1] == pattern.name)
    ]


def _hidden(parts: Sequence[str]) -> tuple[int, int]:
    return sum(p.startswith(".") for p in parts), sum(p.startswith("__") for p in parts[:-1])


def _suffix(path: str) -> str:
    """The suffix that tells the format: `.json` for `a.0001.json.gz`."""
    suffixes = PurePosixPath(path).suffixes or [""]
    known = (suffix for suffix in suffixes if suffix in _LOADERS)
    return suffixes[-1] if suffixes[-1] == ".zip" else next(known, suffixes[-1])
