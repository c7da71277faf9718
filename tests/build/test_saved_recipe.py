"""The recipe that a dataset saves: what it states, what it hides, and that it builds the same."""

import json
import shutil
import tomllib
from pathlib import Path

import pytest
import tomli_w
from support import EOT, documents, snapshot

from tokenmill import Tokenizer, build_dataset, options
from tokenmill.build.recipe import BUNDLED, read_recipe
from tokenmill.build.tables import CORPUS_KEYS

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_rows(path, seed):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    rows = ({"text": text, "score": i % 5} for i, text in enumerate(documents(40, seed)))
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(Path(path).absolute())


def write_recipe(corpora, path="r.toml"):
    Path(path).write_text(tomli_w.dumps({"corpus": corpora}))
    return path


def saved(folder="out"):
    return tomllib.loads(Path(folder, "build/recipe.toml").read_text())["corpus"]


def assert_it_rebuilds(laid):
    """`laid` gives the file to lay beside the recipe under each name."""
    for name, path in {"recipe.toml": "out/build/recipe.toml", **laid}.items():
        Path("elsewhere", name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, Path("elsewhere", name))
    build_dataset("again", "elsewhere/recipe.toml")
    assert snapshot("again", with_results=True) == snapshot("out", with_results=True)


def test_it_states_each_setting_that_has_a_default():
    build_dataset("out", train=write_rows("ann/c.jsonl", 0), vocab_size=300, like="nanochat")
    table = saved()["c"]
    expected = {"train": ["c.jsonl"], "holdout": 0.005, "split": "nanochat", "min_frequency": 1}
    expected |= {"special_token": [EOT], "input_format": "auto", "column": "auto"}
    assert table.items() >= expected.items()
    for name, key in CORPUS_KEYS.items():
        if key.default and key.metadata["is_flag"]:
            assert name in table
    assert_it_rebuilds({"c.jsonl": "ann/c.jsonl"})


def test_sources_and_tokenizers_of_one_name_stay_apart():
    laid, corpora = {}, {}
    for seed, language in enumerate(["en", "de"]):
        rows = write_rows(f"ann/{language}/train.jsonl", seed)
        Tokenizer.train(rows, 270 + seed).save(f"ann/{language}")
        tokenizer = rows.replace("train.jsonl", "tokenizer.json")
        corpora[language] = {"train": rows, "tokenizer": tokenizer, "holdout": 0.1}
        for name in ("train.jsonl", "tokenizer.json", "tokenizer_config.json"):
            laid[f"{language}/{name}"] = f"ann/{language}/{name}"
    corpora["both"] = {"train": [corpus["train"] for corpus in corpora.values()], "tokenizer": "en"}
    build_dataset("out", write_recipe(corpora))
    assert saved()["both"]["train"] == ["en/train.jsonl", "de/train.jsonl"]
    assert saved()["de"]["tokenizer"] == "de/tokenizer.json"
    assert not any(b"ann/" in data for data in snapshot("out").values())
    assert_it_rebuilds(laid)


def test_a_saved_name_is_never_taken_for_another_thing():
    laid = {"web/a.jsonl": write_rows("ann/web/a.jsonl", 0), "v.jsonl": write_rows("v.jsonl", 1)}
    Tokenizer.train("v.jsonl", 270).save("ann/c")
    laid |= {f"c/{path.name}": path for path in Path("ann/c").iterdir()}
    build_dataset("out", name="c", train="ann/web/*.jsonl", valid="v.jsonl", tokenizer="ann/c")
    assert (saved()["c"]["train"], saved()["c"]["tokenizer"]) == (["web/*.jsonl"], "./c")
    assert_it_rebuilds(laid)


@pytest.mark.parametrize(
    ("train", "valid", "names"),
    [
        ("ann/*.jsonl", "ann/v/b.jsonl", ["*.jsonl", "v/b.jsonl"]),
        ("ann/*.jsonl", "ann/v/a.jsonl", ["*.jsonl", "v/a.jsonl"]),
        ("ann/a.jsonl", "ann/v/a.jsonl", ["a.jsonl", "v/a.jsonl"]),
        ("ann/en", "ann/de/a.jsonl", ["en", "de/a.jsonl"]),
    ],
)
def test_no_glob_gains_a_file_and_no_source_is_renamed(train, valid, names):
    first = train.replace("*", "a") if "." in train else f"{train}/a.jsonl"
    laid = {path.removeprefix("ann/"): write_rows(path, i) for i, path in enumerate([first, valid])}
    build_dataset("out", name="c", train=train, valid=valid, vocab_size=270)
    assert [*saved()["c"]["train"], *saved()["c"]["valid"]] == names
    assert not any(b"ann/" in data for data in snapshot("out").values())
    assert_it_rebuilds(laid)


def test_filters_beside_a_recipe_add_up(cli):
    write_rows("recipes/c.jsonl", 0)
    for path in ("recipes/one.txt", "two.txt"):
        Path(path).write_text(f"Which of these many words stand in the file {path}?")
    table = {"train": "c.jsonl", "vocab_size": 300, "holdout": 0}
    write_recipe(
        {"c": table | {"where": "score >= 2", "decontaminate": "one.txt"}}, "recipes/r.toml"
    )
    flags = ["--where", "score <= 3", "--decontaminate", "two.txt"]
    summary = cli("build", "recipes/r.toml", *flags, "-o", "out").out
    for words in ("score >= 2", "score <= 3", "one.txt", "two.txt", " 16 documents"):
        assert words in summary
    assert saved()["c"]["decontaminate"] == ["one.txt", "two.txt"]


@pytest.mark.parametrize(
    "address",
    [
        "https://ann:s3cr3t@example.org/x",
        "https://s3cr3t@example.org/x",
        "https://example.org/x?a=1&X-Amz-Signature=s3cr3t",
        "https://example.org/x?sv=1&sig=s3cr3t",
        "https://example.org/x#access_token=s3cr3t",
    ],
)
@pytest.mark.parametrize("key", ["url", "description", "references", "title", "tokenizer"])
def test_an_address_with_a_secret_is_refused(cli, key, address):
    table = {"train": write_rows("c.jsonl", 0), "vocab_size": 300}
    recipe, value = {"corpus": {"c": table}}, f"From {address}."
    (table if key in CORPUS_KEYS else recipe)[key] = [value] if key == "references" else value
    Path("r.toml").write_text(tomli_w.dumps(recipe))
    error = cli("build", "r.toml", "-o", "out", status=2).err
    assert f"`{key}` holds an address" in error and "s3cr3t" not in error
    assert not Path("out").exists()


def test_an_ordinary_address_is_not():
    words = (
        "https://example.org/@ann/x?id=3&keyword=a&author=b#top ann@example.org "
        "ssh://git@example.org/a hf://datasets/a/b@main"
    )
    table = {"train": "c.jsonl", "vocab_size": 300, "description": words}
    assert read_recipe(write_recipe({"c": table}), {}).corpora["c"].credit.description == words


def test_the_cs336_recipe_leaves_nothing_to_a_default():
    of_rows_or_files = {"column", "quoting", "bad_rows", "loss"}
    stated = tomllib.loads((BUNDLED / "cs336.toml").read_text(encoding="utf-8"))["corpus"]
    for name, corpus in read_recipe("cs336", {}).corpora.items():
        for group in (corpus.tokenizer, corpus.reading):
            applied = {key for key, value in options.settings(group).items() if value}
            assert applied - of_rows_or_files <= stated[name].keys()
