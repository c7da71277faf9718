"""Exports give the same ids in the tool that they are for, or are refused."""

import base64
import json
from dataclasses import replace

import numpy as np
import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st
from support import EOT, hf_encoder, snapshot
from tokenizer_support import SAMPLE, by_hand, command, trained

from tokenmill.errors import InputError
from tokenmill.tokenizer import reference
from tokenmill.tokenizer.coder import Coder
from tokenmill.tokenizer.exports import export
from tokenmill.tokenizer.formats.tiktoken import recover_merges
from tokenmill.tokenizer.loader import load
from tokenmill.tokenizer.model import AddedToken, Model
from tokenmill.tokenizer.pretokenizers import GPT2, PATTERNS
from tokenmill.tokenizer.saved_files import save
from tokenmill.training.settings import CONVENTIONS


def in_tiktoken(path):
    tiktoken = pytest.importorskip("tiktoken")
    rows = map(str.split, path.read_text().splitlines())
    ranks = {base64.b64decode(token): int(rank) for token, rank in rows}
    settings = json.loads(path.with_suffix(".tiktoken.json").read_text())
    return tiktoken.Encoding("test", mergeable_ranks=ranks, **settings)


@pytest.mark.parametrize(
    "options",
    [{"like": like} for like in CONVENTIONS]
    + [{"split": split} for split in PATTERNS]
    + [{"pattern": r"\p{L}+|\d"}],
    ids=str,
)
def test_tiktoken(tmp_path, options):
    model, path = trained(**options), tmp_path / "a.tiktoken"
    export(model, "tiktoken", path)
    ids = reference.encode(SAMPLE, model)
    assert reference.encode(SAMPLE, load(path)) == ids
    assert load(path).merges == model.merges
    assert in_tiktoken(path).encode(SAMPLE, allowed_special="all") == ids


@pytest.mark.parametrize("like", CONVENTIONS)
def test_a_bare_tiktoken_file_gives_its_free_ids_to_the_specials(tmp_path, like):
    model = trained(like, specials=(EOT, "<pad>"))
    path, settings = export(model, "tiktoken", tmp_path / "a.tiktoken")
    settings.unlink()
    assert load(path, pre_tokenizer=model.pre_tokenizer, special_tokens=[EOT, "<pad>"]) == model


@given(
    st.lists(st.text("abc", min_size=2, max_size=5), unique=True, max_size=14),
    st.lists(st.text("abc", max_size=12), max_size=5),
)
def test_any_table_of_ranks_encodes_as_in_tiktoken(tokens, words):
    tiktoken = pytest.importorskip("tiktoken")
    vocab = dict(enumerate([bytes([b]) for b in range(256)] + [t.encode() for t in tokens]))
    ranks = {token: i for i, token in vocab.items()}
    merges, whole_words = recover_merges(ranks)
    model = Model(vocab, merges, whole_words=whole_words)
    judge = tiktoken.Encoding("t", pat_str=GPT2.pattern, mergeable_ranks=ranks, special_tokens={})
    text = "\n".join(words + tokens)
    assert reference.encode(text, model) == judge.encode(text) == Coder(model).encode(text)


def test_gpt2(tmp_path):
    model = trained(specials=(EOT, "<é>"))
    vocab, merges = export(model, "gpt2", tmp_path)
    assert load(tmp_path) == model
    if not tokenizers.__version__.startswith("0."):
        pytest.skip("tokenizers 1.x cannot read vocab.json")
    judge = tokenizers.ByteLevelBPETokenizer(str(vocab), str(merges))
    judge.add_special_tokens(list(model.specials))
    assert judge.encode(SAMPLE + "<é>").ids == reference.encode(SAMPLE + "<é>", model)


def test_hf_as_one_file_or_five(tmp_path):
    model = trained("nanochat")
    export(model, "hf", tmp_path / "five")
    (one,) = export(model, "hf", tmp_path / "one.json")
    assert one.read_bytes() == (tmp_path / "five/tokenizer.json").read_bytes()
    assert hf_encoder(one)(SAMPLE) == reference.encode(SAMPLE, model)


