"""Our reading of a repository's layout against that of `datasets`."""

import json
import subprocess
import sys

import pytest
from hub_server import hub_fixture  # noqa: F401

from tokenmill.errors import InputError
from tokenmill.hub.layout import layout_of
from tokenmill.hub.snapshot import Snapshot
from tokenmill.runtime.progress import Reporter

CARD = """---
configs:
- config_name: en
  default: true
  data_files:
  - {split: test, path: en/test.parquet}
  - {split: train, path: [en/b-*, en/a-*.parquet]}
- config_name: de
  data_dir: de
- config_name: all
  data_files: "**/*-1.parquet"
---
"""
CARDED = (
    "en/test.parquet en/a-1.parquet en/a-10.parquet en/b-2.parquet de/dev.parquet .x/a-1.parquet"
)
# The files of a repository, its card, and the config to ask for.
CASES = [
    ("b.jsonl a.jsonl sub/c.json .hidden.json __x/d.json LICENSE dataset_infos.json", "", None),
    (
        "data/zeta-00000-of-00001.parquet data/test-00000-of-00001-ab.parquet train.parquet",
        "",
        None,
    ),
    ("train/a.csv x_val/b.csv dev-1/c.csv test.csv pretrain/d.csv", "", None),
    ("my.train.txt train_train.txt sub/valid0.txt contest.txt eval.txt", "", None),
    ("a.0001.json.gz a.0002.json.gz notes.txt make.py cover.png", "", "default"),
    ("a.parquet a.csv", "", None),
    ("data-0.arrow data-1.arrow state.json dataset_info.json", "", None),
    ("a.tsv", "", None),
    *((CARDED, CARD, config) for config in (None, "de", "all")),
    (
        "a.txt b.txt",
        "\r\n---\r\nconfigs:\r\n- {config_name: x, data_files: [b.txt]}\r\n---\r\n",
        None,
    ),
]
JUDGE = """
import datasets, json, sys

for repo, commit, config in json.load(sys.stdin):
    settings = datasets.load_dataset_builder(repo, config, revision=commit).config
    files = settings.data_files
    paths = [[str(s), [url.split("/", 5)[5] for url in urls]] for s, urls in files.items()]
    print(json.dumps([type(settings).__name__.removesuffix("Config").lower(), paths]))
"""


def published(hub, names, card="", repo="someone/texts"):
    contents = dict.fromkeys(names.split(), b"{}") | {"README.md": card.encode()}
    return Snapshot(repo, hub.write(repo, contents), Reporter())


@pytest.mark.slow
@pytest.mark.integration
def test_the_files_of_each_split_are_those_that_datasets_finds(hub):
    pytest.importorskip("datasets")
    asked, ours = [], []
    for number, (names, card, config) in enumerate(CASES):
        snapshot = published(hub, names, card, f"someone/case{number}")
        asked.append((snapshot.repo_id, snapshot.commit, config))
        layout = layout_of(snapshot, config)
        assert not layout.is_customised
        ours.append([layout.loader, [list(split) for split in layout.paths.items()]])
    # `datasets` reads its settings at import, so it gets a process of its own.
    said = subprocess.check_output(
        [sys.executable, "-c", JUDGE], input=json.dumps(asked), text=True
    )
    assert ours == [json.loads(line) for line in said.splitlines()]


def test_a_second_look_asks_nothing(hub):
    snapshot = published(hub, CARDED, CARD)
    first = layout_of(snapshot, None)
    assert first.paths["train"] == ["en/b-2.parquet", "en/a-1.parquet", "en/a-10.parquet"]
    hub.requests.clear()
    assert layout_of(snapshot, None) == first
    assert not hub.requests


def config(*entries):
    return "---\nconfigs:\n" + "".join(f"- {{{entry}}}\n" for entry in entries) + "---\n"


@pytest.mark.parametrize(
    ("names", "card", "loader", "is_customised"),
    [
        ("a.json b.json c.zip", "", None, False),
        ("a.xml b.xml c.json", "", None, False),
        ("a.json", config("config_name: a, field: rows"), "json", True),
        ("a.csv", config("config_name: a, sep: ';'"), "csv", False),
    ],
)
def test_what_only_datasets_reads_is_marked(hub, names, card, loader, is_customised):
    assert layout_of(published(hub, names, card), None)[:2] == (loader, is_customised)


@pytest.mark.parametrize(
    "entry",
    [
        "data_files: '{home}/*.txt'",
        "data_files: [a.txt, 'file://{home}/secret.txt']",
        "data_files: [{{split: test, path: ['~/secret.txt']}}]",
        "data_files: '{hub}/datasets/a/b/resolve/main/a.txt'",
        "data_files: 'hf://datasets/a/b/a.txt'",
        "data_files: 'data/../../*.txt'",
        "data_files: 'a.txt::{home}/secret.txt'",
        "data_dir: '{home}'",
        "data_dir: .., data_files: a.txt",
    ],
)
@pytest.mark.parametrize("other", [[], ["config_name: default, data_files: a.txt"]])
def test_a_card_that_points_outside_its_repository_is_refused(hub, cli, tmp_path, entry, other):
    (tmp_path / "secret.txt").write_text("a private note\n" * 100)
    entry = entry.format(home=tmp_path, hub=hub.url)
    published(hub, "a.txt", config(f"config_name: a, {entry}", *other))
    train = ("train", "hf://datasets/someone/texts", "--vocab-size", 260, "-o", tmp_path / "tok")
    assert "outside the repository" in cli(*train, status=2).err


@pytest.mark.parametrize(
    ("names", "card", "asked", "message"),
    [
        ("LICENSE", "", None, "has no data files"),
        ("a.txt texts.py", "", None, "loaded by texts.py"),
        (CARDED, CARD, "enn", "did you mean 'en'"),
        (
            "a.txt",
            config("config_name: a", "config_name: b"),
            None,
            "config=NAME, choose from a, b",
        ),
        ("a.txt", config("config_name: a, data_files: b.txt"), None, "'b.txt', which is absent"),
        ("a.txt", config("config_name: a, data_files: 3"), None, "malformed"),
        ("a.txt", config("name: a"), None, "malformed"),
        ("a.txt", "---\n[1, 2]\n---\n", None, "malformed"),
        ("a.txt", "---\na: [\n---\n", None, "malformed"),
    ],
)
def test_a_layout_that_cannot_be_followed_is_refused(hub, names, card, asked, message):
    with pytest.raises(InputError, match=message):
        layout_of(published(hub, names, card), asked)
