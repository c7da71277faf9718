"""Which token ends a document, and what `--special-token` may change."""

import json
from pathlib import Path

import numpy as np
import pytest
from families import END, write_family
from support import EOT, documents
from tokenizer_support import trained

from tokenmill import Tokenizer, open_dataset
from tokenmill.tokenizer.exports import export


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.jsonl").write_text("".join(json.dumps({"text": t}) + "\n" for t in documents(20)))


def last_id(cli, tokenizer, *flags):
    cli("encode", "a.jsonl", "--tokenizer", tokenizer, "-o", "a.npy", "--force", *flags)
    return np.load("a.npy")[-1]


def test_a_loaded_tokenizer_keeps_its_end_unless_eos_is_given(cli):
    specials = Tokenizer.load(write_family("qwen2", Path("tok"))).special_tokens
    assert last_id(cli, "tok", "--special-token", "<s>") == specials[END]
    assert last_id(cli, "tok", "--special-token", "<t>") == specials[END]
    assert last_id(cli, "tok", "--eos", "<s>") == specials["<s>"]


@pytest.mark.parametrize("format", ["gpt2", "tiktoken"])
def test_files_without_special_tokens_take_new_ones_and_keep_their_end(cli, format):
    model = trained("nanochat", split="gpt2")
    export(model, format, Path("tok"))
    assert last_id(cli, "tok", "--special-token", "<pad>") == model.specials[EOT]
    assert Tokenizer.load("tok", special_tokens=["<pad>"]).encode("<pad>") == [model.size]


def test_a_token_that_a_tokenizer_json_lacks_is_refused_except_when_extending(cli):
    size = Tokenizer.load(write_family("qwen2", Path("tok"))).vocab_size
    flags = ("a.jsonl", "--special-token", "<pad>", "-o", "out")
    error = cli("build", *flags, "--tokenizer", "tok", status=2).err
    assert "'<pad>' is no special token" in error and "--extend" in error
    cli("train", *flags, "--extend", "tok", "--vocab-size", size + 5)
    specials = Tokenizer.load("out").special_tokens
    assert (next(iter(specials)), specials["<pad>"]) == (END, size)


@pytest.mark.parametrize(
    ("names", "end"),
    [(["<pad>", EOT], EOT), (["<s>", "<pad>", "</s>"], "</s>"), (["<a>", "<b>"], "<a>")],
)
def test_training_ends_documents_with_the_token_that_is_named_like_an_end(cli, names, end):
    Path("a.txt").write_text("".join(text + end for text in documents(20)))
    flags = [f"--special-token={name}" for name in names]
    cli("build", "a.txt", "--vocab-size", 300, "--holdout", 0, "-o", "out", *flags)
    array = open_dataset("out").array("a", "train")
    assert [ids[-1] for ids in array] == [256 + names.index(end)] * 20
