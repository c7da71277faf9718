import io
import json
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hub_server import Drop, Reply, hub_fixture  # noqa: F401
from text_support import delimited, json_array, jsonl, parquet, read, refused, tar

from tokenmill import build_dataset
from tokenmill.errors import InputError, TokenmillError, VerificationError
from tokenmill.runtime.progress import Reporter
from tokenmill.sources.hub import by_path, names_dataset

REPO = "someone/texts"
AT = f"hf://datasets/{REPO}"
PATHS = ["a.txt", "b[1].txt", "d/.hidden.txt", "d/.git/x.txt", "d/e/z.txt", "d/y.gz", "d/y.txt"]


@pytest.fixture
def commit(hub):
    return hub.write(REPO, {path: f"text of {path}".encode() for path in reversed(PATHS)})


def remote_files(spec, reporter):
    return [file.blob for file in by_path(spec, reporter).files]


def downloaded(blob):
    return Path(blob.fetched().path)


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
    assert {file.version for file in found} == {commit}
    assert not hub.seen("/resolve/")


def test_a_later_commit_does_not_change_what_was_resolved(hub, commit):
    file = only("a.txt")
    hub.write(REPO, {"a.txt": b"newer"})
    assert downloaded(file).read_bytes() == b"text of a.txt"
    assert downloaded(only("a.txt")).read_bytes() == b"newer"
    assert downloaded(only("a.txt", f"{AT}@{commit}")).read_bytes() == b"text of a.txt"


def test_a_pinned_source_in_the_cache_needs_no_request(hub, commit):
    path = downloaded(only("d/y.gz", f"{AT}@{commit}"))
    hub.requests.clear()
    again = only("d/y.gz", f"{AT}@{commit}")
    assert downloaded(again) == path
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
    for fetch in (file.fetched, lambda: file.open().read(1)):
        with pytest.raises(InputError, match=r"is gated; accept its terms.*hf auth login"):
            fetch()


@pytest.mark.parametrize("fault", [Reply(429), Reply(500), Reply(503), Drop()], ids=repr)
@pytest.mark.parametrize("where", ["/revision/|texts$", "paths-info", "HEAD", "GET .*/resolve/"])
def test_a_passing_fault_is_ridden_out(hub, commit, where, fault, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    hub.fail(where, fault)
    assert downloaded(only("a.txt")).read_bytes() == b"text of a.txt"
    assert hub.faults[0].times == 0


@pytest.mark.parametrize("path", ["a.txt", "d/y.gz"])
def test_a_download_is_checked_against_the_hubs_hash(hub, commit, path):
    stored = hub.store / hub.repos[REPO].tree()[path].sha256
    stored.write_bytes(stored.read_bytes().upper())
    with pytest.raises(VerificationError, match="does not match its recorded hash"):
        downloaded(only(path))


def test_disk_space_is_checked_before_a_download(hub, commit, monkeypatch):
    nearly_full = shutil.disk_usage(hub.folder)._replace(free=20)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: nearly_full)
    with pytest.raises(TokenmillError, match=r"needs about 29 B .* make room"):
        downloaded(remote_files(f"{AT}/*.txt", Reporter())[0])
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


def test_only_an_address_without_a_path_names_dataset():
    assert all(map(names_dataset, [AT, f"{AT}/", f"{AT}@v1?split=a", f"{AT}?config=sample/10BT"]))
    assert not any(map(names_dataset, [f"{AT}/a.txt", f"{AT}/?.txt", f"{AT}@v1/lang=en/?.txt"]))


def test_an_unknown_option_for_rows_is_refused():
    assert "config=NAME, split=NAME" in refused(read, f"{AT}?subset=en")


CONFIGS = b"""---
configs:
- config_name: en
  default: true
  data_files:
  - {split: train, path: en/train-*.parquet}
  - {split: test, path: en/test.parquet}
- config_name: de
  data_files:
  - {split: only, path: de/only.parquet}
---
"""


def test_a_dataset_by_its_name_config_and_split(hub):
    shards = {"en/train-0": ["one\r\n", None], "en/train-1": ["three"], "en/test": ["four"]}
    contents = {f"{path}.parquet": parquet(texts) for path, texts in shards.items()}
    commit = hub.write(
        REPO, contents | {"de/only.parquet": parquet(["eins"]), "README.md": CONFIGS}
    )
    train = read(AT)
    assert (train.documents, train.log["null_rows"]) == (["one\r\n", "three"], 1)
    assert train.names == [f"{AT}@{commit}/en/train-{n}.parquet" for n in range(2)]
    assert read(f"{AT}?split=test&config=en").documents == ["four"]
    assert read(f"{AT}@main?config=de").documents == ["eins"]
    assert read(AT, split=None).documents == ["one\r\n", "three", "four"]
    assert "?split=NAME" in refused(read, AT, split="valid")
    assert read(AT, split="test").documents == ["four"]
    assert "mean 'test'?" in refused(read, f"{AT}?split=tset")
    assert "(it has 'id', 'text')" in refused(read, AT, column="body")


