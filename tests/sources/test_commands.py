"""What reading finds, as the commands report it and a dataset records it."""

import json

import pytest
from support import EOT, documents, snapshot
from text_support import jsonl, parquet, tar, write

import tokenmill
from tokenmill.sources import bundles
from tokenmill.tokenized import output

DIRTY = jsonl(["a", None]) + b'{"text": "torn\n{"text": "half \\ud800"}\n'
LENIENT = "--bad-rows", "skip", "--errors", "replace"
FOLDER = {
    "d/README.md": "# A card",
    "d/data/train-00000-of-00001.parquet": parquet(documents(40)),
    "d/data/validation-00000-of-00001.parquet": parquet(documents(5, 1)),
    "d/data/test-00000-of-00001.parquet": parquet(documents(3, 2)),
}


@pytest.fixture(autouse=True)
def in_its_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def counts_of(times):
    return {"null_rows": times, "skipped_rows": times, "replacements": times}


def test_each_count_is_in_the_summary_the_manifest_and_the_card(cli, tmp_path):
    write(
        tmp_path,
        {"a.jsonl": jsonl(documents(50)) + DIRTY * 3, "v.jsonl": jsonl(documents(5, 1)) + DIRTY},
    )
    build = "build", "a.jsonl", "--valid", "v.jsonl", "--vocab-size", 300, "-o", "out", *LENIENT
    printed = cli(*build)
    assert "a, train: skipped 3 rows that could not be read" in printed.out
    assert "WARNING: 4.8% of the rows of a.jsonl were skipped" in printed.err
    expected = {"train": counts_of(3), "valid": counts_of(1)}
    assert tokenmill.open_dataset("out").manifest.corpora["a"].read_counts == expected
    assert "because their text is null or empty: 4" in (tmp_path / "out/README.md").read_text()

    again = json.loads(cli(*build, "--json").out)
    assert (again["changed"], again["read_counts"]) == (False, {"a": expected})
    cli(*build, "--shuffle", 1, "--dedup", "exact")
    assert tokenmill.open_dataset("out").manifest.corpora["a"].read_counts == expected


@pytest.mark.parametrize(
    "command",
    [
        "train a.jsonl --vocab-size 300 -o t",
        "train a.jsonl --vocab-size 300 -o t --like minbpe",
        "encode a.jsonl --tokenizer {} -o a.npy",
    ],
)
def test_train_and_encode_give_the_counts(cli, tmp_path, built, command):
    write(tmp_path, {"a.jsonl": jsonl(documents(50)) + DIRTY * 2})
    args = *command.format(built / "tokenizer/a").split(), *LENIENT
    assert "passed over 2 rows whose text is null" in cli(*args).out
    assert json.loads(cli(*args, "--json").out).items() >= counts_of(2).items()


@pytest.mark.usefixtures("small_blocks")
def test_a_resumed_build_counts_each_row_once(cli, tmp_path, monkeypatch):
    write(tmp_path, {"a.jsonl": b"".join(jsonl([text]) + DIRTY for text in documents(300))})
    build = "build", "a.jsonl", "--vocab-size", 300, "-o", "out", "--json", *LENIENT
    note, notes = output.append_to_journal, []

    def interrupt_the_third(*args):
        notes.append(note(*args))
        if len(notes) == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(output, "append_to_journal", interrupt_the_third)
    cli(*build, status=130)
    printed = cli(*build)
    assert "reused the pieces" in printed.err
    assert json.loads(printed.out)["read_counts"] == {"a": {"train": counts_of(300)}}


def test_each_split_takes_its_own_files_from_a_folder(cli, tmp_path):
    write(tmp_path, FOLDER)
    splits = "--train", "d", "--valid", "d", "--test", "d"
    printed = cli("build", *splits, "--vocab-size", 300, "-o", "out", "--json")
    assert [array["documents"] for array in json.loads(printed.out)["arrays"]] == [40, 5, 3]
    assert "left out d/README.md" in printed.err


