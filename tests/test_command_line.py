"""What the command line forgives."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from support import snapshot, write_corpus


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_corpus(Path("corpus.txt"), 600)


def test_a_text_file_and_a_rounded_size_are_enough(cli):
    assert "corpus-dataset" in cli("build", "corpus.txt", "--vocab-size", "0.4k").out
    cli("build", "--train", "corpus.txt", "--vocab-size", 400, "-o", "out")
    assert snapshot("corpus-dataset") == snapshot("out")


@pytest.mark.parametrize("typed", ["--vocab_size", "--vocabsize", "--Vocab-Size", "--vocab"])
def test_a_mistyped_flag_gets_a_suggestion(cli, typed):
    assert "did you mean --vocab-size?" in cli("build", "corpus.txt", typed, 400, status=2).err


def test_a_flag_given_twice_gets_a_notice(cli):
    printed = cli("train", "corpus.txt", "--vocab-size", 300, "--vocab-size", 280, "-o", "t")
    assert "--vocab-size takes one value" in printed.err and "280" in printed.out


def flags_in_help(cli, capsys, *arguments):
    with pytest.raises(SystemExit):
        cli(*arguments)
    return set(re.findall(r"^  (?:-\w[^,]*, )?(--[\w-]+)", capsys.readouterr().out, re.MULTILINE))


@pytest.mark.parametrize("command", ["build", "train", "encode", "stats"])
def test_the_short_help_has_the_common_flags_and_the_long_one_all(cli, capsys, command):
    short, whole = (flags_in_help(cli, capsys, command, flag) for flag in ("-h", "--help"))
    assert "--output" in short and len(short) <= 15
    assert short < whole and "--max-memory" in whole - short


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        ("bui", "build"),
        ("build --vocab-s", "--vocab-size"),
        ("encode --format nano", "nanogpt"),
        ("train corp", "corpus.txt"),
    ],
)
def test_bash_completes_commands_flags_choices_and_files(cli, words, offered):
    script = cli("completion", "bash").out
    script += f"COMP_WORDS=(tokenmill {words}); COMP_CWORD={len(words.split())}\n"
    script += '_shtab_tokenmill; echo "${COMPREPLY[@]}"'
    assert subprocess.run(
        ["bash"], input=script, capture_output=True, text=True
    ).stdout.split() == [offered]


def test_a_limit_sets_aside_the_known_answers(cli):
    Path("r.toml").write_text(
        '[corpus.a]\ntrain = "corpus.txt"\nvocab_size = 300\nexpect = { train_tokens = 1 }\n'
    )
    assert "expects" in cli("build", "r.toml", "-o", "out", status=1).err
    assert "do not apply" in cli("build", "r.toml", "--limit", "50kB", "-o", "out").err
    assert json.loads(Path("out/build/manifest.json").read_text())["verified"]


def test_a_rerun_says_when_every_id_has_changed(cli):
    build = ["build", "corpus.txt", "--vocab-size", 300]
    cli(*build)
    assert "every id has changed" not in cli(*build, "--shard-tokens", "20k").err
    write_corpus(Path("corpus.txt"), 600, seed=1)
    assert "every id has changed" in cli(*build).err


def test_the_summary_names_each_export(cli):
    printed = cli("build", "corpus.txt", "--vocab-size", 300, "--format", "megatron").out
    assert "corpus_train_text_document.bin" in printed and "in 2 files" in printed
