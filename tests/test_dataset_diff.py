"""`diff` on two datasets."""

import json
import shutil
from pathlib import Path

import pytest
from hub_server import hub_fixture  # noqa: F401
from support import write_corpus

from tokenmill.cli import main

BUILD = ("build", "--vocab-size", 300, "--holdout", 0, "--no-verify")


@pytest.fixture
def differences(cli, capsys, tmp_path, monkeypatch):
    """Builds `a`. The function builds `b` as it is told, and gives the differences by topic."""
    monkeypatch.chdir(tmp_path)
    cli(*BUILD, write_corpus(Path("text.txt"), 200), "-o", "a")

    def compare(*arguments):
        cli(*BUILD, *arguments, "-o", "b")
        status = main(["diff", "a", "b", "--json"])
        result = json.loads(capsys.readouterr().out)
        assert status == (not result["same"]) == bool(result["differences"])
        topics = {}
        for difference in result["differences"]:
            topics.setdefault(difference["topic"], []).append(difference["text"])
        return topics

    return compare


def test_equal_builds_are_the_same(differences):
    assert differences("text.txt") == {}


def test_a_setting_is_named_with_what_it_changed(differences, capsys):
    found = differences("text.txt", "--vocab-size", 310)
    assert found.keys() == {"settings", "counts", "arrays", "tokenizers"}
    assert found["settings"] == ["vocab_size: 300 in A, 310 in B"]
    assert "entries: 300 in A, 310 in B" in found["tokenizers"]
    assert main(["diff", "a", "b"]) == 1
    assert "text: train tokens: " in capsys.readouterr().out


def test_a_default_that_an_earlier_recipe_left_out_is_no_difference(differences):
    old = '[corpus.text]\ntrain = ["text.txt"]\nholdout = 0.0\nvocab_size = 300\n'
    Path("a/build/recipe.toml").write_text(f'license = "unknown"\n{old}')
    assert differences("text.txt", "--errors", "replace")["settings"] == [
        "errors: absent in A, 'replace' in B"
    ]


def test_another_order_shows_though_the_counts_are_equal(differences):
    assert differences("text.txt", "--shuffle", 1).keys() == {"settings", "arrays"}


def test_a_source_with_other_content_is_named(differences):
    found = differences(write_corpus(Path("text.txt"), 150, seed=1))
    assert "settings" not in found
    assert found["sources"][0].startswith("text.txt (train): other content")
    assert "train documents: 200 in A, 150 in B" in found["counts"]
    assert found["tokenizers"][0].startswith("they part at merge")


def test_lone_corpora_are_compared_whatever_their_names(differences):
    found = differences(shutil.copy("text.txt", "copy.txt"))
    assert found["sources"] == ["text.txt (train): only in A", "copy.txt (train): only in B"]
    assert not found.keys() & {"counts", "arrays", "tokenizers"}


def test_a_dataset_beside_a_tokenizer_stands_for_its_tokenizer(differences, cli):
    assert "The tokenizers are the same" in cli("diff", "a", "a/tokenizer/text").out


@pytest.mark.parametrize("address", ["tester/tales", "hf://datasets/tester/tales"])
def test_a_published_dataset_is_compared_without_its_arrays(hub, cli, built, address):
    cli("publish", built, "tester/tales")
    assert "The datasets are the same" in cli("diff", built, address).out
    assert not hub.seen(r"resolve/.*\.npy")


def test_datasets_of_earlier_formats_are_compared(capsys):
    assert main(["diff", *(str(Path(__file__).parent / f"data/format-{n}") for n in (1, 2))]) == 1
    assert "tiny: only in A" in capsys.readouterr().out
