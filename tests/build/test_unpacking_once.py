"""A build unpacks a compressed source once, and gives the files that it would otherwise."""

import gzip
import json
import shutil

import pyarrow as pa
import pytest
from pyarrow import parquet
from support import EOT, documents, snapshot

from tokenmill.corpus import unpacked
from tokenmill.corpus.corpus import Corpus
from tokenmill.corpus.reader import Reader

pytestmark = pytest.mark.usefixtures("small_blocks")

TEXTS = documents(400)


@pytest.fixture(params=["a.txt.gz", "a.jsonl.gz", "a.parquet"])
def source(request, tmp_path):
    path, rows = tmp_path / request.param, [*TEXTS[:7], None, *TEXTS[7:]]
    if path.suffix == ".parquet":
        parquet.write_table(pa.table({"text": rows}), path, row_group_size=50)
    else:
        lines = "".join(json.dumps({"text": text}) + "\n" for text in rows)
        path.write_bytes(
            gzip.compress((lines if "jsonl" in path.name else EOT.join(TEXTS)).encode())
        )
    return path


@pytest.fixture
def blocks(monkeypatch):
    """The blocks of each pass, and how many of them came from scratch files."""
    passes = []
    run, load, read = Reader.run, Reader._load, unpacked.UnpackedBlocks._read

    def running(*args, **keywords):
        passes.append({"all": [], "kept": []})
        return run(*args, **keywords)

    def noting(call, kind):
        def noted(*args):
            for counted in passes[-1:]:
                counted[kind].append(1)
            return call(*args)

        return noted

    monkeypatch.setattr(Reader, "run", running)
    monkeypatch.setattr(Reader, "_load", noting(load, "all"))
    monkeypatch.setattr(unpacked.UnpackedBlocks, "_read", noting(read, "kept"))
    return lambda: [(len(each["all"]), len(each["kept"])) for each in passes]


def build(cli, source, folder, *flags, status=0):
    folder = source.with_name(folder)
    flags = "--name", "a", "--vocab-size", 400, "--holdout", 0.1, *flags
    printed = cli("build", source, "-o", folder, *flags, status=status)
    return printed.err, status or snapshot(folder)


@pytest.mark.parametrize("flags", [(), ("--dedup", "exact"), ("--superword-from", 350)])
def test_kept_blocks_give_the_same_dataset(cli, source, blocks, monkeypatch, flags):
    once = build(cli, source, "once", *flags)
    (_, first_kept), *_, (encoded, last_kept) = blocks()
    assert first_kept == 0 and encoded == last_kept > 0
    monkeypatch.setattr(Corpus, "expect_several_passes", lambda *_: None)
    assert build(cli, source, "twice", *flags) == once
    assert blocks()[-1] == (encoded, 0)


@pytest.mark.parametrize("expansion", [0, 4])
def test_what_does_not_fit_the_disk_is_unpacked_again(cli, source, blocks, monkeypatch, expansion):
    roomy = build(cli, source, "roomy")
    init = unpacked.UnpackedBlocks.__init__

    def with_little_room(*args):
        with monkeypatch.context() as patch:
            patch.setattr(shutil, "disk_usage", lambda _: type("Usage", (), {"free": 40_000}))
            init(*args)

    monkeypatch.setattr(unpacked.UnpackedBlocks, "__init__", with_little_room)
    monkeypatch.setattr(unpacked, "_EXPANSION", expansion)
    assert build(cli, source, "cramped") == roomy
    encoded, kept = blocks()[-1]
    assert kept < encoded


def test_the_parts_of_a_mixture_share_the_room(cli, tmp_path, monkeypatch):
    rooms, init = [], unpacked.UnpackedBlocks.__init__

    def noting(self, *args):
        init(self, *args)
        rooms.append(self._room)

    monkeypatch.setattr(unpacked.UnpackedBlocks, "__init__", noting)
    recipe = "[corpus.all]\nvocab_size = 400\nmix = { a = 0.5, b = 0.5 }\n"
    for seed, name in enumerate("ab"):
        text = EOT.join(documents(400, seed))
        (tmp_path / f"{name}.txt.gz").write_bytes(gzip.compress(text.encode()))
        recipe += f'[corpus.{name}]\ntrain = "{name}.txt.gz"\n'
    (tmp_path / "r.toml").write_text(recipe)
    cli("build", tmp_path / "r.toml", "-o", tmp_path / "out", "--max-memory", "400MB")
    assert len(rooms) == 2 and 0 < sum(rooms) <= 200_000_000


def test_a_damaged_scratch_file_fails_the_build(cli, source, monkeypatch):
    read = unpacked.UnpackedBlocks._read

    def damaging(self, kept):
        kept.path.write_bytes(kept.path.read_bytes().replace(b" ", b"_", 1))
        return read(self, kept)

    monkeypatch.setattr(unpacked.UnpackedBlocks, "_read", damaging)
    assert "changed during the run" in build(cli, source, "out", status=1)[0]


def test_a_bad_byte_that_only_encoding_meets_is_still_placed(cli, tmp_path, blocks):
    text = " ".join(TEXTS).encode() + b"\xff end"  # in the tail, which is held out and not counted
    (source := tmp_path / "a.txt.gz").write_bytes(gzip.compress(text))
    assert f"offset {len(text) - 5} is not valid" in build(cli, source, "out", status=2)[0]
    assert blocks()[-1][1] > 0
