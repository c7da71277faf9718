import io
import random
import shutil

import pytest
from hub_server import Drop, Reply, hub_fixture  # noqa: F401

from tokenmill.errors import InputError, TokenmillError, VerificationError
from tokenmill.runtime.progress import Reporter
from tokenmill.text.hub_sources import names_rows, remote_files

REPO = "someone/texts"
AT = f"hf://datasets/{REPO}"
PATHS = ["a.txt", "b[1].txt", "d/.hidden.txt", "d/.git/x.txt", "d/e/z.txt", "d/y.gz", "d/y.txt"]


@pytest.fixture
def commit(hub):
    return hub.write(REPO, {path: f"text of {path}".encode() for path in reversed(PATHS)})


def only(path, at=AT):
    (file,) = remote_files(f"{at}/{path}", Reporter())
    return file


@pytest.mark.parametrize(
    ("pattern", "paths"),
    [
        ("a.txt", ["a.txt"]),
        ("b[1].txt", ["b[1].txt"]),
        ("?.txt", ["a.txt"]),
        ("*.txt", ["a.txt", "b[1].txt"]),
        ("d", ["d/e/z.txt", "d/y.gz", "d/y.txt"]),
        ("d/", ["d/e/z.txt", "d/y.gz", "d/y.txt"]),
        ("d/*.txt", ["d/y.txt"]),
        ("d/**/*.txt", ["d/e/z.txt", "d/y.txt"]),
        ("**/[yz].txt", ["d/e/z.txt", "d/y.txt"]),
        ("d/.hidden.txt", ["d/.hidden.txt"]),
        ("d/.h*", ["d/.hidden.txt"]),
    ],
)
def test_a_path_is_resolved_in_order_at_one_commit_without_a_download(hub, commit, pattern, paths):
    found = remote_files(f"{AT}/{pattern}", Reporter())
    assert [file.name for file in found] == [f"{AT}@{commit}/{path}" for path in paths]
    assert {file.revision for file in found} == {commit}
    assert not hub.seen("/resolve/")


def test_a_later_commit_does_not_change_what_was_resolved(hub, commit):
    file = only("a.txt")
    hub.write(REPO, {"a.txt": b"newer"})
    assert file.download().read_bytes() == b"text of a.txt"
    assert only("a.txt").download().read_bytes() == b"newer"
    assert only("a.txt", f"{AT}@{commit}").download().read_bytes() == b"text of a.txt"


def test_a_pinned_source_in_the_cache_needs_no_request(hub, commit):
    path = only("d/y.gz", f"{AT}@{commit}").download()
    hub.requests.clear()
    again = only("d/y.gz", f"{AT}@{commit}")
    assert again.download() == path
    with again.open() as stream:
        assert stream.read() == b"text of d/y.gz"
    assert not hub.requests


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        (f"{AT}/nothing.txt", "no such file; check the path"),
        (f"{AT}/d/*.csv", "no such file; check the path"),
        (f"{AT}@v9/a.txt", "revision not found"),
        (f"{AT}@{'0' * 40}/a.txt", "revision not found"),
        (f"{AT}@..%2Fx/a.txt", "not a branch, tag or commit"),
        ("hf://datasets/someone/else/a.txt", "repository not found.*hf auth login"),
        ("hf://datasets/someone", "write hf://datasets/USER/REPO"),
        ("hf://someone/model/a.txt", "write hf://datasets/USER/REPO"),
    ],
)
def test_a_missing_source_is_explained(commit, spec, words):
    with pytest.raises(InputError, match=words):
        remote_files(spec, Reporter())


def test_a_gated_source_is_explained(hub, commit):
    hub.repos[REPO].gated = True
    file = only("a.txt")
    for read in (file.download, lambda: file.open().read(1)):
        with pytest.raises(InputError, match=r"is gated; accept its terms.*hf auth login"):
            read()


@pytest.mark.parametrize("fault", [Reply(429), Reply(500), Reply(503), Drop()], ids=repr)
@pytest.mark.parametrize("where", ["/revision/|texts$", "paths-info", "HEAD", "GET .*/resolve/"])
def test_a_passing_fault_is_ridden_out(hub, commit, where, fault, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    hub.fail(where, fault)
    assert only("a.txt").download().read_bytes() == b"text of a.txt"
    assert hub.faults[0].times == 0


@pytest.mark.parametrize("path", ["a.txt", "d/y.gz"])
def test_a_download_is_checked_against_the_hubs_hash(hub, commit, path):
    stored = hub.store / hub.repos[REPO].tree()[path].sha256
    stored.write_bytes(stored.read_bytes().upper())
    with pytest.raises(VerificationError, match="does not match its recorded hash"):
        only(path).download()


def test_disk_space_is_checked_before_a_download(hub, commit, monkeypatch):
    nearly_full = shutil.disk_usage(hub.folder)._replace(free=20)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: nearly_full)
    with pytest.raises(TokenmillError, match=r"needs about 29 B .* make room"):
        remote_files(f"{AT}/*.txt", Reporter())[0].download()
    assert not hub.seen("/resolve/")


def test_a_stream_fetches_only_what_is_read(hub):
    content = random.Random(0).randbytes(6_000_000)
    hub.write(REPO, {"big.bin": content})
    hub.fail("GET .*/resolve/", Reply(502))
    with only("big.bin").open() as stream:
        assert stream.read(300_000) == content[:300_000]
        stream.seek(-10, io.SEEK_END)
        assert stream.read(99) == content[-10:]
        assert hub.bytes_served < 1_000_000
        stream.seek(5)
        assert stream.read() == content[5:]


def test_a_stream_refuses_a_server_that_ignores_ranges(hub):
    hub.write(REPO, {"big.bin": bytes(1_000_000)})
    hub.fail("GET .*/resolve/", Reply(200, body=bytes(1_000_000)))
    with pytest.raises(TokenmillError, match="does not send parts"):
        only("big.bin").open().read(1)


def test_only_an_address_without_a_path_names_rows():
    assert all(map(names_rows, [AT, f"{AT}/", f"{AT}@v1?split=a", f"{AT}?config=sample/10BT"]))
    assert not any(map(names_rows, [f"{AT}/a.txt", f"{AT}/?.txt", f"{AT}@v1/lang=en/?.txt"]))
