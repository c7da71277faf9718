"""Folders, archives and many small files: which are read, in what order, and under what names."""

import errno
import fcntl
import json
import os
import random
import subprocess
import sys
import tarfile

import pytest
from isal import igzip
from support import COMMAND, EOT, documents, snapshot
from text_support import (
    BOUNDARIES,
    COMPRESSORS,
    Listener,
    as_files,
    jsonl,
    parquet,
    read,
    read_file,
    refused,
    tar,
    write,
    zipped,
)

from tokenmill.corpus.look import look
from tokenmill.errors import TokenmillError
from tokenmill.runtime.resources import Runtime
from tokenmill.runtime.workdir import work_folder
from tokenmill.sources import bundling, content
from tokenmill.sources.source import Reading
from tokenmill.sources.sources import resolve

DATASET = {
    "README.md": b"card",
    "data/train-00000-of-00001.parquet": parquet(["train"]),
    "data/test-00000-of-00001.parquet": parquet(["test"]),
    "data/validation/0.parquet": parquet(["valid"]),
    "dataset_info.json": b"{\n}",
    "README_zh.md": b"card",
    "LICENSE-MIT": b"terms",
}


@pytest.mark.parametrize("pack", [None, tar, zipped])
def test_a_datasets_card_and_other_splits_are_left_out(tmp_path, pack):
    place = write(tmp_path, {"d": pack(DATASET)}) / "d" if pack else write(tmp_path / "d", DATASET)
    outcome = read(place)
    assert outcome.documents == ["train"]
    assert all((f"d/{name}" in outcome.notices) == ("train" not in name) for name in DATASET)
    assert read(place, split="valid").documents == ["valid"]
    assert sorted(read(place, split=None).documents) == ["test", "train", "valid"]


def test_what_is_named_outright_is_read(tmp_path):
    write(tmp_path, DATASET)
    assert read(tmp_path / "README.md").documents == ["card"]
    assert read(tmp_path / "data/*").documents == ["test", "train", "valid"]
    assert read(tmp_path / "data/validation", split="valid").documents == ["valid"]
    only = write(tmp_path / "only", {"test-0.jsonl": jsonl(["a"]), "test-1.jsonl": jsonl(["b"])})
    assert read(only, split="valid").documents == ["a", "b"]
    write(only, {"train.jsonl": jsonl(["c"])})
    assert "none for valid" in refused(read, only, split="valid")


def test_a_folder_of_notes_keeps_everything(tmp_path):
    notes = {"README.md": "a", "latest.txt": "b", "test/x": "c", "test.txt": "d"}
    outcome = read(write(tmp_path, notes), column="text")
    assert outcome.documents == ["a", "b", "c", "d"] and "left out" not in outcome.notices


def test_text_beside_rows_gets_a_notice(tmp_path):
    write(tmp_path, {"a.jsonl": jsonl(["row"]), "load.py": "import datasets"})
    assert "load.py is read as plain text, beside the rows" in read(tmp_path).notices
    assert not read(tmp_path / "a.jsonl", tmp_path / "load.py").notices


@pytest.mark.parametrize("pack", [None, zipped])
def test_texts_that_are_named_for_several_splits_get_a_notice(tmp_path, pack):
    files = {"README": b"a", "wiki.test.raw": b"b", "wiki.train.raw": b"c"}
    place = write(tmp_path, {"d": pack(files)}) / "d" if pack else write(tmp_path / "d", files)
    outcome = read(place)
    assert outcome.documents == ["a", "b", "c"]
    assert "with wiki.test.raw, named for another split" in outcome.notices


@pytest.mark.slow
def test_what_save_to_disk_writes(tmp_path):
    datasets = pytest.importorskip("datasets")
    splits = {
        name: datasets.Dataset.from_dict({"text": [name, "NA"]}) for name in ("train", "test")
    }
    datasets.DatasetDict(splits).save_to_disk(tmp_path, num_shards={"train": 2, "test": 1})
    assert read(tmp_path).documents == ["train", "NA"]
    assert read(tmp_path / "test").documents == ["test", "NA"]


