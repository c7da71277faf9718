"""Writes the tables of keys in docs/recipes.md, from the options' declarations.

    python tools/key_tables.py

tests/test_docs.py fails until it has been run after a change to an option.
"""

import re
from collections.abc import Iterator
from dataclasses import Field, is_dataclass
from pathlib import Path
from typing import Any, get_args, get_origin

from tokenmill.build.recipe import ABOUT_KEYS
from tokenmill.build.tables import TABLE_KEYS
from tokenmill.options import TITLES, keys_of, value_type

PAGE = Path(__file__).parents[1] / "docs/recipes.md"
START, END = "<!-- keys: written by tools/key_tables.py -->", "<!-- /keys -->"

# By the title of a group of options: its heading, and where the manual says more.
SECTIONS = {
    "splits": ("Splits", "[Sources](sources.md) and [Splits](selection.md#splits)"),
    "reading": ("Reading", "[Sources](sources.md)"),
    "conversations": ("Conversations", "[Conversations](conversations.md)"),
    "dropping documents": ("Dropping documents", "[Selection](selection.md)"),
    "tokenizer": ("The tokenizer", "[Tokenizers](tokenizers.md)"),
    "training": ("Training a tokenizer", "[Tokenizer training](training.md)"),
    "output": ("The output", "[The format](format.md)"),
    "mixture": ("Mixtures", "[Mixing](mixtures.md#mixtures)"),
    "card": ("Credit for a corpus", "[Publishing](hub.md#1-describe-the-dataset)"),
    "known answers": ("Known answers", "[Verification](format.md#verification)"),
}
KINDS = {str: "string", int: "integer", float: "number", bool: "true or false", dict: "table"}
Keys = dict[str, Field[Any]]


def values(key: Field[Any]) -> str:
    """What the key takes."""
    kind, declared = value_type(key), key.metadata
    is_list = get_origin(kind) in (tuple, list)
    kind = get_args(kind)[0] if is_list else get_origin(kind) or kind
    if declared["choices"]:
        one = ", ".join(f"`{choice}`" for choice in declared["choices"])
    elif kind is object:
        one = declared["metavar"]
    elif declared["metavar"] == "SIZE":
        one = "size"
    else:
        one = KINDS[dict if is_dataclass(kind) else kind]
    if is_list:
        return f"list of {one}" if declared["choices"] else f"list of {one}s"
    return one


def meaning(key: Field[Any]) -> str:
    """Its help, with flags, addresses and special tokens set as code."""
    text = re.sub(r"--[a-z-]+|<\|\w+\|>|\w+://[^\s,;)]*", r"`\g<0>`", key.metadata["help"])
    return text.replace("|", r"\|")


def rows(keys: Keys, prefix: str = "") -> Iterator[str]:
    for name, key in keys.items():
        mark = "" if key.metadata["is_flag"] else " †"
        yield f"| `{prefix}{name}`{mark} | {values(key)} | {meaning(key)} |"
        if is_dataclass(kind := value_type(key)):
            yield from rows(keys_of(kind), f"{name}.")


def section(heading: str, note: str, keys: Keys) -> str:
    table = ["| key | value | meaning |", "|---|---|---|", *rows(keys)]
    return "\n".join([f"### {heading}", "", note, "", *table])


def tables() -> str:
    groups: dict[str, Keys] = {title: {} for title in SECTIONS}
    for name, key in TABLE_KEYS.items():
        groups[TITLES[name]][name] = key
    sections = [
        section(heading, f"See {links}.", groups[title])
        for title, (heading, links) in SECTIONS.items()
    ]
    sections.append(section("The card", "These keys stand above the first corpus.", ABOUT_KEYS))
    return "\n\n".join(sections)


def refreshed(page: str) -> str:
    before, after = page[: page.index(START)], page[page.index(END) :]
    return f"{before}{START}\n\n{tables()}\n\n{after}"


if __name__ == "__main__":
    PAGE.write_text(refreshed(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
