"""The dataset card, from the manifest, `card/stats.json` and `verify/report.json` alone."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import TypeVar

import msgspec
import yaml

from tokenmill import limits, manifest
from tokenmill.card import records
from tokenmill.card.records import CardStats
from tokenmill.card.templating import template
from tokenmill.errors import InputError
from tokenmill.manifest import About, Manifest
from tokenmill.runtime import files
from tokenmill.selection.rules import VALID
from tokenmill.tokenized import npy
from tokenmill.tokenized.dataset import Dataset
from tokenmill.verify import report
from tokenmill.verify.report import Report

T = TypeVar("T")

CARD_TEMPLATE = Path(__file__).with_name("templates") / "card.md.jinja"
PLACEHOLDER = "USER/REPO"

_HUB_SPLITS = {VALID: "validation"}
_SHARD_NUMBER = re.compile(r"_\d{5,6}(?=\.(npy|bin)$)")
_FOLDER_NOTES = {
    "build": "the recipe, and the manifest with every file's SHA-256",
    "card": "this card's statistics, plots and previews",
    "tokenized": "the token arrays",
    "tokenizer": "the tokenizers",
    "verify": "what was checked",
}


def render_readme(dataset: Dataset, repo_id: str | None = None) -> str:
    built = dataset.manifest
    stats = _read(dataset, records.PATH, CardStats)
    title = built.about.title.strip() or f"{', '.join(built.corpora)}, tokenized"
    _, _, example = next(built.arrays())
    width = 2 if example.dtype == "uint16" else 4
    first_shard = (built.files[example.ids[0]].bytes - npy.HEADER_BYTES) // width
    return template(CARD_TEMPLATE).render(
        front_matter=_front_matter(title, built.about, stats),
        title=title,
        manifest=built,
        arrays=list(built.arrays()),
        stats=stats,
        report=_read(dataset, report.PATH, Report),
        repo_id=repo_id or PLACEHOLDER,
        is_published=repo_id is not None,
        tree="\n".join(_tree([*built.files, "README.md", manifest.PATH, report.PATH])),
        size_of=lambda paths: sum(built.files[path].bytes for path in paths),
        exports=_exports(built),
        example=example,
        first_shard=first_shard,
        context_length=min(256, first_shard - 1),
    )


def _read(dataset: Dataset, path: str, shape: type[T]) -> T:
    content = files.read_bytes(dataset.locate(path), limits.MANIFEST_BYTES)
    try:
        return msgspec.json.decode(content, type=shape)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise InputError(f"{path} is damaged ({error}); run `tokenmill build` again") from None


def _front_matter(title: str, about: About, stats: CardStats) -> str:
    """Without `configs`, the Hub would guess at the data from the files' names."""
    configs: list[dict[str, object]] = [
        {
            "config_name": name,
            "data_files": [
                {"split": _HUB_SPLITS.get(key, key), "path": split.preview}
                for key, split in corpus.splits.items()
            ],
        }
        for name, corpus in stats.corpora.items()
    ]
    configs[0]["default"] = True
    fields = {
        "pretty_name": " ".join(title.split()),
        "license": about.license.lower(),
        # The Hub takes only a slug here.
        "license_name": "-".join(re.findall(r"[a-z0-9.]+", about.license_name.lower())),
        "language": about.language,
        "task_categories": ["text-generation"],
        "tags": ["pretokenized", "bpe", "tokenmill"],
        "configs": configs,
    }
    given = {key: value for key, value in fields.items() if value}
    return yaml.safe_dump(given, allow_unicode=True, sort_keys=False, width=limits.RECIPE_BYTES)


def _exports(built: Manifest) -> dict[str, dict[str, dict[str, list[str]]]]:
    """The exported files by format, corpus and split."""
    found: dict[str, dict[str, dict[str, list[str]]]] = {}
    for name, corpus in built.corpora.items():
        for format, splits in corpus.exports.items():
            found.setdefault(format, {})[name] = splits
    return found


def _tree(paths: Iterable[str], indent: str = "") -> Iterator[str]:
    """Draws the paths as `tree` does, with one line for a long run of shards."""
    parted = [path.partition("/") for path in sorted(set(paths))]
    entries: list[tuple[str, list[str]]] = []
    for _, group in groupby(parted, lambda parts: _SHARD_NUMBER.sub("_*", parts[0])):
        names, slashes, rests = zip(*group, strict=True)
        if slashes[0]:
            entries.append((f"{names[0]}/", list(rests)))
        elif len(names) > 2:
            entries.append((f"{names[0]} … {names[-1]}", []))
        else:
            entries += [(name, []) for name in names]
    for index, (label, children) in enumerate(entries, 1):
        is_last = index == len(entries)
        note = "" if indent else _FOLDER_NOTES.get(label.rstrip("/"), "")
        yield f"{indent}{'└── ' if is_last else '├── '}{label:<13}{note}".rstrip()
        yield from _tree(children, indent + ("    " if is_last else "│   "))
