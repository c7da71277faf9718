"""Folders, archives and many small files: which are read, in what order, and under what names."""

import errno
import fcntl
import json
import os
import random
import shutil
import subprocess
import sys
import tarfile
from dataclasses import replace

import pytest
from isal import igzip
from support import COMMAND, EOT, documents, snapshot
from text_support import (
    BOUNDARIES,
    COMPRESSORS,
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

from tokenmill.corpus.corpus import Corpus
from tokenmill.corpus.reader import Reader
from tokenmill.errors import TokenmillError
from tokenmill.runtime.resources import Runtime
from tokenmill.runtime.workdir import work_folder
from tokenmill.sources import bundles
from tokenmill.sources.cutter import Boundaries
from tokenmill.sources.discovery import discover
from tokenmill.sources.formats import plain
from tokenmill.sources.source import ReadOptions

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
    outcome = read(write(tmp_path, notes))
    assert outcome.documents == ["a", "b", "c", "d"] and "left out" not in outcome.notices


def own_names(paths):
    """Files whose only document is their own path."""
    return {path: jsonl([path]) if ".jsonl" in path else path.encode() for path in paths.split()}


@pytest.mark.parametrize("pack", [None, tar, zipped])
@pytest.mark.parametrize(
    ("train", "valid", "others"),
    [
        ("art.jsonl dev-ops.jsonl", "", ""),
        ("art.jsonl", "valid.jsonl", "test-00000-of-00002.jsonl test/0.jsonl"),
        ("train.txt", "valid.txt", "test.txt README.md"),
        ("wiki.train.raw", "wiki.valid.raw", "wiki.test.raw"),
        ("wiki.train", "wiki.valid", "wiki.test"),
        ("c4-train.00000-of-00002.jsonl", "c4-validation.00000-of-00001.jsonl", ""),
        ("train/a.txt train/b.txt", "dev/a.txt", "test/a.txt"),
        ("split=train/part-0.jsonl", "split=valid/part-0.jsonl", "split=test/part-0.jsonl"),
        ("train/a.py train/test.py", "valid/a.py", ""),
        ("README.md eval.py test/a.py tests/test_io.py train.py", "", "a.pyc logo.png"),
        ("a.py b.py c.py eval/a.py train/a.py", "", ""),
        ("a.jsonl", "", "download.log _temporary/0/a.jsonl a.jsonl~ a.jsonl.sha256 Thumbs.db"),
        ("a.jsonl", "", "a.jsonl:Zone.Identifier ~$a.csv #a.jsonl# a.jsonl.bak _SUCCESS"),
        ("a.txt b.txt", "", "cover.png desktop.ini download.log metadata.csv"),
        ("a.log b.log notes.txt", "", ""),
    ],
)
def test_each_split_gets_its_own_files_and_no_leftovers(tmp_path, pack, train, valid, others):
    files = own_names(f"{train} {valid} {others}")
    place = write(tmp_path, {"d": pack(files)}) / "d" if pack else write(tmp_path / "d", files)
    outcome = read(place)
    assert outcome.documents == train.split()
    assert all(name in outcome.notices for name in others.split())
    assert not valid or read(place, split="valid").documents == valid.split()


def test_a_zip_from_windows_has_folders_too(tmp_path):
    files = {"data\\train.jsonl": jsonl("a"), "data\\test.jsonl": jsonl("b")}
    assert read_file(tmp_path, "a.zip", zipped(files)).documents == ["a"]


def test_text_beside_rows_is_refused_with_a_glob_that_would_do(tmp_path):
    write(tmp_path, {"a.jsonl": jsonl(["row"]), "get.py": "import datasets"})
    message = refused(read, tmp_path)
    assert "get.py is text beside" in message and f"'{tmp_path}/*.jsonl'" in message
    assert len(read(tmp_path / "a.jsonl", tmp_path / "get.py").documents) == 2
    assert len(read(tmp_path / "**").documents) == 2


def test_json_among_texts_is_text(tmp_path):
    files = {"a.py": "a" * 99, "fixture.jsonl": '{"a": 1}', "package.json": '{\n"a": 1}'}
    files |= {"pom.xml": "<?xml version='1.0'?>", "test_io.py": "b"}
    assert read(write(tmp_path, files)).documents == list(files.values())


def test_a_file_beside_its_compressed_copy_is_read_once(tmp_path):
    write(tmp_path, {"a.jsonl": jsonl("ab"), "a.jsonl.gz": COMPRESSORS["gz"](jsonl("ab"))})
    assert read(tmp_path).documents == read(tmp_path / "a.*").documents == ["a", "b"]
    assert read(tmp_path / "a.jsonl", tmp_path / "a.jsonl").documents == ["a", "b"] * 2
    assert "differ" in refused(read, write(tmp_path, {"a.jsonl": jsonl("a")}))


@pytest.mark.parametrize(
    "files",
    [
        {
            "a.jsonl.gz": COMPRESSORS["gz"](jsonl("ab")),
            "a.jsonl.zst": COMPRESSORS["zst"](jsonl("ab")),
        },
        dict.fromkeys(["a.jsonl", "a (1).jsonl", "a - Copy.jsonl", "a copy 2.jsonl"], jsonl("ab")),
        {"a.jsonl": jsonl("a"), "a (1).jsonl": jsonl("b")},
        {"x.tar": tar({"x/a.jsonl": jsonl("ab")}), "x/a.jsonl": jsonl("ab")},
        {"x.zip": zipped({"a.jsonl": jsonl("a"), "b.jsonl": jsonl("b")}), "x/b.jsonl": jsonl("b")},
        {"x.zip": zipped({"a.jsonl": jsonl("a")}), "a.jsonl": jsonl("b")},
    ],
)
def test_other_copies_are_read_once_and_nothing_else_is_left_out(tmp_path, files):
    assert sorted(read(write(tmp_path, files)).documents) == ["a", "b"]


@pytest.mark.parametrize("command", ["build", "train"])
def test_the_output_may_lie_in_the_folder_that_is_read(cli, tmp_path, command):
    write(tmp_path, {"a.jsonl": jsonl(documents(50))})
    results = []
    for _ in range(2):
        cli(command, tmp_path, "--vocab-size", 300, "-o", tmp_path / "out")
        results.append(snapshot(tmp_path / "out"))
    assert results[0] == results[1]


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
    assert outcome.names == ["b.txt", "up.txt", "x"]
    assert snapshot(tmp_path) == before


def test_a_link_in_an_archive_is_not_followed(tmp_path):
    outcome = read_file(tmp_path, "a.tar", tar({"a.txt": b"a", "link": None}))
    assert outcome.documents == ["a"] and "a.tar/link: a link" in outcome.notices


def test_archives_within_archives_have_a_limit(tmp_path):
    deepest = zipped({"b.tar": tar({"c.zip": zipped({"a.txt": b"deep"})})})
    assert read_file(tmp_path, "a.zip", deepest).names == ["a.txt"]
    assert "limit of 3 archives" in refused(read_file, tmp_path, "a.tar", tar({"a.zip": deepest}))


def test_a_copy_stops_before_the_disk_is_full(tmp_path, monkeypatch):
    nearly_full = shutil.disk_usage(tmp_path)._replace(free=257 << 20)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: nearly_full)
    assert read_file(tmp_path, "a.tgz", igzip.compress(tar({"a": b"a"}))).documents == ["a"]
    with pytest.raises(TokenmillError, match=r"a\.tgz must be copied .* make room"):
        read_file(tmp_path, "a.tgz", igzip.compress(tar({"a": b"a" * 2_000_000})))