def test_a_bare_hub_name_gets_a_hint():
    assert "write hf://datasets/someone/texts" in refused(read, "someone/texts")
    assert "hf://" not in refused(read, "someone/texts.jsonl")


@pytest.mark.parametrize("pack", [tar, zipped])
def test_each_member_is_a_source_and_its_name_only_a_name(tmp_path, pack):
    members = {"./b.txt": b"b", "../up.txt": b"up", f"{tmp_path}/x": b"x", "none": b""}
    members |= {".hidden": b"no", "__MACOSX/b.txt": b"\0\5", "d/.git/x": b"no"}
    write(tmp_path, {"in/a": pack(members)})
    before = snapshot(tmp_path)
    outcome = read(tmp_path / "in/a")
    assert outcome.documents == ["b", "up", "x"]
    assert outcome.names == ["a/b.txt", "a/../up.txt", f"a{tmp_path}/x"]
    assert snapshot(tmp_path) == before


def test_a_link_in_an_archive_is_not_followed(tmp_path):
    outcome = read_file(tmp_path, "a.tar", tar({"a.txt": b"a", "link": None}))
    assert outcome.documents == ["a"] and "left out a.tar/link: a link" in outcome.notices


def test_archives_within_archives_have_a_limit(tmp_path):
    deepest = zipped({"b.tar": tar({"c.zip": zipped({"a.txt": b"deep"})})})
    assert read_file(tmp_path, "a.zip", deepest).names == ["a.zip/b.tar/c.zip/a.txt"]
    assert "limit of 3 archives" in refused(read_file, tmp_path, "a.tar", tar({"a.zip": deepest}))


def test_a_compressed_archive_is_not_unpacked_again_for_each_member(tmp_path, monkeypatch):
    rng, opened, chunks = random.Random(0), [], content.Archive._chunks
    monkeypatch.setattr(content.Archive, "_chunks", lambda self: opened.append(1) or chunks(self))
    members = {f"{i}.parquet": parquet([rng.randbytes(300_000).hex()]) for i in range(12)}
    assert len(read_file(tmp_path, "a.tgz", igzip.compress(tar(members))).documents) == 12
    assert len(opened) <= 6