@pytest.mark.parametrize("command", ["build", "train", "encode"])
def test_a_limit_keeps_the_columns_that_a_filter_needs(cli, tmp_path, built, command):
    write(tmp_path, {"a.parquet": parquet(documents(200))})
    how = ("--tokenizer", built / "tokenizer/a") if command == "encode" else ("--vocab-size", 300)
    cli(command, "a.parquet", *how, "--limit", "9kB", "--where", "id < 9", "-o", "out")


@pytest.mark.parametrize("files", [{"a.tar": tar({"a.txt": b"a"})}, dict.fromkeys("abc", "text")])
def test_no_source_may_lie_in_the_output_folder(cli, tmp_path, monkeypatch, files):
    monkeypatch.setattr(bundles, "MANY_SOURCES", 2)
    write(tmp_path, {"a.jsonl": jsonl(documents(50))})
    cli("build", "a.jsonl", "--vocab-size", 300, "-o", "out")
    write(tmp_path / "out/in", files)
    printed = cli("build", "out/in", "--name", "a", "--vocab-size", 300, "-o", "out", status=2)
    assert "lies inside the output folder" in printed.err


def test_a_dry_run_shows_what_would_be_read_and_writes_nothing(cli, tmp_path):
    write(tmp_path, {**FOLDER, "v.txt": f"one\n\x1b[2Jtwo{EOT}{'x' * 400}"})
    before = snapshot(tmp_path)
    build = "build", "d", "--valid", "v.txt", "--vocab-size", 300, "-o", "out", "--dry-run"
    lines = [" ".join(line.lstrip("│├└─ ").split()) for line in cli(*build).out.splitlines()]
    assert "d/README.md the dataset's card or metadata" in lines
    assert "v.txt text 424 B" in lines
    assert f"v.txt 'one\\n\\x1b[2Jtwo' {EOT}" in lines
    train, valid = json.loads(cli(*build, "--json").out)["texts"]
    assert [source["format"] for source in train["sources"]] == ["parquet"]
    assert (len(train["left_out"]), valid["split"]) == (3, "valid")
    assert [found["text"] for found in train["documents"]] == [t[:300] for t in documents(40)[:3]]
    assert snapshot(tmp_path) == before and not (tmp_path / "out").exists()
    assert "has no column 'body'" in cli(*build, "--column", "body", status=2).err


def test_a_dry_run_of_a_recipe(cli, tmp_path, built):
    write(tmp_path, {f"many/{i:02}.txt": "text" for i in range(30)} | {"b.jsonl": jsonl("ab")})
    recipe = f"""
        [corpus.a]
        train = "many"
        [corpus.b]
        train = "b.jsonl"
        [corpus.all]
        mix = {{ a = 1, b = 1 }}
        tokenizer = '{built / "tokenizer/a"}'
        [corpus.other]
        train = "b.jsonl"
        tokenizer = "all"
    """
    write(tmp_path, {"r.toml": recipe})
    texts = json.loads(cli("build", "r.toml", "--dry-run", "--json").out)["texts"]
    assert [(text["corpus"], len(text["sources"])) for text in texts] == [
        ("a", 30),
        ("b", 1),
        ("other", 1),
    ]
    printed = cli("build", "r.toml", "--dry-run", "--only", "all").out
    assert "and 10 more" in printed and "other" not in printed


