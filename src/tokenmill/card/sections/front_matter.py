"""The YAML at the card's head, and the configs that it names for `load_dataset` and the Viewer."""

import re
from collections.abc import Container, Iterator
from typing import NamedTuple

import yaml

from tokenmill import limits
from tokenmill.card.markdown import one_line
from tokenmill.card.sections.facts import Facts
from tokenmill.corpus.splits import VALID


class Config(NamedTuple):
    name: str
    files: dict[str, str | list[str]]  # by the Hub's name for the split
    is_preview: bool


def configs(facts: Facts) -> list[Config]:
    """The first is the default. Without them, the Hub would guess at the data by files' names."""
    found = [
        Config(name, _by_hub_split(dict(splits)), is_preview=False)
        for name, splits in facts.exports("parquet").items()
    ]
    for name in facts.corpora:
        previews = {split: one.preview for split, one in facts.stats.corpora[name].splits.items()}
        free = _unused(f"{name}-preview", facts.manifest.corpora)
        found.append(Config(free, _by_hub_split(dict(previews)), is_preview=True))
    return found


def front_matter(facts: Facts) -> Iterator[str]:
    about = facts.manifest.about
    listed: list[dict[str, object]] = [
        {
            "config_name": config.name,
            "data_files": [{"split": split, "path": path} for split, path in config.files.items()],
        }
        for config in configs(facts)
    ]
    listed[0]["default"] = True
    fields = {
        "pretty_name": one_line(facts.title),
        "license": about.license.lower(),
        "license_name": licence_slug(about.license_name),
        "language": about.language,
        "task_categories": ["text-generation"],
        "tags": ["pretokenized", "bpe", "tokenmill"],
        "configs": listed,
    }
    given = {key: value for key, value in fields.items() if value}
    dumped = yaml.safe_dump(given, allow_unicode=True, sort_keys=False, width=limits.RECIPE_BYTES)
    yield f"---\n{dumped}---"


def licence_slug(name: str) -> str:
    """The Hub takes only a slug as a licence's name."""
    return "-".join(re.findall(r"[a-z0-9.]+", name.lower()))


def _by_hub_split(files: dict[str, str | list[str]]) -> dict[str, str | list[str]]:
    validation = _unused("validation", files)
    return {validation if split == VALID else split: paths for split, paths in files.items()}


def _unused(name: str, taken: Container[str]) -> str:
    while name in taken:
        name += "_"
    return name