def zeros_in_a_tar(name, size):
    header, frame = tarfile.TarInfo(name), COMPRESSORS["zst"](bytes(10**8))
    header.size = size
    return COMPRESSORS["zst"](header.tobuf()) + frame * (size // 10**8 + 1)


PEAK = """
import resource, subprocess, sys
status = subprocess.run(sys.argv[1:]).returncode
print(status, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the peak is read in Linux's unit")
@pytest.mark.parametrize("name", ["members", "a.txt", "a.jsonl", "a.csv"])
def test_a_hostile_archive_keeps_to_the_memory_cap(tmp_path, name):
    """TOKENMILL_ZEROS sets how many bytes of zeros it unpacks to."""
    if name == "members":
        data = tar(as_files(f"Story {i}." for i in range(100_000)))
    else:
        data = zeros_in_a_tar(name, int(os.environ.get("TOKENMILL_ZEROS", 10**9)))
    source = write(tmp_path, {"archive": data}) / "archive"
    flags = "--train", source, "--vocab-size", 300, "--max-memory", "512MB", "-o", tmp_path / "out"
    command = [sys.executable, "-c", PEAK, *COMMAND, "build", "--quiet", *map(str, flags)]
    done = subprocess.run(command, capture_output=True, text=True)
    status, kibibytes = map(int, done.stdout.split())
    assert status == 0 if name == "members" else f"archive/{name}" in done.stderr
    assert kibibytes * 1024 < 512_000_000


def small_files(kind):
    texts = documents(90)
    if kind == "rows":
        return {f"{i:03}.jsonl": jsonl([text, None, text[::-1]]) for i, text in enumerate(texts)}
    endings = {3: EOT, 20: f"{EOT}\n", 21: f"{EOT}more", 40: "\r\n"}
    texts = [text + endings.get(i, "") for i, text in enumerate(texts)]
    texts[50:54] = " \n", EOT, "\ufeff marked", "\ufeff"
    return as_files([*texts, "long " * 20_000, "last", "two"])


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(
    ("kind", "flags"),
    [
        ("text", "--holdout 0.2 --train-sample 0.5"),
        ("text", "--holdout 0.0001"),
        ("text", "--holdout 0.2 --newlines lf --limit 20kB"),
        ("text", "--holdout 0.001 --separator line"),
        ("rows", "--holdout 0.002"),
    ],
)
def test_bundled_files_give_what_they_give_apart(cli, tmp_path, monkeypatch, kind, flags):
    write(tmp_path / "d", small_files(kind))
    built = []
    for many in (1000, 2):
        monkeypatch.setattr(bundling, "MANY_SOURCES", many)
        out = tmp_path / str(many)
        cli("build", "--train", tmp_path / "d", "--vocab-size", 300, "-o", out, *flags.split())
        corpus = json.loads((out / "build/manifest.json").read_text())["corpora"]["d"]
        files = snapshot(out / "tokenized"), (out / "tokenizer/d/merges.txt").read_bytes()
        built.append((files, corpus["arrays"]["train"]["sources"]))
    (apart, each), (joined, bundles) = built
    assert joined == apart
    assert len(bundles) < len(each) / 4
    assert sum(source.get("files", 1) for source in bundles) == len(each)
    cli("verify", out, "--full")


def test_a_bundle_names_its_files(tmp_path, monkeypatch):
    monkeypatch.setattr(bundling, "MANY_SOURCES", 2)
    rows = write(
        tmp_path / "r",
        {"a.jsonl": jsonl(["a", None]), "b.jsonl": jsonl("bc"), "c.jsonl": jsonl("d")},
    )
    (block,) = read(rows, columns=["id"]).blocks
    assert block.files == [("r/a.jsonl", 0, 0), ("r/b.jsonl", 1, 2), ("r/c.jsonl", 3, 4)]
    assert (block.columns, block.file_around(2)) == ({"id": [0, 0, 1, 0]}, (1, 3))

    texts = write(tmp_path / "t", as_files("abc"))
    assert len(read(texts).blocks) == 1
    apart = read(texts, boundaries=BOUNDARIES._replace(joins_text=False))
    assert (len(apart.blocks), apart.documents) == (3, ["a", "b", "c"])
    corpus = resolve([str(texts)], Reading(), Runtime(tmp_path))
    write(texts, {"00001.txt": b"b\xff"})
    with pytest.raises(TokenmillError, match="changed during the run"):
        list(corpus.reader(Runtime(tmp_path)).blocks(BOUNDARIES))
    assert "00001.txt: the byte at offset 1" in refused(read, texts)


def test_a_look_at_a_corpus(tmp_path):
    write(
        tmp_path,
        {
            **{f"d/{name}": data for name, data in DATASET.items()},
            "a.txt.gz": COMPRESSORS["gz"](f"one{EOT}{'x' * 400}{EOT}three".encode()),
        },
    )
    seen = look(["d", "a.txt.gz"], Reading(), Runtime(tmp_path, reporter=Listener()), tmp_path)
    assert [source[:2] for source in seen.sources] == [
        ("d/data/train-00000-of-00001.parquet", "parquet"),
        ("a.txt.gz", "text, gzip"),
    ]
    assert seen.sources[1].size == (tmp_path / "a.txt.gz").stat().st_size
    assert ("d/data/test-00000-of-00001.parquet", "named for the test split") in seen.left_out
    assert [found[1:] for found in seen.documents] == [
        ("train", False),
        ("one", False),
        ("x" * 300, True),
    ]


def test_a_file_system_without_flock(cli, tmp_path, monkeypatch, recwarn):
    def no_flock(*args):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", no_flock)
    source = write(tmp_path, {"a.jsonl": jsonl(documents(50))}) / "a.jsonl"
    cli("build", "--train", source, "--vocab-size", 300, "-o", tmp_path / "out")
    with work_folder(tmp_path / "x"), pytest.raises(TokenmillError, match="already running"):
        work_folder(tmp_path / "x").__enter__()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.jsonl", "out"]
    assert not recwarn
