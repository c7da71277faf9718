"""Sources in a bucket and on a web server give what the same files give on disk."""

import gzip
import pickle
import random
import subprocess
import sys

import pytest
from servers import SECRET, az_fixture, gs_fixture, own_cache, s3_fixture, web_fixture  # noqa: F401
from support import COMMAND, EOT, documents, snapshot
from text_support import (
    BOUNDARIES,
    arrow,
    delimited,
    jsonl,
    parquet,
    read,
    refused,
    tar,
    write,
    zipped,
)

from tokenmill import TokenmillError, build_dataset
from tokenmill.corpus.corpus import Corpus
from tokenmill.corpus.reader import Reader
from tokenmill.runtime.resources import Runtime
from tokenmill.sources import drivers
from tokenmill.sources.discovery import discover
from tokenmill.sources.source import ReadOptions

TEXTS = documents(300)
WEB = ["web", "web without ranges"]
S3, GS, AZ = (pytest.param(scheme, marks=pytest.mark.slow) for scheme in ("s3", "gs", "az"))


@pytest.fixture(params=[*WEB, S3, GS, AZ])
def storage(request):
    found = request.getfixturevalue(request.param.split()[0])
    found.has_ranges = "without" not in request.param
    return found


def large_rows(megabytes):
    rng = random.Random(0)
    return jsonl([" ".join(rng.choices(TEXTS, k=20)) for _ in range(megabytes * 200)])


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("limit", [None, 20_000])
def test_each_format_is_read_as_from_disk(storage, tmp_path, limit):
    files = {
        "a b.txt": "".join(text + EOT for text in TEXTS).replace("\n", "\r\n").encode(),
        "a.jsonl": jsonl(TEXTS),
        "a.csv.gz": gzip.compress(delimited(TEXTS)),
        "a.parquet": parquet(TEXTS, row_group_size=100),
        "a.arrow": arrow(TEXTS),
        "a.zip": zipped({"a.jsonl": jsonl(TEXTS)}),
        "no-ending": tar({"a.jsonl": jsonl(TEXTS)}),
    }
    storage.put(files)
    for name in files:
        local = read(write(tmp_path, files) / name, limit=limit).documents
        assert read(f"{storage.url}/{name}", limit=limit).documents == local, name


def test_folders_and_globs(storage):
    names = ["a b.jsonl", "a/x.jsonl", "b.jsonl", "test.jsonl", ".hidden.jsonl", "README.md"]
    storage.put({name: jsonl([name]) for name in names} | {"empty.jsonl": b""})
    for ending in ("", "/"):
        assert read(storage.url + ending).documents == ["a/x.jsonl", "a b.jsonl", "b.jsonl"]
    assert read(storage.url, split="test").documents == ["test.jsonl"]
    assert read(f"{storage.url}/*.jsonl").documents == ["a b.jsonl", "b.jsonl", "test.jsonl"]
    assert read(f"{storage.url}/**/x*").names == [f"{storage.url}/a/x.jsonl"]
    assert "matches no files" in refused(read, f"{storage.url}/*.csv")
    assert f"{storage.url}/c.jsonl: no such file" in refused(read, f"{storage.url}/c.jsonl")


@pytest.mark.parametrize("name", ["c#.jsonl", "why?.jsonl", "100%25.jsonl", "a+b&ü.jsonl"])
def test_a_name_may_hold_what_an_address_gives_a_meaning(storage, name):
    storage.put({name: jsonl(["odd"]), "c": b"", "z.jsonl": jsonl(["plain"])})
    assert read(f"{storage.url}/*.jsonl").documents == ["odd", "plain"]


@pytest.mark.parametrize("limit", [None, 10**6])
def test_a_folder_of_rows_under_names_that_say_nothing(web, tmp_path, limit):
    web.put({f"part-{i}": jsonl([str(i), None]) for i in range(6)} | {"test/part-0": jsonl("t")})
    assert read(web.url, limit=limit).documents == list("012345")
    with pytest.warns(UserWarning, match="files for test"):
        train, _ = build_dataset(tmp_path / "out", web.url, vocab_size=300, dry_run=True).texts
    assert [source.format for source in train.sources] == ["jsonl"] * 6
    web.put({"fetch": b"wget x"})
    assert "fetch is text beside" in refused(read, web.url, limit=limit)