@pytest.mark.parametrize("split", ["gpt4", "none"])
def test_minbpe(tmp_path, split):
    model = trained("minbpe", split)
    (path,) = export(model, "minbpe", tmp_path)
    header, pattern, count, special, *merges = path.read_text().splitlines()
    assert (header, pattern, count) == ("minbpe v1", PATTERNS[split] or "", "1")
    assert special == f"{EOT} 419"
    tokens = [bytes([byte]) for byte in range(256)]
    for left, right in map(str.split, merges):
        tokens.append(tokens[int(left)] + tokens[int(right)])
    assert dict(enumerate([*tokens, EOT.encode()])) == model.vocab
    assert load(path) == model


def test_token_bytes_measures_raw_bytes(tmp_path):
    model = trained()
    lengths = np.load(*export(model, "token-bytes", tmp_path / "lengths.npy"))
    assert (lengths.dtype, len(lengths)) == (np.int32, model.size)
    assert (lengths[128], lengths[model.end_of_text]) == (1, 0)
    assert lengths[list("🙂".encode())].sum() == 4
    assert lengths[reference.encode(SAMPLE, model)].sum() == len(SAMPLE.replace(EOT, "").encode())


def test_llmc_reads_every_id_of_its_tokenizer_file(tmp_path):
    vocab = {0: b"a", 2: b"long" * 100, 3: EOT.encode()}
    (path,) = export(Model(vocab, [], {EOT: 3}), "llmc", tmp_path)
    assert path.name == "gpt2_tokenizer.bin"
    with path.open("rb") as file:
        assert np.frombuffer(file.read(1024), "<u4").tolist() == [20240328, 2, 4, 3, *[0] * 252]
        tokens = [file.read(file.read(1)[0]) for _ in range(4)]
        assert not file.read()
    assert tokens == [b"a", "\ufffd".encode(), vocab[2][:255], EOT.encode()]
    with pytest.raises(InputError, match="needs an end-of-text token"):
        export(by_hand([]), "llmc", tmp_path / "none.bin")
    assert list(tmp_path.iterdir()) == [path]


def reversed_ids(model):
    return Model({model.size - i: token for i, token in model.vocab.items()}, model.merges)


@pytest.mark.parametrize(
    ("format", "model", "named"),
    [
        ("minbpe", by_hand(["a b"]).with_specials(["<a b>"]), "white space"),
        ("minbpe", reversed_ids(by_hand(["a b"])), 'like="minbpe"'),
        ("minbpe", by_hand([], whole_words=True), "whole word"),
        ("minbpe", by_hand([]).with_specials(["<a>", "<a>b"]), "longer"),
        ("tiktoken", by_hand([]).with_specials(["<a>", "<a>b"]), "longer"),
        ("tiktoken", by_hand(["b c", "a b", "ab c"]), "any two neighbours"),
        ("tiktoken", reversed_ids(by_hand(["a b", "c d"])), "another order"),
        ("gpt2", replace(by_hand([]), pre_tokenizer=GPT2.named("o200k")), "o200k"),
        (
            "gpt2",
            replace(
                by_hand([]).with_specials(["<m>"]), added=(AddedToken("<m>", 256, lstrip=True),)
            ),
            "swallow",
        ),
    ],
)
def test_an_export_that_would_change_an_id_is_refused(tmp_path, format, model, named):
    with pytest.raises(InputError, match=named):
        export(model, format, tmp_path / "out")
    assert snapshot(tmp_path) == {}


def test_the_command_leaves_other_files_alone(tmp_path, capsys):
    save(trained(), tmp_path / "tok")
    out = tmp_path / "out"
    call = ("export", tmp_path / "tok", "-o", out, "--format")
    assert "--like minbpe" in command(capsys, *call, "minbpe", status=2)
    out.mkdir()
    (out / "vocab.json").write_text("mine")
    assert "--force" in command(capsys, *call, "gpt2", status=2)
    assert snapshot(out) == {"vocab.json": b"mine"}
    assert "merges.txt" in command(capsys, *call, "GPT2", "--force")
    assert load(out) == trained()
    command(capsys, *call, "gpt2")  # the same content is no conflict
