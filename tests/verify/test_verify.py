"""Each check of `tokenmill verify` fails on the damage that it is there for."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support import EOT, documents, rehash, write_corpus

from tokenmill import Tokenizer, _kernel
from tokenmill.verify import reference

IDS, OFFSETS, ROWS = (
    "tokenized/a_train_ids.npy",
    "tokenized/a_train_offsets.npy",
    "tokenized/b_train_ids.npy",
)
MANIFEST = Path("build/manifest.json")


@pytest.fixture(autouse=True)
def copy(built, tmp_path, monkeypatch):
    shutil.copytree(built, tmp_path / "out")
    monkeypatch.chdir(tmp_path / "out")


def edit_json(path, change):
    tree = json.loads(Path(path).read_text())
    change(tree)
    Path(path).write_text(json.dumps(tree))


@pytest.fixture
def failure(cli):
    """The cause that verify gives once the manifest's hashes have been made to match."""

    def run():
        rehash(".")
        return cli("verify", ".", status=1).err

    return run


def put(path, position, *values):
    array = np.load(path)
    array[position : position + len(values)] = values
    np.save(path, array)


def test_rehashing_alone_is_no_damage(cli):
    rehash(".")
    assert "passed" in cli("verify", ".").out


def test_any_changed_or_missing_file(cli):
    for path in map(Path, json.loads(MANIFEST.read_text())["files"]):
        data = path.read_bytes()
        path.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
        assert str(path) in cli("verify", ".", status=1).err
        path.unlink()
        assert f"{path} is missing" in cli("verify", ".", status=1).err
        path.write_bytes(data)


def test_a_torn_manifest(cli):
    MANIFEST.write_text(MANIFEST.read_text()[:-50])
    assert "manifest.json" in cli("verify", ".", status=1).err


def test_an_id_out_of_range(failure):
    put(IDS, 5000, 400)
    assert f"{IDS}: at position 5000, the id 400" in failure()


def test_ids_that_are_not_utf8(failure):
    at = int(np.load(OFFSETS)[9])
    put(IDS, at, 0xFF)
    assert f"{IDS}: at position {at}" in failure()


@pytest.mark.parametrize("path", [IDS, ROWS])
def test_other_text_in_its_right_encoding(failure, path):
    ids = np.load(path)
    put(path, int(np.flatnonzero(ids == ord("!"))[7]), ord("?"))
    assert f"{path}: at position 0" in (cause := failure()) and "hash differs" in cause


def test_the_same_text_in_other_tokens(failure):
    vocab = Tokenizer.load("tokenizer/a").vocab
    known, ids = {token: i for i, token in vocab.items()}, np.load(IDS).tolist()
    for at in range(len(ids) // 2, len(ids)):
        left, right = vocab[ids[at]], vocab[ids[at + 1]]
        if left[:-1] in known and left[-1:] + right in known:
            put(IDS, at, known[left[:-1]], known[left[-1:] + right])
            break
    assert f"{IDS}: at position {at}, in the text" in failure()


@pytest.mark.parametrize(
    "change",
    [
        lambda a: a[:-1],
        lambda a: np.append(a, a[:1]),
        lambda a: a.astype(np.uint32),
        lambda a: a.astype(float),
        lambda a: a[:100].reshape(10, 10),
    ],
)
def test_an_array_of_another_shape(failure, change):
    np.save(IDS, change(np.load(IDS)))
    assert IDS in failure()


def test_bytes_after_the_array(failure):
    Path(IDS).write_bytes(Path(IDS).read_bytes() + b"\0\0")
    assert IDS in failure()


@pytest.mark.parametrize(
    "change",
    [
        lambda a: a + (np.arange(len(a)) == 7).astype(np.uint64),
        lambda a: a + (np.arange(len(a)) == 0).astype(np.uint64),
        lambda a: a[:-1],
        lambda a: np.append(a, a[-1:]),
        lambda a: a.astype(np.uint32),
    ],
)
def test_wrong_offsets(failure, change):
    np.save(OFFSETS, change(np.load(OFFSETS)))
    assert OFFSETS in failure()


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("merges.json", lambda merges: merges.reverse()),
        ("vocab.json", lambda vocab: vocab.update(a=98, b=97)),
        ("tokenizer.json", lambda spec: spec["model"]["merges"].pop()),
        ("tokenizer.json", lambda spec: spec["pre_tokenizer"].update(use_regex=False)),
        ("tokenizer.json", lambda spec: spec.update(normalizer={"type": "Lowercase"})),
        ("tokenizer_config.json", lambda config: config.update(eos_token="</s>")),
    ],
)
def test_tokenizer_files_that_disagree(failure, name, change):
    edit_json(f"tokenizer/a/{name}", change)
    assert "tokenizer/a" in failure()


def test_another_corpus_tokenizer(failure):
    shutil.copytree("tokenizer/b", "tokenizer/a", dirs_exist_ok=True)
    assert "merges_digest differs" in failure()