@pytest.mark.parametrize("flags", [{}, {"limit": "50kB"}])
def test_an_unchanged_rerun_downloads_nothing(storage, tmp_path, flags):
    files = {"a.jsonl": jsonl(TEXTS), "b.parquet": parquet(documents(99, 1))}
    storage.put(files | {"c.tar": tar({"c.jsonl": jsonl(documents(9, 2))})})
    first = build_dataset(tmp_path / "out", storage.url, vocab_size=300, **flags)
    storage.bytes_sent = 0
    again = build_dataset(tmp_path / "out", storage.url, vocab_size=300, **flags)
    assert (first.changed, again.changed, storage.bytes_sent) == (True, False, 0)
    assert not any(
        SECRET.encode() in data for data in snapshot(tmp_path, with_results=True).values()
    )
    storage.put({"a.jsonl": jsonl(TEXTS[::-1])})
    assert build_dataset(tmp_path / "out", storage.url, vocab_size=300, **flags).changed


def test_a_limit_fetches_only_its_part_once(storage, tmp_path):
    storage.put({"a.jsonl": (data := large_rows(30)), "b.jsonl": data[: data.index(b"\n")]})
    build_dataset(tmp_path / "out", storage.url, vocab_size=300, limit="300kB")
    # Without ranges, the server is some way ahead whenever the client hangs up.
    assert storage.bytes_sent < (2_000_000 if storage.has_ranges else len(data))
    storage.bytes_sent = 0
    build_dataset(tmp_path / "other", storage.url, vocab_size=300, limit="300kB")
    assert not storage.bytes_sent


@pytest.mark.parametrize("storage", [*WEB, S3, GS], indirect=True)  # Azure pauses for 15 s
def test_random_failures_change_no_byte(storage, monkeypatch):
    monkeypatch.setenv("TOKENMILL_PIECE_BYTES", "2MB")
    storage.put({"a/0.jsonl": large_rows(5), "b/0.parquet": parquet(TEXTS)})
    expected = read(storage.url).documents
    storage.put({"a/0.jsonl": large_rows(5)})
    storage.failure_rate = 0.15
    assert read(storage.url).documents == expected


def test_a_server_that_keeps_failing_is_named(web, monkeypatch):
    web.put({"a.txt": b"text"})
    web.failure_rate = 1
    monkeypatch.setattr(drivers, "_PAUSES", [0])
    with pytest.raises(TokenmillError, match=r"data/a\.txt.*keeps failing"):
        read(f"{web.url}/a.txt")


@pytest.mark.parametrize("new", [TEXTS[::-1], TEXTS[:9]], ids=["as long", "shorter"])
@pytest.mark.parametrize("after", [2, 3])
def test_an_object_that_changes_is_an_error(storage, tmp_path, new, after):
    storage.put({"a.jsonl": jsonl(TEXTS)})
    downloads = iter(range(1, 999))
    change_at = after if storage.has_ranges else after - 1
    storage.on_download = lambda: (
        next(downloads) == change_at and storage.put({"a.jsonl": jsonl(new)})
    )
    with pytest.raises(TokenmillError, match=r"a\.jsonl changed during the run"):
        build_dataset(tmp_path / "out", f"{storage.url}/a.jsonl", vocab_size=300)


def test_another_machine_reads_its_own_piece(web, tmp_path):
    web.put({"a.jsonl": (data := large_rows(20))})
    runtime = Runtime(tmp_path, piece_bytes=5 << 20)
    pieces = Corpus(discover([f"{web.url}/a.jsonl"], ReadOptions(), runtime).sources).pieces(
        runtime
    )
    web.bytes_sent = 0
    blocks = Reader([pickle.loads(pickle.dumps(pieces[2]))], runtime).blocks(BOUNDARIES)
    assert sum(len(block.text) for block in blocks) > 4_000_000
    assert web.bytes_sent < len(data) / 2