def test_a_dry_run_is_a_tree_with_the_tokens_around_each_document(tmp_path):
    write(tmp_path, {"d/a.jsonl": jsonl("ab"), "d/test.jsonl": jsonl("c"), "d/get.log": "x"})
    framing = {"special_tokens": [EOT, "<s>"], "bos": "<s>"}
    with pytest.warns(UserWarning, match="files for test"):
        tree = tokenmill.build_dataset("out", "d", vocab_size=300, dry_run=True, **framing)
    assert str(tree).splitlines() == [
        "d",
        "├─ train: 1 file, 46 B",
        "│  ├─ sources",
        "│  │  └─ a.jsonl  jsonl  46 B",
        "│  ├─ left out",
        "│  │  ├─ d/get.log     a log",
        "│  │  └─ d/test.jsonl  a file of the test split",
        "│  └─ first documents",
        f"│     ├─ a.jsonl  <s> 'a' {EOT}",
        f"│     └─ a.jsonl  <s> 'b' {EOT}",
        "├─ test: 1 file, 23 B",
        "│  ├─ sources",
        "│  │  └─ test.jsonl  jsonl  23 B",
        "│  ├─ left out",
        "│  │  ├─ d/a.jsonl  a file of the train split",
        "│  │  └─ d/get.log  a log",
        "│  └─ first documents",
        f"│     └─ test.jsonl  <s> 'c' {EOT}",
        "└─ valid: 0.5% of the documents of train",
    ]
    write(tmp_path, {"lone.txt": f"one{EOT}two"})
    (lone,) = tokenmill.build_dataset("out", "lone.txt", vocab_size=300, dry_run=True).texts
    assert [(each.text, each.end) for each in lone.documents] == [("one", EOT), ("two", None)]
    assert not (tmp_path / "out").exists()


def documents_by_split(printed):
    return {array["split"]: array["documents"] for array in json.loads(printed.out)["arrays"]}


def test_a_folders_splits_take_the_place_of_the_holdout(cli, tmp_path):
    write(tmp_path, FOLDER)
    build = "build", "d", "--vocab-size", 300, "--json", "-o"
    assert documents_by_split(said := cli(*build, "out")) == {"train": 40, "valid": 5, "test": 3}
    assert "a file of the train split" not in said.err
    (tmp_path / "r.toml").write_bytes((tmp_path / "out/build/recipe.toml").read_bytes())
    cli("build", "r.toml", "-o", "again")
    assert snapshot(tmp_path / "again") == snapshot(tmp_path / "out")
    assert documents_by_split(cli(*build, "own", "--holdout", 0)) == {"train": 40}


def test_a_file_in_two_splits_is_refused(cli, tmp_path):
    write(tmp_path, {f"d/{i}.jsonl": jsonl(documents(30, i)) for i in range(3)})
    build = "build", "d", "--valid", "d/2.jsonl", "--vocab-size", 300, "-o", "out"
    assert "2.jsonl is in both the train and the valid split" in cli(*build, status=2).err
    cli(*build, "--dedup", "none")


def test_a_folders_name_is_a_column(cli, tmp_path):
    files = {
        f"d/lang={lang}/0.parquet": parquet(documents(n, n)) for lang, n in (("en", 9), ("de", 5))
    }
    write(tmp_path, files | {"t/lang=en/a.txt": "word " * 500_000, "t/lang=de/a.txt": "Wort"})
    flags = "--where", "lang == 'en'", "--vocab-size", 300, "--holdout", 0, "--json", "--no-verify"
    assert documents_by_split(cli("build", "d", *flags, "-o", "rows")) == {"train": 9}
    assert documents_by_split(cli("build", "t", *flags, "-o", "texts")) == {"train": 1}


@pytest.mark.parametrize("command", ["build", "train", "encode"])
def test_what_would_be_misread_is_refused_before_the_work(cli, tmp_path, built, command):
    texts = documents(50)
    write(tmp_path, {"all.jsonl": jsonl([f"{EOT}{text}" for text in texts]), "a.txt": "a\r\n\r\nb"})
    write(tmp_path, {"one.jsonl": jsonl([*texts, f"{EOT} is a token"])})
    how = ("--tokenizer", built / "tokenizer/a") if command == "encode" else ("--vocab-size", 300)
    assert "--specials parse" in cli(command, "all.jsonl", *how, "-o", "out", status=2).err
    printed = cli(command, "a.txt", *how, "--separator", "\\n\\n", "-o", "out", status=2)
    assert "no source holds the separator" in printed.err
    assert "s3://" in cli(command, "one.jsonl", *how, "-o", "s3://bucket/out", status=2).err
    assert len(list(tmp_path.iterdir())) == 3
    cli(command, "all.jsonl", *how, "--specials", "text", "-o", "1")
    cli(command, "one.jsonl", *how, "-o", "2")
    cli(command, "a.txt", *how, "--separator", "\n\n", "-o", "3")
