"""Without --split or --like, text with many combining marks is trained under o200k."""

import gzip
import json
import random
import tomllib
from pathlib import Path

import pytest
from support import EOT, documents, snapshot

from tokenmill import Tokenizer, open_dataset

SYLLABLES = [letter + sign for letter in "કગતનમરલસ" for sign in ("", "ા", "િ", "ી", "ે", "ો")]


def gujarati(count):
    rng = random.Random(0)
    return [" ".join("".join(rng.choices(SYLLABLES, k=3)) for _ in range(30)) for _ in range(count)]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("gu.txt").write_text(EOT.join(gujarati(100)), encoding="utf-8")


def split_of(tokenizer):
    return tokenizer._coder.model.pre_tokenizer.name


def trained_split(source, **keywords):
    return split_of(Tokenizer.train(source, 280, progress=False, **keywords))


def test_a_build_chooses_and_records_it_and_its_recipe_rebuilds(cli):
    assert "o200k" in cli("build", "gu.txt", "--vocab-size", 320, "-o", "out").err
    cli("build", "gu.txt", "--vocab-size", 320, "--split", "o200k", "-o", "named")
    assert snapshot(Path("out/tokenized")) == snapshot(Path("named/tokenized"))
    assert open_dataset("out").manifest.tokenizers["tokenizer/gu"].split == "o200k"
    saved = Path("out/build/recipe.toml").read_text()
    assert tomllib.loads(saved)["corpus"]["gu"]["split"] == "o200k"
    cli("verify", "out", "--retrain", "--train", "gu.txt")


@pytest.mark.parametrize(
    ("keywords", "split"),
    [
        ({}, "o200k"),
        ({"split": "auto"}, "o200k"),
        ({"split": "gpt2"}, "gpt2"),
        ({"like": "cs336"}, "gpt2"),
        ({"like": "nanochat"}, "nanochat"),
    ],
)
def test_only_a_split_that_is_left_open_is_chosen(keywords, split):
    assert trained_split("gu.txt", **keywords) == split
    texts = iter(gujarati(100))
    assert split_of(Tokenizer.train_from_iterator(texts, 280, progress=False, **keywords)) == split


def test_counts_and_an_extension_never_choose():
    counts = {word.encode(): 1 for word in gujarati(1)[0].split()}
    Tokenizer.from_counts(counts, 260, progress=False).save("old")
    assert split_of(Tokenizer.load("old")) == trained_split("gu.txt", extend="old") == "gpt2"


def test_stats_chooses(cli):
    printed = cli("stats", "gu.txt", "--vocab-sizes", "280,300", "--json")
    assert [method["split"] for method in json.loads(printed.out)["methods"]] == ["o200k"]
    assert split_of(Tokenizer.load("stats/tokenizer/280")) == "o200k"


@pytest.mark.parametrize(
    ("letters", "mark", "split"),
    [(99, "\u0301", "o200k"), (101, "\u0301", "gpt2"), (5, "\u2764\ufe0f", "gpt2")],
)
def test_the_line_lies_at_one_mark_in_a_hundred_letters(letters, mark, split):
    Path("a.txt").write_text(("ж" + "a" * (letters - 1) + mark + " 12" + EOT) * 50, "utf-8")
    assert trained_split("a.txt") == split


@pytest.mark.slow
@pytest.mark.parametrize("block_bytes", ["300", "4MB"])
def test_the_sample_reaches_all_of_a_file_and_every_source(monkeypatch, block_bytes):
    monkeypatch.setenv("TOKENMILL_BLOCK_BYTES", block_bytes)
    english = "A plain line of English words.\n" * 50_000
    Path("a.txt").write_text(english + "\n".join(gujarati(600)), "utf-8")
    Path("en.txt").write_text(english)
    Path("gu.txt.gz").write_bytes(gzip.compress("\n".join(gujarati(2000)).encode()))
    assert trained_split("a.txt") == trained_split(["en.txt", "gu.txt.gz"]) == "o200k"
    assert trained_split("en.txt") == "gpt2"


def test_rows_that_a_condition_drops_do_not_count():
    rows = [("gu", text) for text in gujarati(50)] + [("en", text) for text in documents(50)]
    lines = (json.dumps({"lang": lang, "text": text}) + "\n" for lang, text in rows)
    Path("a.jsonl").write_text("".join(lines))
    assert trained_split("a.jsonl", where="lang == 'gu'") == "o200k"
    assert trained_split("a.jsonl", where="lang == 'en'") == "gpt2"


@pytest.mark.parametrize(
    ("keys", "split"),
    [
        ("mix = { en = 1, gu = 1 }", "o200k"),
        ("mix = { en = 999, gu = 1 }", "gpt2"),
        ('mix = { en = 1, gu = 1 }\ntokenizer_train = "en.txt"', "gpt2"),
    ],
)
def test_a_mixture_goes_by_the_text_that_it_trains_on(cli, keys, split):
    Path("en.txt").write_text(f"Plain words, and more of them.{EOT}" * 2000)
    parts = "".join(
        f'[corpus.{name}]\ntrain = "{name}.txt"\nholdout = 0\n' for name in ("en", "gu")
    )
    Path("r.toml").write_text(f"{parts}[corpus.all]\nvocab_size = 270\ntokens = 20_000\n{keys}\n")
    cli("build", "r.toml", "-o", "out")
    assert open_dataset("out").manifest.tokenizers["tokenizer/all"].split == split
