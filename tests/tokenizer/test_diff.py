"""`tokenmill diff` finds where two tokenizers part, and each usual cause."""

import json
from dataclasses import replace

import pytest
from support import EOT, documents
from tokenizer_support import by_hand, command, trained, word_counts

from tokenmill.tokenizer.model import Model
from tokenmill.tokenizer.saved_files import save
from tokenmill.training import incremental
from tokenmill.training.settings import TrainOptions

TEXT = EOT.join(documents(60)).replace("\n", "\r\n")
PLAIN = TrainOptions(400)


def learnt(texts=(TEXT,), **changes):
    """Saved with the plain split and special token, as a student's files would be read."""
    training = replace(PLAIN, **changes)
    counts = word_counts(texts, training)
    return PLAIN.model(list(incremental.train(counts.items(), training)))


@pytest.fixture
def diff(tmp_path, capsys):
    def run(a, b, *flags, corpus=None, status=1):
        save(a, tmp_path / "a")
        save(b, tmp_path / "b")
        if corpus:
            (tmp_path / "corpus.txt").write_bytes(corpus.encode())
            flags += ("--corpus", tmp_path / "corpus.txt")
        return command(capsys, "diff", tmp_path / "a", tmp_path / "b", *flags, status=status)

    return run


def test_the_same(diff):
    assert "are the same" in diff(trained(), trained(), status=0)


def test_the_first_difference_is_readable(diff):
    out = diff(by_hand(["a b", "\n \x1b", "c d"]), by_hand(["a b", "c d"]))
    assert "merge 1 (counting from 0)" in out
    assert r"A: \n + \x1b   (never in the other)" in out
    assert "B: c + d   (merge 2 in the other)" in out


def test_one_is_shorter(diff):
    assert "Then A ends" in diff(trained(size=300), trained())


def test_the_same_merges_with_other_settings(diff):
    other = TrainOptions(420, "hf", special_token=("<s>",), split="gpt4").model(trained().merges)
    out = diff(trained(), other)
    for fact in ("The merges are the same", "gpt2 in A and gpt4 in B", "<s>=0 in B", "ids of"):
        assert fact in out


def test_hints_without_a_corpus(diff):
    assert "special token" in diff(by_hand(["a b"]), by_hand(["< |"]))
    assert "CRLF" in diff(by_hand(["\r \n"]), by_hand(["a b"]))


def test_a_tie(diff):
    text = "mn ab!?yz"
    out = diff(learnt([text]), learnt([text], like="hf"), corpus=text)
    assert "A: y + z   (count 1;" in out
    assert "B: ! + ?   (count 1;" in out
    assert "cause: another tie rule" in out
    assert "A takes the pair with the greatest bytes (--like cs336)" in out
    assert "B takes the pair with the smallest ids (--like hf)" in out


def test_a_tie_broken_by_ids_instead_of_bytes(diff):
    out = diff(by_hand(["a a", "z z"]), by_hand(["a a", "aa b"]), corpus="aa,aab;zz")
    assert "B takes the pair with the greatest ids" in out


@pytest.mark.parametrize(
    ("changes", "cause", "detail"),
    [
        ({"split": "gpt4"}, "another split", "split"),
        ({"special_token": ()}, "special tokens counted as text", "as text"),
        ({"texts": [TEXT.replace("\r\n", "\n")]}, "line ends", "CRLF folded"),
        ({"texts": TEXT.splitlines(keepends=True)}, "line ends", "line by line"),
    ],
)
def test_another_reading_of_the_corpus(diff, changes, cause, detail):
    flags = "--json", "--newlines", "keep"
    found = json.loads(diff(learnt(), learnt(**changes), *flags, corpus=TEXT))
    assert found["cause"] == cause
    assert detail in found["details"][1]
    assert found["a"]["count"] >= found["b"]["count"]


def test_a_miscount_and_another_corpus(diff):
    right = learnt()
    wrong = Model(right.vocab, right.merges[:5] + right.merges[40:], right.specials)
    assert "cause: a miscount" in diff(right, wrong, corpus=TEXT)
    assert "cause: another corpus" in diff(right, wrong, corpus="zzz yyy")