def test_an_updated_member_is_read_once_and_a_hard_link_is_read(tmp_path):
    link = tarfile.TarInfo("c.txt")
    link.type, link.linkname = tarfile.LNKTYPE, "b.txt"
    data = tar({"a.txt": b"old", "b.txt": b"b"})[:2048] + link.tobuf() + tar({"./a.txt": b"new"})
    assert read_file(tmp_path, "a.tar", data).documents == ["new", "b", "b"]


@pytest.mark.parametrize(
    ("headers", "words"), [({"GNU.sparse.size": "1"}, "sparse"), ({"a": "a" * 2**21}, "a header")]
)
def test_a_tar_header_that_is_not_read_is_refused(tmp_path, headers, words):
    header = tarfile.TarInfo("a")
    header.pax_headers = headers
    assert words in refused(read_file, tmp_path, "a.tar", header.tobuf() + bytes(1024))


def test_no_name_holds_a_folder_that_all_share(tmp_path):
    members = {"home/ann/en/a.txt": b"a", "home/ann/de/a.txt": b"b", "home/ann/c.txt": b"c"}
    write(tmp_path, {"1.tar": tar(members), "2.tar": tar(members), **members})
    assert read(tmp_path / "1.tar").names == ["en/a.txt", "de/a.txt", "c.txt"]
    assert read(tmp_path / "home/**/*.txt").names == ["c.txt", "de/a.txt", "en/a.txt"]
    assert read(tmp_path / "*.tar").names[2::3] == ["1.tar/c.txt", "2.tar/c.txt"]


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


