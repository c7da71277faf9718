"""Datasets made with every family: they hold HF's ids, verify, and fail when they are damaged."""

import json
import re
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest
from families import BOS, END, FAMILIES, IS_OLD_HF, nasty, write_family

from tokenmill import Tokenizer, open_dataset
from tokenmill.runtime.files import sha256
from tokenmill.tokenized import decoder
from tokenmill.tokenizer.formats import hf_pipeline
from tokenmill.tokenizer.normalizers import Normalizer
from tokenmill.verify import scan

IDS = "out/tokenized/a_train_ids.npy"
FRAMING = re.compile(rf"^\s*({BOS})+|{END}|<\|endoftext\|>")
TEXTS = [FRAMING.sub("", nasty(seed, 200)) + "." for seed in range(60)]
QUICK = ("pythia", "llama2", "mistral")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch, small_blocks):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(scan, "_BLOCK_TOKENS", 331)
    monkeypatch.setattr(decoder, "BLOCK_TOKENS", 7)


@pytest.fixture
def build(cli):
    def run(family, *flags, texts=TEXTS, rows=False, status=0):
        path = write_family(family, Path("tok"))
        end = Tokenizer.load(path)._coder.model.separator
        source = Path("a.jsonl" if rows else "a.txt")
        lines = (json.dumps({"text": text}) + "\n" if rows else text + end for text in texts)
        source.write_bytes("".join(lines).encode())
        holdout = () if "--holdout" in flags else ("--holdout", 0)
        args = ("--train", source, "--tokenizer", "tok", "-o", "out", *holdout, *flags)
        return cli("build", *args, "--newlines", "keep", status=status)

    return run


def documents(split="train"):
    return [ids.tolist() for ids in open_dataset("out").array("a", split)]


def record():
    return open_dataset("out").manifest.corpora["a"].arrays["train"]


@pytest.mark.parametrize("rows", [False, True])
@pytest.mark.parametrize(
    "family", [f if f in QUICK else pytest.param(f, marks=pytest.mark.slow) for f in FAMILIES]
)
def test_a_build_verifies_and_holds_each_documents_ids(build, family, rows):
    is_judged = IS_OLD_HF or family != "falcon"
    if not is_judged:
        assert "tokenizers<1" in build(family, rows=rows, status=1).err
    printed = build(family, "--full" if is_judged else "--no-verify", "--bos", BOS, rows=rows)
    ours = Tokenizer.load("tok")
    model = ours._coder.model
    assert f"open with <s> ({model.specials[BOS]}) and end with {model.separator}" in printed.out
    kept = Path("out/tokenizer/a/tokenizer.json")
    assert kept.read_bytes() == Path("tok/tokenizer.json").read_bytes()
    alone = ours.encode_batch(TEXTS, special=not rows)
    assert documents() == [[model.specials[BOS], *ids, model.end_of_text] for ids in alone]
    changed = sum(ours.decode(ids) != text for ids, text in zip(alone, TEXTS, strict=True))
    assert changed <= record().changed <= changed + len(record().stretches) - 1
    assert (f"touched {record().changed} doc" in Path("out/README.md").read_text()) == (
        not model.round_trips
    )


@pytest.mark.parametrize("bos", [(), ("--bos", BOS), ("--bos", END)])
def test_unchanged_text_decodes_to_its_source_and_is_held_to_its_hash(build, cli, bos):
    build("llama2", *bos, texts=["", " a b", "", "", "b  a.\n" * 900, "the"] * 3)
    assert record().sources[0].verbatim and not record().changed
    cli("decode", "out", "-o", "back.txt")
    assert Path("back.txt").read_bytes() == Path("a.txt").read_bytes()


@pytest.mark.parametrize("family", ["pythia", "llama2"])
@pytest.mark.parametrize("bos", [BOS, END])
def test_a_mixture_of_rows_and_text_verifies(build, cli, family, bos):
    build(family, "--no-verify", "--bos", bos)
    whole = documents()
    Path("b.jsonl").write_text("".join(json.dumps({"text": t + END}) + "\n" for t in TEXTS))
    Path("r.toml").write_text(
        '[corpus.p]\ntrain = "a.txt"\nholdout = 0\n[corpus.q]\ntrain = "b.jsonl"\nholdout = 0\n'
        f'[corpus.a]\nmix = {{p = 3, q = 1}}\ntokenizer = "tok"\nbos = "{bos}"\n'
    )
    assert "verified against" in cli("build", "r.toml", "-o", "out", "--full").out
    assert {ids[0] for ids in documents()} == {whole[0][0]}
    assert sum(ids in whole for ids in documents()) > 50
    assert record().changed > 0