def test_an_array_paired_with_another_tokenizer(failure):
    edit_json(
        MANIFEST,
        lambda tree: tree["corpora"]["a"]["arrays"]["train"].update(tokenizer="tokenizer/b"),
    )
    assert IDS in failure()


@pytest.mark.parametrize("key", ["tokens", "documents", "separators", "text_bytes"])
def test_a_wrong_figure_in_the_manifest(failure, key):
    edit_json(MANIFEST, lambda tree: tree["corpora"]["a"]["arrays"]["train"].update({key: 3}))
    assert IDS in failure()


def test_a_source_hash_that_the_array_does_not_decode_to(failure):
    edit_json(
        MANIFEST,
        lambda tree: tree["corpora"]["a"]["arrays"]["train"]["sources"][0].update(xxh128="0"),
    )
    assert "does not decode to the hash of a.txt" in failure()


@pytest.mark.parametrize("path", ["../secret", "/etc/passwd", "card/../../x", "tokenized\\..\\x"])
def test_a_path_outside_the_folder(cli, path):
    edit_json(MANIFEST, lambda tree: tree["files"].update({path: {"sha256": "0", "bytes": 0}}))
    assert "outside" in cli("verify", ".", status=1).err


@pytest.fixture
def build(cli, tmp_path):
    def run(text, status):
        (tmp_path / "c.txt").write_text(text)
        flags = ["--valid", write_corpus(tmp_path / "v.txt", 5, 1), "--vocab-size", 300]
        return cli(
            "build", "--train", tmp_path / "c.txt", *flags, "-o", tmp_path / "new", status=status
        ).err

    return run


def test_a_kernel_that_merges_wrongly_fails_the_build(build, monkeypatch, tmp_path):
    real = _kernel.Encoder16
    monkeypatch.setattr(
        _kernel, "Encoder16", lambda table, *rest: real((*table[:2], table[2][:-12]), *rest)
    )
    assert "the pre-token" in build(write_corpus(tmp_path / "t.txt").read_text(), status=1)
    assert not (tmp_path / "new" / MANIFEST).exists()


def test_a_kernel_that_splits_wrongly_fails_the_build(build, monkeypatch):
    """Each piece is a pre-token that HF encodes alike, so only whole documents can show this."""
    real = _kernel.Splitter
    monkeypatch.setattr(_kernel, "Splitter", lambda _, *rest: real(_kernel.Pattern.digits, *rest))
    assert f"where {reference.NAME} gives" in build(f"a  1 b  c   d{EOT}" * 9, status=1)


def failing_with(message):
    def fail(*args, **keywords):
        raise ValueError(message)

    return lambda *_, **__: SimpleNamespace(encode_batch=fail, encode_batch_fast=fail)


def test_where_hf_saw_nothing_the_dataset_is_not_verified(build, cli, tmp_path, monkeypatch):
    giving_up = failing_with("Error executing regex: Max stack size exceeded for backtracking")
    monkeypatch.setattr(reference.HfReference, "_tokenizer", giving_up)
    assert "--no-verify" in build("some text", status=1)
    assert not (tmp_path / "new" / MANIFEST).exists()
    cli("build", tmp_path / "c.txt", "--vocab-size", 300, "-o", tmp_path / "new", "--no-verify")
    assert "is not verified" in cli("verify", tmp_path / "new", status=1).err


def test_an_unknown_exception_from_hf_is_a_failure(build, monkeypatch):
    monkeypatch.setattr(reference.HfReference, "_tokenizer", failing_with("something new"))
    assert "ValueError: something new" in build("some text", status=1)


def test_an_overlong_token_costs_only_the_text_that_holds_it(cli, tmp_path):
    source = tmp_path / "c.txt"
    source.write_text(EOT.join([*documents(499), "=" * 300_000, "the end"]))
    flags = ["--vocab-size", 4000, "--holdout", 0, "--full"]
    assert "verified against" in cli("build", "--train", source, *flags, "-o", tmp_path / "new").out
    assert max(map(len, Tokenizer.load(tmp_path / "new").vocab.values())) > 65_535
    (judged,) = json.loads((tmp_path / "new/verify/report.json").read_text())["judged"].values()
    lost = int(reference.NAME.startswith("tokenizers 1."))
    assert judged["documents"] == 501 - lost
    assert judged["unjudged_documents"] == judged["unjudged_pre_tokens"] == lost


@pytest.mark.slow
def test_a_million_spaces(build):
    assert "error" not in build(" " * 10**6 + "x", status=0)


def test_retraining_needs_the_very_sources(cli, built):
    assert "--train" in cli("verify", ".", "--retrain", status=2).err
    flags = ["--retrain", "--only", "a", "--train"]
    assert "not the text" in cli("verify", ".", *flags, built.parent / "v.txt", status=2).err
    assert "same merges" in cli("verify", ".", *flags, built.parent / "a.txt").out
