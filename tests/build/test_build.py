"""`tokenmill build`: what it makes, what it reuses, and what it refuses."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import EOT, documents, hf_encoder, snapshot, write_corpus

from tokenmill import Tokenizer, limits, load_tokens

RECIPE = """
title = "Two"
[corpus.a]
train = "a.txt"
valid = "v.txt"
vocab_size = 400
[corpus.b]
train = ["b.txt"]
holdout = 0.1
vocab_size = 300
"""


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate("abv"):
        write_corpus(tmp_path / f"{name}.txt", 120, seed)
    Path("r.toml").write_text(RECIPE)


@pytest.fixture
def build(cli):
    return lambda *args, out="out": json.loads(cli("build", *args, "-o", out, "--json").out)


def text_of(name, split, out="out"):
    return Tokenizer.load(f"{out}/tokenizer/{name}").decode(load_tokens(out, name, split))


def changed(before):
    after = snapshot("out")
    return {path for path in before | after if before.get(path) != after.get(path)}


def test_the_folder_and_its_ids(build, cli, tmp_path):
    build("r.toml")
    files = snapshot("out")
    manifest = json.loads(files["build/manifest.json"])
    assert set(manifest["files"]) == set(files) - {"build/manifest.json"}
    assert {path.name for path in Path("out").iterdir()} == {
        ".tokenmill",
        "README.md",
        "build",
        "card",
        "tokenized",
        "tokenizer",
        "verify",
    }
    assert not any(str(tmp_path).encode() in data for data in files.values())
    hf = hf_encoder("out/tokenizer/a/tokenizer.json")
    assert np.load("out/tokenized/a_valid_ids.npy").tolist() == hf(Path("v.txt").read_text())
    assert json.loads(files["verify/report.json"])["passed"] is True
    cli("verify", "out", "--full")
    assert snapshot("out") == files


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.usefixtures("many_cpus")
def test_threads_and_place_change_no_byte(build, tmp_path):
    flags = ["--vocab-size", 400, "--holdout", 0.1]
    build("--train", "a.txt", *flags, "--threads", 1)
    build("--train", tmp_path / "a.txt", *flags, "--threads", 7, out="other")
    assert snapshot("out", with_results=True) == snapshot("other", with_results=True)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("kind", ["txt", "jsonl"])
def test_held_out_documents_are_whole_and_unseen(build, kind):
    texts = documents(200, seed=9)
    Path("c.txt").write_text("".join(text + EOT for text in texts))
    Path("c.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    build("--train", f"c.{kind}", "--vocab-size", 400, "--holdout", 0.2)
    train, valid = (text_of("c", split).split(EOT)[:-1] for split in ("train", "valid"))
    assert 20 < len(valid) < 60
    assert train == [text for text in texts if text not in valid]
    assert valid == [text for text in texts if text not in train]
    Path("seen.txt").write_text(EOT.join(train))
    assert Tokenizer.load("out/tokenizer/c").merges == Tokenizer.train("seen.txt", 400).merges


@pytest.mark.usefixtures("small_blocks")
def test_a_document_longer_than_a_block_is_never_held_out_in_part(build, monkeypatch):
    monkeypatch.setattr(limits, "WHOLE_DOCUMENT_BYTES", 500)
    build("--train", "a.txt", "--vocab-size", 300, "--holdout", 0.9)
    texts = Path("a.txt").read_text().split(EOT)
    parts = [text for split in ("train", "valid") for text in text_of("a", split).split(EOT)[:-1]]
    assert sorted(parts) == sorted(texts[:-1])


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(
    "text", [f"one two{EOT}", "".join(documents(99)) + EOT, f"a b{EOT}c d{EOT}\n"], ids=range(3)
)
def test_too_few_documents_hold_out_the_tail(cli, monkeypatch, text):
    monkeypatch.setattr(limits, "WHOLE_DOCUMENT_BYTES", 500)
    Path("c.txt").write_text(text)
    assert "tail" in cli("build", "--train", "c.txt", "--vocab-size", 300, "-o", "out").err
    train, valid = text_of("c", "train"), text_of("c", "valid")
    assert (
        train + valid == text
        and valid.replace(EOT, "").strip()
        and len(valid) < 20 + len(text) // 50
    )


def test_too_few_rows_hold_out_the_last(build):
    Path("c.csv").write_text("text\none\ntwo\nthree\n")
    build("--train", "c.csv", "--vocab-size", 300)
    assert (text_of("c", "train"), text_of("c", "valid")) == (f"one{EOT}two{EOT}", f"three{EOT}")


@pytest.mark.slow
@pytest.mark.integration
@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(
    "flags",
    [
        *(["--split", name] for name in ("cl100k", "o200k", "nanochat", "digits", "none")),
        ["--split-pattern", r"\p{L}+(?= )|\d"],
        ["--like", "hf", "--special-token", "<é>", "--special-token", EOT],
        ["--like", "minbpe", "--vocab-size", 270],
        ["--shard-tokens", 999],
        ["--min-word-count", 3, "--train-sample", 0.5],
    ],
    ids=str,
)
def test_every_setting_verifies_in_full(build, cli, flags):
    Path("rows.jsonl").write_text(json.dumps({"text": f"a{EOT}b<é>\n "}) + "\n")
    Path("open.txt").write_text(f"a<é>b{EOT}\n")
    Path("next.txt").write_text("\n\nx")
    build(
        "--train",
        "a.txt",
        "rows.jsonl",
        "open.txt",
        "next.txt",
        "--valid",
        "v.txt",
        "--vocab-size",
        400,
        "--full",
        *flags,
    )
    assert "Retraining with" in cli("verify", "out", "--retrain").out
    assert text_of("a", "valid") == Path("v.txt").read_text()


def test_a_vocabulary_past_65536_gives_uint32(build):
    rng = np.random.default_rng(0)
    words = rng.integers(97, 123, (30_000, 9), np.uint8)
    words[:, 0] = 32
    Path("c.txt").write_bytes(words.tobytes())
    build("--train", "c.txt", "--vocab-size", 65_537, "--holdout", 0)
    tokens = load_tokens("out", "c", "train")
    assert tokens.dtype == np.uint32 and tokens.max() == 65_536


def test_a_rerun_redoes_only_what_changed(build):
    build("r.toml")
    before, stamp = snapshot("out"), Path("out/build/manifest.json").stat().st_mtime_ns
    Path("a.txt").touch()
    assert build("r.toml")["seconds"] == {}
    assert Path("out/build/manifest.json").stat().st_mtime_ns == stamp and not changed(before)

    assert build("r.toml", "--title", "New")["seconds"] == {}
    assert changed(before) == {"README.md", "build/manifest.json", "build/recipe.toml"}

    write_corpus(Path("v.txt"), 50, seed=11)
    reused = build("r.toml")["reused"]
    assert reused == ["tokenizer a", "encode a train", "tokenizer b", "encode b train"]

    Path("r.toml").write_text(RECIPE.partition("[corpus.b]")[0])
    build("r.toml", "--force")
    build("r.toml", out="fresh")
    assert snapshot("out") == snapshot("fresh") and not Path("out/tokenizer/b").exists()


def test_a_rerun_after_no_verify_only_verifies(build):
    assert build("r.toml", "--no-verify")["verified"] is False
    again = build("r.toml")
    assert again["verified"] and all(
        stage.startswith(("verify", "compare")) for stage in again["seconds"]
    )
    assert build("r.toml", "--no-verify")["changed"] is False


def test_only_leaves_the_other_corpora(build):
    build("r.toml", "--only", "b")
    assert not Path("out/tokenizer/a").exists()
    build("r.toml", "--only", "a")
    build("r.toml", out="whole")
    assert snapshot("out", with_results=True) == snapshot("whole", with_results=True)


def test_corpora_share_or_bring_a_tokenizer(build, cli):
    cli("train", "v.txt", "--vocab-size", 350, "-o", "mine")
    more = '[corpus.c]\ntrain = "b.txt"\ntokenizer = "a"\n'
    more += '[corpus.d]\ntrain = "b.txt"\ntokenizer = "mine"\n'
    Path("r.toml").write_text(RECIPE + more)
    build("r.toml")
    corpora = json.loads(Path("out/build/manifest.json").read_text())["corpora"]
    assert corpora["c"]["arrays"]["train"]["tokenizer"] == "tokenizer/a"
    assert snapshot("out/tokenizer/d") == snapshot("mine")
    assert build("r.toml")["changed"] is False


def test_the_stored_recipe_rebuilds_the_dataset(build):
    build(
        "--train",
        "a.txt",
        "--vocab-size",
        300,
        "--like",
        "nanochat",
        "--limit",
        "20kB",
        "--title",
        'A "b"',
    )
    shutil.copy("out/build/recipe.toml", "stored.toml")
    build("stored.toml", out="again")
    assert snapshot("out") == snapshot("again")


def test_a_recipe_as_people_type_it(build):
    build("r.toml")
    typed = RECIPE.replace("vocab_size = 400", 'Vocab-Size = 400\nspecial_tokens = "<|endoftext|>"')
    Path("typed.toml").write_bytes(typed.replace("\n", "\r\n").encode("utf-8-sig"))
    build("typed.toml", out="typed")
    assert snapshot("out/tokenized") == snapshot("typed/tokenized")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("vocab_size = 400", "vocab_sise = 400", "did you mean 'vocab_size'"),
        ("vocab_size = 400", 'vocab_size = "big"', "vocab_size"),
        ("vocab_size = 400", "vocab_size = 256", "at least 257"),
        ("vocab_size = 400", "", "vocab_size"),
        ("vocab_size = 400", "vocab_size = 400\nsplit = 'gpt3'", "no split is named 'gpt3'"),
        ('train = "a.txt"', "", "train"),
        ('title = "Two"', "vocab_size = 400", "[corpus.NAME]"),
        ('title = "Two"', "title = Two", "line 2"),
        ("corpus.a", 'corpus."../a"', "plain file name"),
        ("corpus.a", "corpus.B", "letter case"),
        ("0.1", "1.5", "holdout"),
        ("b.txt", "gone.txt", "gone.txt: no such file"),
        ("v.txt", "bad.txt", "offset 2"),
        ("b.txt", "out/README.md", "inside the output folder"),
    ],
)
def test_a_bad_recipe_leaves_the_dataset_as_it_was(build, cli, built, old, new, cause):
    shutil.copytree(built, "out")
    Path("bad.txt").write_bytes(b"ok\xffok")
    Path("r.toml").write_text(RECIPE.replace(old, new))
    assert cause in cli("build", "r.toml", "-o", "out", status=2).err
    assert snapshot("out", with_results=True) == snapshot(built, with_results=True)
    if "output" not in cause:
        cli("build", "r.toml", "-o", "new/out", status=2)
        assert not Path("new").exists()


def test_other_peoples_files_are_safe(build, cli):
    Path("out").mkdir()
    Path("out/README.md").write_text("mine")
    assert "did not write" in cli("build", "r.toml", "-o", "out", status=2).err
    assert snapshot("out") == {"README.md": b"mine"}

    Path("out/README.md").unlink()
    build("r.toml", "--only", "a", "--no-verify")
    Path("out/tokenized/b_train_ids.npy").write_text("mine")
    before = snapshot("out")
    assert "in the way" in cli("build", "r.toml", "-o", "out", "--no-verify", status=2).err
    assert snapshot("out") == before

    Path("out/tokenized/b_train_ids.npy").rename("out/tokenized/notes.txt")
    Path("out/README.md").write_text("my edits")
    build("r.toml", "--no-verify")
    assert Path("out/tokenized/notes.txt").read_text() == "mine"
    assert [path.read_text() for path in Path("out").glob("README.edited-*")] == ["my edits"]


def test_a_wrong_known_answer_fails_the_build(cli):
    Path("r.toml").write_text(RECIPE + "[corpus.b.expect]\ntrain_tokens = 5\n")
    assert "train_tokens to be 5" in cli("build", "r.toml", "-o", "out", status=1).err
    assert "not a finished build" in cli("verify", "out", status=1).err


def test_a_dataset_of_format_version_1_opens(cli):
    stored = Path(__file__).parents[1] / "data/format-1"
    cli("verify", stored, "--full")
    assert text_of("tiny", "valid", stored).startswith("The mill")


def test_a_later_format_is_refused(cli, built):
    shutil.copytree(built, "out")
    path = Path("out/build/manifest.json")
    path.write_text(path.read_text().replace('"format_version": 3', '"format_version": 99'))
    assert "upgrade" in cli("build", "r.toml", "-o", "out", status=2).err


@pytest.mark.parametrize("args", [["--help"], ["build", "--help"], ["encode", "--help"]])
def test_help_imports_no_heavy_library(args):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "tokenmill", *args],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "argparse" in imported
    assert not imported & {
        "numpy",
        "pyarrow",
        "tokenizers",
        "huggingface_hub",
        "datasets",
        "rich",
        "regex",
        "jinja2",
    }


@pytest.mark.slow
def test_the_demo(build):
    assert build("demo")["arrays"][0]["tokens"] > 10**6


@pytest.mark.slow
@pytest.mark.parametrize("name", ["books", "world"])
def test_real_text(build, cli, corpora, name):
    source = corpora(f"{name}.txt")
    build("--train", source, "--vocab-size", 32_000, "--holdout", 0)
    cli(
        "decode",
        f"out/tokenized/{name}_train_ids.npy",
        "--tokenizer",
        f"out/tokenizer/{name}",
        "-o",
        "back.txt",
    )
    assert Path("back.txt").read_bytes() == source.read_bytes()
