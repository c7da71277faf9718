"""`--where`."""

import csv
from pathlib import Path

import pytest
from hub_server import hub_fixture  # noqa: F401
from selection_support import account, build, documents_of, dropped, texts, write

from tokenmill.corpus.conditions import Condition
from tokenmill.errors import InputError

pytestmark = pytest.mark.usefixtures("small_blocks")

ROWS = [
    {
        "text": text,
        "score": None if i % 7 == 0 else i % 5,
        "meta": {"lang": "en" if i % 2 else "de"},
    }
    for i, text in enumerate(texts(90))
]
FLAGS = ["--vocab-size", 260, "--no-verify", "-o", "out"]


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("text", "cells", "results"),
    [
        ("x>=3", [3, 2.5, "10", " 4 ", "x", None, True, float("nan")], "+-++????"),
        ("x != -1e1", [-10, 1, None], "-+?"),
        ("x == 9007199254740993", [9007199254740993, 9007199254740992], "+-"),
        ("x == 'it\\'s'", ["it's", "It's", 1], "+-?"),
        ('x < "2024-06"', ["2024-05-31", "2024-06-01"], "+-"),
        ("x == TRUE", [True, False, "true", "False", 1], "+-+-?"),
        ("x in ['a, b', \"c]\",]", ["a, b", "c]", "a", None], "++-?"),
        (" x IN (1, 2.5) ", [1.0, "2.5", 2], "++-"),
        ("x == 'a and b'", ["a and b"], "+"),
    ],
)
def test_a_condition(text, cells, results):
    condition = Condition.parse(text)
    assert condition.column == "x"
    assert (
        "".join({True: "+", False: "-", None: "?"}[r] for r in condition.results(cells)) == results
    )


@pytest.mark.parametrize("column", ["word count", "meta.score", "domain", "built in", "日本"])
def test_a_column_may_have_any_name(column):
    assert Condition.parse(f"{column} in [1]").column == column
    assert Condition.parse(f"'{column}<' > 1").column == f"{column}<"


@pytest.mark.parametrize(
    "text",
    [
        *(
            "",
            "score",
            "score = 3",
            ">= 3",
            "score >=",
            "lang == en",
            "a > 1 and b > 2",
            "1 < a < 2",
        ),
        *("a in []", "a in [1, 'x']", "a in 3", "a in [1 2]", "a not in [1]", "a == null"),
        "a == __import__('os')",
    ],
)
def test_a_malformed_condition_is_refused(text):
    with pytest.raises(InputError, match="an example is"):
        Condition.parse(text)


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet", "a.arrow", "a.csv"])
def test_every_format_keeps_the_same_rows(name):
    if name == "a.csv":
        with Path(name).open("w", newline="") as file:
            rows = [(row["text"], row["score"], row["meta"]["lang"]) for row in ROWS]
            csv.writer(file).writerows([("text", "score", "meta.lang"), *rows])
    else:
        write(name, ROWS)
    build(train=name, where=["score != 3", "meta.lang == 'en'"], holdout=0.2)
    keeps = [row["score"] not in (None, 3) and row["meta"]["lang"] == "en" for row in ROWS]
    kept = [row["text"] for row, keep in zip(ROWS, keeps, strict=True) if keep]
    assert sorted(documents_of() + documents_of("valid")) == sorted(kept)
    assert dropped() == [(name, i, "where", None, None) for i in range(90) if not keeps[i]]
    assert account()["read"] == 90
    assert account()["dropped"] == {"where": 90 - len(kept)}


def test_filtering_gives_the_dataset_of_the_rows_that_match():
    """With so few rows, the tail is held out: that of the rows that match."""
    write("a.jsonl", ROWS)
    write("b.jsonl", [row for row in ROWS if row["score"] == 1])
    build(train="a.jsonl", where="score == 1", vocab_size=300, holdout=0.001)
    build(train="b.jsonl", out="plain", vocab_size=300, holdout=0.001)
    assert len(documents_of("valid")) == 1
    for path in (
        "tokenized/c_train_ids.npy",
        "tokenized/c_valid_ids.npy",
        "tokenizer/c/vocab.json",
    ):
        assert Path("out", path).read_bytes() == Path("plain", path).read_bytes()


def test_rows_that_the_reader_passes_over_are_accounted_for():
    write("a.jsonl", [{"text": None, "score": 1}, *ROWS[1:3], {"text": None}, *ROWS[3:5]])
    build(train="a.jsonl", where="score != 3", holdout=0)
    assert [row[1:3] for row in dropped()] == [(0, "null"), (3, "null"), (4, "where")]
    assert account()["read"] == 6


@pytest.mark.parametrize(
    ("source", "where", "cause"),
    [
        ("a.jsonl", "scor > 1", "no row of a.jsonl has a column 'scor'"),
        ("a.parquet", "scor > 1", "no row of a.parquet has a column 'scor'"),
        ("a.jsonl", "score > 9", "90 of 90 documents are dropped"),
        ("a.jsonl", "score == '3'", "90 of 90 documents are dropped"),
        ("a.txt", "score > 1", "no row of a.txt has a column"),
    ],
)
def test_a_filter_that_cannot_be_meant_is_refused(cli, source, where, cause):
    write(source, texts(9) if source == "a.txt" else ROWS)
    assert cause in cli("build", "--train", source, "--where", where, *FLAGS, status=2).err


@pytest.mark.parametrize("limit", [{}, {"limit": "1MB"}], ids=["whole", "limit"])
def test_rows_on_the_hub(hub, limit):
    hub.write("someone/web", {"data/train-0.parquet": Path(write("a.parquet", ROWS)).read_bytes()})
    build(train="hf://datasets/someone/web/data", where="score > 3", holdout=0, **limit)
    assert documents_of() == [row["text"] for row in ROWS if row["score"] == 4]
