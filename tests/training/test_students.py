"""The files that those who learn BPE write, and the table that they check their trainer by."""

import json
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import tokenmill
from tokenizer_support import by_hand

from tokenmill import Tokenizer
from tokenmill.errors import InputError
from tokenmill.tokenizer.saved_files import save
from tokenmill.training import reference
from tokenmill.training.settings import TrainOptions


def homework(folder, merges, spell=lambda token: token.decode("latin-1"), newline="\n"):
    tokens = [bytes([byte]) for byte in range(256)] + [left + right for left, right in merges]
    folder.mkdir(exist_ok=True)
    (folder / "vocab.json").write_text(json.dumps(dict(enumerate(map(spell, tokens)))))
    lines = "".join(f"{spell(left)} {spell(right)}\n" for left, right in merges)
    (folder / "merges.txt").write_text(lines, encoding="utf-8", newline=newline)
    return folder


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_merges_in_plain_text(tmp_path, newline):
    merges = [(b" ", b"t"), (b"h", b"e"), (b" t", b"he"), (b" ", b" "), (b"\n", b"\n")]
    assert Tokenizer.load(homework(tmp_path, merges, newline=newline)).merges == merges
    with pytest.raises(InputError, match="as hex"):
        Tokenizer.load(homework(tmp_path, merges, lambda token: token.decode(errors="replace")))


@settings(max_examples=40)
@given(st.lists(st.text(" \n\taé", min_size=2, max_size=12).map(str.encode), min_size=1))
def test_plain_text_of_white_space_is_read_back(tmp_path_factory, words):
    merges = [merge for merge, _ in reference.train(Counter(words), TrainOptions(290))]
    assert Tokenizer.load(homework(tmp_path_factory.mktemp("plain"), merges)).merges == merges


def test_diff_names_the_merge_that_makes_a_token_twice(tmp_path):
    wrong = homework(tmp_path / "a", [(b".", b"."), (b".", b".."), (b"..", b".")], bytes.hex)
    save(by_hand([". .", ".. ."]), tmp_path / "b")
    (tmp_path / "t.txt").write_text("... a... b..")
    fault = "merge 2 (.. + .) makes the token ... again, after merge 1 (. + ..)"
    with pytest.raises(InputError, match="again, after merge 1"):
        Tokenizer.load(wrong)
    for more in ([], ["--corpus", tmp_path / "t.txt"]):
        out = tokenmill("diff", wrong, tmp_path / "b", *more, status=1).stdout
        assert "They part at merge 1" in out
        assert f"A fault in A: {fault}" in out


def test_each_merge_with_its_count(cli, tmp_path):
    (tmp_path / "t.txt").write_text("low low lower")
    table = tmp_path / "counts.tsv"
    line = "train", tmp_path / "t.txt", "--vocab-size", 260, "-o", tmp_path / "tok"
    for _ in range(2):
        cli(*line, "--merge-counts", table)
    assert table.read_text().splitlines()[1:] == [
        "0\t3\to\tw\t6f\t77",
        "1\t3\tl\tow\t6c\t6f77",
        "2\t2\t␣\tlow\t20\t6c6f77",
    ]
    assert "--force" in cli(*line, "--merge-counts", tmp_path / "t.txt", status=2).err
    assert "another name" in cli(*line, "--merge-counts", tmp_path / "tok/merges.txt", status=2).err