@pytest.mark.parametrize("limit", [None, 1000])
@pytest.mark.parametrize(
    ("name", "data", "texts"),
    [
        ("train.csv", delimited(["NA", "7"]), ["NA", "7"]),
        ("train.json", json_array(["a", None, "b"]), ["a", "b"]),
        ("train.txt", b"one\r\n\r\ntwo\n", ["one", "two"]),
        ("train.parquet", parquet(["a", "b"]), ["a", "b"]),
    ],
    ids=["csv", "json", "text", "parquet"],
)
def test_a_rerun_by_name_fetches_nothing(hub, name, data, texts, limit):
    commit = hub.write(REPO, {name: data})
    assert read(f"{AT}@{commit}", limit=limit).documents == texts
    hub.requests.clear()
    assert read(f"{AT}@{commit}", limit=limit).documents == texts
    assert not hub.requests


def test_a_dataset_of_text_is_read_as_its_owner_meant(hub):
    stories = b"One\nstory.\n<|endoftext|>\nAnother.\n<|endoftext|>"
    hub.write(REPO, {"corpus.txt": stories, "metadata.csv": b"file_name,text\ncorpus.txt,no"})
    assert read(AT).documents == ["One\nstory.\n", "\nAnother.\n"]
    hub.write("someone/split", {"train.txt": stories, "validation.txt": b"a\nb"})
    assert read("hf://datasets/someone/split", split="valid").documents == ["a", "b"]


def test_a_limit_fetches_only_the_text_column(hub):
    rng = random.Random(0)
    rows = [{"text": f"row {i}", "html": rng.randbytes(2000).hex()} for i in range(1000)]
    hub.write(REPO, {"train.parquet": (data := parquet(rows, row_group_size=200))})
    assert read(AT, limit=10**6).documents == [row["text"] for row in rows]
    assert hub.bytes_served < len(data) / 20


def test_a_folders_card_and_other_splits_are_not_fetched(hub):
    files = {"d/README.md": b"card", "d/train-0.jsonl": jsonl("a"), "d/test-0.jsonl": jsonl("b")}
    hub.write(REPO, files | {"a.tar": tar({"x.txt": b"x"})})
    outcome = read(f"{AT}/d")
    assert outcome.documents == ["a"] and "README.md" in outcome.notices
    assert not hub.seen("/resolve/.*(test|README)")
    assert read(f"{AT}/d/*").documents == ["card", "b", "a"]
    assert read(f"{AT}/a.tar", limit=9).documents == read(f"{AT}/a.tar").documents == ["x"]


def test_a_file_on_the_hub_is_not_the_users_to_mend(hub):
    hub.write(REPO, {"train.jsonl": jsonl("a") + b'{"text": "cut'})
    assert "--bad-rows skip" in (message := refused(read, AT)) and "mend" not in message
    assert read(AT, bad_rows="skip").documents == ["a"]


def test_a_look_fetches_only_the_first_documents(hub, tmp_path):
    data = jsonl([f"row {i} " * 100 for i in range(10_000)])
    hub.write(REPO, {f"train-{n}.jsonl": data for n in range(3)})
    (train,) = build_dataset(tmp_path / "out", train=AT, vocab_size=300, dry_run=True).texts
    assert [(source.format, source.size) for source in train.sources] == [("jsonl", len(data))] * 3
    assert [document.text[:5] for document in train.documents] == ["row 0", "row 1", "row 2"]
    assert hub.bytes_served < len(data) / 4


STREAMED = """
import json, sys
sys.path.append('..')
from text_support import read
outcome = read(sys.argv[1], columns=["score"], column="body")
print(json.dumps([outcome.documents, list(outcome.blocks[0].columns["score"])]))
"""


@pytest.mark.slow
@pytest.mark.integration
def test_a_layout_with_options_is_streamed_by_datasets(hub):
    pytest.importorskip("datasets")
    card = b"---\nconfigs:\n- config_name: a\n  data_files: a.csv\n  names: [body, score]\n---\n"
    hub.write(REPO, {"README.md": card, "a.csv": b"NA,1\n007,2\n"})
    # `datasets` reads its settings at import, so it gets a process of its own.
    command = [sys.executable, "-c", STREAMED, AT]
    done = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True)
    assert done.stderr == ""
    assert json.loads(done.stdout) == [["NA", "007"], [1, 2]]