@pytest.mark.parametrize("lacks", ["has_lengths", "has_versions"])
def test_a_server_that_tells_little(web, lacks):
    setattr(web, lacks, False)
    for texts in (TEXTS, TEXTS[::-1]):
        web.put({"a.jsonl": jsonl(texts)})
        assert read(f"{web.url}/a.jsonl").documents == texts


def test_no_secret_of_an_address_is_shown(web):
    web.put({"a.txt": b"text", "private.txt": b"text", "viewer.txt": b"<html>", "empty": b""})
    signed = web.url.replace("://", f"://ann:{SECRET}@") + "/{}?signature=" + SECRET
    assert read(signed.format("a.txt")).names == [f"{web.url}/a.txt"]
    causes = {"private.txt": "denied", "viewer.txt": "web page", "no": "no such", "empty": "empty"}
    for name, words in causes.items():
        message = refused(read, signed.format(name))
        assert words in message and SECRET not in message


@pytest.mark.slow
def test_a_missing_bucket_and_missing_credentials_are_told_apart(s3, monkeypatch):
    s3.put({"a.txt": b"text"})
    assert "no such file" in refused(read, "s3://no-such-bucket/a.txt")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    assert "AWS_PROFILE" in refused(read, f"{s3.url}/a.txt")


@pytest.mark.slow
@pytest.mark.parametrize(("scheme", "advice"), [("gs", "gcloud"), ("az", "AZURE_STORAGE_ACCOUNT")])
def test_a_bucket_that_refuses_is_not_asked_again(request, scheme, advice):
    request.getfixturevalue(scheme)
    for path in ("a.txt", "*.txt"):
        assert advice in refused(read, f"{scheme}://401/{path}")
        assert advice in refused(read, f"{scheme}://403/{path}")
    assert "no such file" in refused(read, f"{scheme}://no-such-bucket/a.txt")


@pytest.mark.slow
def test_a_drivers_log_stays_off_the_terminal(gs, tmp_path):
    command = [*COMMAND, "train", "gs://401/a.txt", "--vocab-size", "300", "-o", tmp_path / "out"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert [line[:7] for line in done.stderr.splitlines()] == ["error: "]


@pytest.mark.slow
def test_a_missing_azure_account_is_named(az, monkeypatch):
    monkeypatch.delenv("AZURE_STORAGE_CONNECTION_STRING")
    monkeypatch.setenv("AZURE_STORAGE_ANON", "true")
    assert "AZURE_STORAGE_ACCOUNT_NAME" in refused(read, f"{az.url}/a.txt")


def test_a_missing_driver_is_named(monkeypatch):
    monkeypatch.setattr(drivers, "find_spec", lambda package: None)
    for scheme, words in {"s3": "s3fs", "gs": "gcsfs", "az": "adlfs", "ftp": "s3://"}.items():
        assert words in refused(read, f"{scheme}://127.0.0.1/a.txt")


PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
FROM_ROWS = """
import sys, tokenmill
rows = ({"text": f"{i} " + "some words " * 90} for i in range(int(sys.argv[1]) * 1000))
tokenmill.Tokenizer.train(rows, 300, threads=2).save(sys.argv[2])
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the peak is read in Linux's unit")
@pytest.mark.parametrize("origin", ["bucket", "iterable"])
def test_memory_is_flat_at_ten_times_the_text(request, tmp_path, origin):
    peaks, storage = [], request.getfixturevalue("s3") if origin == "bucket" else None
    for megabytes in (20, 200):
        out = tmp_path / str(megabytes)
        command = [sys.executable, "-c", FROM_ROWS, megabytes, out]
        if storage:  # moto reads a whole object for each range, so they are kept small
            storage.put(
                dict.fromkeys(map("{}.jsonl".format, range(megabytes // 20)), large_rows(20))
            )
            flags = "--vocab-size", 300, "--threads", 2, "--quiet", "-o", out
            command = [*COMMAND, "train", storage.url, *flags]
        done = subprocess.run([sys.executable, "-c", PEAK, *map(str, command)], capture_output=True)
        assert not done.returncode, done.stderr
        peaks.append(int(done.stdout) * 1024)
    assert peaks[1] < peaks[0] + 30_000_000