@pytest.mark.parametrize("holdout", [0.1, 0.5, 0.73])
@pytest.mark.parametrize("text", ["a b " * 3000, "ab" * 800 + " a" + "b" * 1600])
def test_a_tail_that_is_held_out_opens_a_document(build, monkeypatch, holdout, text):
    monkeypatch.setattr("tokenmill.limits.WHOLE_DOCUMENT_BYTES", 150)
    build("qwen2", "--bos", BOS, "--holdout", holdout, texts=[text])
    opening = Tokenizer.load("tok").special_tokens[BOS]
    assert [ids[0] for ids in documents() + documents("valid")] == [opening] * 2


def test_every_export_has_both_tokens(build):
    formats = [f"--format={name}" for name in ("nanogpt", "llmc", "megatron", "parquet")]
    build("mistral", "--bos", END, "--eos", BOS, *formats, rows=True)
    ids, specials = np.load(IDS).tolist(), Tokenizer.load("tok").special_tokens
    assert (ids[0], ids[-1]) == (specials[END], specials[BOS])
    for name, offset in (("nanogpt", 0), ("llmc", 1024), ("megatron", 0)):
        (path,) = Path("out/tokenized", name).glob("a/*.bin")
        assert np.fromfile(path, "<u2", offset=offset).tolist() == ids
    (path,) = Path("out/tokenized/parquet").glob("a/*")
    assert pyarrow.parquet.read_table(path)["input_ids"].to_pylist() == documents()


def test_a_trained_tokenizer_takes_both_flags_and_encode_names_them(cli):
    Path("a.txt").write_text("<e>".join(TEXTS))
    flags = ["--special-token=<b>", "--special-token=<e>", "--bos=<b>", "--eos=<e>"]
    cli("build", "--train", "a.txt", "--vocab-size", 300, "--holdout", 0, "-o", "out", *flags)
    printed = cli("encode", "a.txt", "--tokenizer", "out", "-o", "again.npy")
    assert "documents open with <b> (256) and end with <e> (257)" in printed.out
    assert np.load("again.npy").tolist() == np.load(IDS).tolist()
    assert [ids[0] for ids in documents()] == [256] * len(TEXTS)


def test_a_token_that_the_tokenizer_lacks(build):
    assert "--eos: '<e>' is no special token" in build("qwen2", "--eos", "<e>", status=2).err


def test_marks_that_releases_of_hf_normalise_differently_verify(build):
    texts = ["a\u1dfa\u0334", "\U00011935\U00011930", "a\u0897\u0316", "e\u0301"]
    assert "verified against" in build("qwen2", "--full", texts=texts).out
    assert record().changed == 1
    assert open_dataset("out").manifest.tokenizers["tokenizer/a"].normalizer_unicode_version


def test_a_misread_normaliser_fails_though_the_text_is_normal(build, monkeypatch):
    monkeypatch.setattr(hf_pipeline, "read_normalizer", lambda *_: Normalizer("NFKC"))
    assert "tokenmill gives the ids" in build("qwen2", texts=["a b"], status=1).err


def test_an_encoder_that_skips_normalising_fails(build, monkeypatch):
    compiled = Normalizer().compiled()
    monkeypatch.setattr(Normalizer, "compiled", lambda _: compiled)
    assert "it holds the ids" in build("qwen2", texts=["e\u0301"], status=1).err


@pytest.mark.parametrize("family", ["pythia", "llama2"])
def test_damage_fails(build, cli, family):
    build(family, "--bos", BOS)
    sound, manifest = np.load(IDS), json.loads(Path("out/build/manifest.json").read_text())
    ids = {token: i for i, token in Tokenizer.load("tok").vocab.items()}
    starts = np.load(IDS.replace("ids", "offsets"))
    dots = [stop - 2 for _, stop in pairwise(starts.tolist()) if sound[stop - 2] == ids[b"."]]
    for at, wrong in ((starts[7], ids[b"/"]), (dots[0], ids[b"/"]), (dots[0], sound[0])):
        damaged = sound.copy()
        damaged[at] = wrong
        np.save(IDS, damaged)
        manifest["files"][IDS[4:]]["sha256"] = sha256(Path(IDS))
        Path("out/build/manifest.json").write_text(json.dumps(manifest))
        assert "at position" in cli("verify", "out", status=1).err