@pytest.mark.newest_only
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
        monkeypatch.setattr(bundles, "MANY_SOURCES", many)
        out = tmp_path / str(many)
        cli("build", "--train", tmp_path / "d", "--vocab-size", 300, "-o", out, *flags.split())
        corpus = json.loads((out / "build/manifest.json").read_text())["corpora"]["d"]
        files = snapshot(out / "tokenized"), (out / "tokenizer/d/merges.txt").read_bytes()
        built.append((files, corpus["arrays"]["train"]["sources"]))
    (apart, each), (joined, listed) = built
    assert joined == apart
    assert len(listed) < len(each) / 4
    assert sum(source.get("files", 1) for source in listed) == len(each)
    cli("verify", out, "--full")


@pytest.mark.parametrize("end", [EOT, "</s>", "<\n>"])
@pytest.mark.parametrize("reading", [{}, {"newlines": "keep"}, {"separator": "none"}])
def test_files_read_together_give_the_block_of_files_read_apart(
    tmp_path, monkeypatch, end, reading
):
    rng = random.Random(0)
    rare = "\ufeff", EOT, end, end.replace("\n", "\r\n"), " " * 300, "<|endof"
    parts = [*rare, *["a", "é", " ", "\u3000", "\r", "\n", "\r\n"] * 4]
    write(tmp_path, as_files("".join(rng.choices(parts, k=rng.randint(1, 6))) for _ in range(400)))
    monkeypatch.setattr(bundles, "MANY_SOURCES", 2)

    def the_block():
        (block,) = read(tmp_path, boundaries=Boundaries.without_tokenizer(end), **reading).blocks
        return replace(block, source=None, explain_bad_utf8=None)

    together = the_block()
    monkeypatch.setattr(plain, "is_one_document", lambda *_: False)
    assert together == the_block() and len(together) > 100


def test_a_bundle_names_its_files(tmp_path, monkeypatch):
    monkeypatch.setattr(bundles, "MANY_SOURCES", 2)
    rows = write(
        tmp_path / "r",
        {"a.jsonl": jsonl(["a", None]), "b.jsonl": jsonl("bc"), "c.jsonl": jsonl("d")},
    )
    (block,) = read(rows, columns=["id"]).blocks
    assert block.files == [("a.jsonl", 0), ("b.jsonl", 2), ("c.jsonl", 4)]
    assert block.columns["id"][2:] == [0, 1, 0]

    texts = write(tmp_path / "t", as_files("abc"))
    assert len(read(texts).blocks) == 1
    apart = read(texts, boundaries=Boundaries.without_tokenizer(None))
    assert (len(apart.blocks), apart.documents) == (3, ["a", "b", "c"])
    corpus = Corpus(discover([str(texts)], ReadOptions(), Runtime(tmp_path)).sources)
    write(texts, {"00001.txt": b"\xff"})
    with pytest.raises(TokenmillError, match="changed during the run"):
        list(Reader(corpus.pieces(runtime := Runtime(tmp_path)), runtime).blocks(BOUNDARIES))
    assert "00001.txt: the byte at offset 0" in refused(read, texts)


@pytest.mark.filterwarnings("ignore:flock")
def test_a_file_system_without_flock(cli, tmp_path, monkeypatch):
    def no_flock(*args):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", no_flock)
    source = write(tmp_path, {"a.jsonl": jsonl(documents(50))}) / "a.jsonl"
    cli("build", "--train", source, "--vocab-size", 300, "-o", tmp_path / "out")
    with work_folder(tmp_path / "x"), pytest.raises(TokenmillError, match="already running"):
        work_folder(tmp_path / "x").__enter__()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.jsonl", "out"]
