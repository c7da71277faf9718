"""After a change to any key of a recipe, a rebuild equals a fresh build.

The keys come from the recipe's type. A new one is tried with the `choices` or the `example` of its
declaration, or with a value of its kind.
"""

import errno
import json
import shutil
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import get_args

import pytest
import tomli_w
from released_text import EOT, texts, write_source
from support import snapshot

from tokenmill import Tokenizer, _kernel
from tokenmill.build.tables import CorpusRecipe
from tokenmill.cli import main
from tokenmill.dataset.manifest import About

pytestmark = [pytest.mark.slow, pytest.mark.newest_only]

TRAINED = {"train": ["a.txt", "rows.jsonl"], "holdout": 0.2, "vocab_size": 330}
BASES = {
    "trained": TRAINED,
    "rows": TRAINED | {"train": ["rows.jsonl"]},
    "interrupted": TRAINED,  # leaves its counts behind, which no finished build does
    "chat": TRAINED
    | {"train": "chats.jsonl", "chat": True, "chat_template": "a.jinja", "pack": 999},
    "loaded": {"train": ["rows.jsonl"], "valid": ["b.txt"], "tokenizer": "one/vocab.json"},
}
TEMPLATE = (
    "{{ 'Do not think.' if enable_thinking is false }}"
    "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}<|end|>{% endfor %}"
    "{{ '<|assistant|>' if add_generation_prompt }}"
)
RELEASED_VALUES = {
    "train": ["b.txt"],
    "valid": ["a.txt"],
    "holdout": [0.4],
    "vocab_size": [300],
    "tokenizer": ["two/vocab.json"],
    "spelling": ["gpt2"],
    "special_token": [[EOT, "1848 mill"]],
    "split": ["cl100k"],
    "split_pattern": [r"\p{L}+"],
    "like": ["hf"],
    "min_frequency": [150],
    "max_token_length": [3],
    "min_word_count": [60],
    "train_sample": [0.3],
    "column": ["body"],
    "encoding": ["latin-1"],
    "errors": ["replace"],
    "newlines": ["keep"],
    "limit": [9000],
    "format": ["llmc"],
    "shard_tokens": [5000],
    "expect": [{"train_tokens": 1}],
}
VALUES_BY_KIND = {"SRC": "b.txt", "TOK": "two/vocab.json", "TOKEN": EOT}


def keys_of(kind):
    """The fields of a type and of the groups of options within it, each name once."""
    found = {}
    for key in fields(kind):
        groups = list(filter(is_dataclass, get_args(key.type) or [key.type]))
        if not key.compare:
            continue
        if groups and key.name != "expect":
            found |= {inner.name: inner for group in groups for inner in keys_of(group)}
        else:
            found[key.name] = key
    return list(found.values())


def values_of(key):
    declared = key.metadata
    if key.name in RELEASED_VALUES:
        return RELEASED_VALUES[key.name]
    if declared.get("example") is not None:
        return [declared["example"]]
    if declared.get("choices"):
        return list(declared["choices"])
    return [True if key.type is bool else VALUES_BY_KIND.get(declared.get("metavar"), "changed")]


def build(home, out, corpus, about=None):
    """The exit status and, after a success, the folder's files."""
    recipe = home / f"{out.name}.toml"
    recipe.write_text(tomli_w.dumps({**(about or {}), "corpus": {"c": corpus}}))
    status = main(["build", str(recipe), "-o", str(out), "--quiet"])
    return status, None if status else snapshot(out, with_results=True)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("rebuilds")
    write_source(home / "a.txt", [text.replace("\n", "\r\n") for text in texts(30) * 2])
    write_source(home / "b.txt", texts(20, seed=1))
    pairs = zip(texts(40, seed=2), texts(40, seed=3), strict=True)
    rows = [{"text": a, "body": b, "score": len(a) % 6} for a, b in pairs]
    (home / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    chats = ({"prompt": row["text"][:99], "completion": row["body"][:99]} | row for row in rows)
    (home / "chats.jsonl").write_text("".join(json.dumps(row) + "\n" for row in chats))
    (home / "a.jinja").write_text(TEMPLATE)
    for name, source in (("one", "a.txt"), ("two", "b.txt")):
        Tokenizer.train(home / source, 300).save(home / name)
        for file in ("tokenizer.json", "tokenizer_config.json"):  # so that `split` may be given
            (home / name / file).unlink()

    def disk_full(*args, **keywords):
        raise OSError(errno.ENOSPC, "No space left on device")

    for name, corpus in BASES.items():
        with pytest.MonkeyPatch.context() as patch:
            if name == "interrupted":
                patch.setattr(_kernel, "train", disk_full)
            assert build(home, home / name, corpus)[0] == (name == "interrupted")
    return home


def rebuilt_status(home, tmp_path, base, corpus, about=None):
    for name in ("again", "fresh"):
        shutil.rmtree(tmp_path / name, ignore_errors=True)
    again = build(home, Path(shutil.copytree(home / base, tmp_path / "again")), corpus, about)
    assert again == build(home, tmp_path / "fresh", corpus, about), (base, corpus)
    return again[0]


@pytest.mark.parametrize("key", keys_of(CorpusRecipe), ids=lambda key: key.name)
def test_a_key_of_a_corpus(home, tmp_path, key):
    statuses = [
        rebuilt_status(home, tmp_path, base, corpus | {key.name: value})
        for base, corpus in BASES.items()
        for value in values_of(key)
    ]
    assert set(statuses) != {2}, "every value was refused; give the option an `example`"


@pytest.mark.parametrize("key", keys_of(About), ids=lambda key: key.name)
def test_a_key_of_the_dataset(home, tmp_path, key):
    assert rebuilt_status(home, tmp_path, "trained", TRAINED, {key.name: values_of(key)[0]}) == 0
