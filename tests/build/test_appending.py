"""Under a fixed tokenizer, a rerun encodes only what is new, and gives a fresh build's bytes."""

import gzip
import hashlib
import json
import random
import shutil
from pathlib import Path

import pytest
from hub_server import hub_fixture  # noqa: F401
from support import EOT, documents, snapshot, write_corpus

from tokenmill import Tokenizer, build_dataset, publish_dataset
from tokenmill.tokenized.output import CorpusWriter
from tokenmill.tokenized.writer import ArrayWriter

pytestmark = [
    pytest.mark.newest_only,
    pytest.mark.filterwarnings("ignore::UserWarning"),
    pytest.mark.usefixtures("small_blocks"),
]

FIXED = {"tokenizer_train": "a.txt", "vocab_size": 400}


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_corpus(Path("a.txt"), 150, 1)
    Path("b.txt").write_text(EOT.join(documents(80, 2)))  # its last document is left open
    Path("c.txt.gz").write_bytes(gzip.compress(write_corpus(Path("c.txt"), 200, 3).read_bytes()))
    write_rows("d.jsonl", [*documents(90, 4), None, *documents(5, 1), EOT])
    write_rows("e.jsonl", [None, *documents(30, 5)])
    shutil.copyfile("d.jsonl", "twin.jsonl")


def write_rows(name, texts):
    rows = ({"text": text, "score": i % 3} for i, text in enumerate(texts))
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


@pytest.fixture
def encoded(monkeypatch):
    """The bytes of each source that have been encoded, by its name."""
    sizes, write = {}, CorpusWriter.write

    def spy(output, pieces, keys, blocks):
        def counted(block):
            name = block.piece.source.name
            sizes[name] = sizes.get(name, 0) + block.log["text_bytes"]
            return block

        write(output, pieces, keys, map(counted, blocks))

    monkeypatch.setattr(CorpusWriter, "write", spy)
    return sizes


def build(train, out="out", **keys):
    return build_dataset(out, train=train, name="n", **{"holdout": 0.1, **(keys or FIXED)})


def assert_as_if_fresh(train, **keys):
    shutil.rmtree("fresh", ignore_errors=True)
    build(train, "fresh", **keys)
    assert snapshot("out") == snapshot("fresh")


@pytest.mark.parametrize("is_loaded", [False, True])
def test_only_new_and_changed_sources_are_encoded(encoded, is_loaded):
    Tokenizer.train("a.txt", 400).save("tok")
    keys = {"tokenizer": "tok"} if is_loaded else FIXED
    build(["a.txt", "c.txt.gz", "d.jsonl"], **keys)
    encoded.clear()
    with pytest.warns(UserWarning, match="are unchanged, so their tokens are copied"):
        build(["a.txt", "c.txt.gz", "d.jsonl", "e.jsonl"], **keys)
    assert list(encoded) == ["e.jsonl"]

    write_rows("d.jsonl", documents(40, 6))
    encoded.clear()
    train = ["b.txt", "c.txt.gz", "a.txt", "d.jsonl", "e.jsonl"]
    assert build(train, **keys).manifest.corpora["n"].read_counts == {"train": {"null_rows": 1}}
    assert sorted(encoded) == ["b.txt", "d.jsonl"]
    assert_as_if_fresh(train, **keys)


@pytest.mark.parametrize("size", [24_001, 24_100, 30_000])  # its last piece may hold no cut
def test_a_text_that_is_no_longer_alone_has_only_its_end_encoded_again(encoded, size):
    Path("b.txt").write_text(EOT.join(documents(200, 2)).encode()[:size].decode(errors="ignore"))
    build("b.txt")
    for train in (["b.txt", "e.jsonl"], ["b.txt"]):
        encoded.clear()
        build(train)
        assert 0 < encoded["b.txt"] < 9000
        assert_as_if_fresh(train)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_any_series_of_changes_gives_a_fresh_builds_bytes(seed):
    rng = random.Random(seed)
    names = ["a.txt", "b.txt", "c.txt.gz", "d.jsonl", "e.jsonl", "twin.jsonl"]
    changes = [{}, {"dedup": "exact"}, {"holdout": 0.2}, {"vocab_size": 350}, {"shard_tokens": 999}]
    keys = FIXED | changes[seed]
    for _ in range(5):
        train = rng.sample(names, rng.randint(2, 5))
        keys |= rng.choice(changes) if rng.random() < 0.3 else {}
        build(train, no_verify=True, **keys)
        assert_as_if_fresh(train, no_verify=True, **keys)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["train_ids", "train_offsets", "valid_ids"])
@pytest.mark.parametrize("damage", ["changed", "cut", "deleted"])
def test_damaged_tokens_are_not_copied(name, damage):
    keys = FIXED | {"no_verify": True}
    build(["a.txt", "d.jsonl"], **keys)
    path = Path(f"out/tokenized/n_{name}.npy")
    content = bytearray(path.read_bytes())
    content[160] ^= 1
    path.write_bytes(content[: -2 if damage == "cut" else None])
    if damage == "deleted":
        path.unlink()
    build(["a.txt", "d.jsonl", "e.jsonl"], **keys)
    assert_as_if_fresh(["a.txt", "d.jsonl", "e.jsonl"], **keys)


@pytest.mark.slow
@pytest.mark.parametrize("writes", [3, 20, 45, 70])
def test_an_append_that_was_cut_short_goes_on(monkeypatch, writes):
    build(["a.txt", "d.jsonl"])
    write, left = ArrayWriter.write, iter(range(writes))

    def failing(*arguments):
        if next(left, None) is None:
            raise OSError("the disk is full")
        write(*arguments)

    train = ["a.txt", "c.txt.gz", "d.jsonl"]
    with monkeypatch.context() as patch, pytest.raises(OSError, match="full"):
        patch.setattr(ArrayWriter, "write", failing)
        build(train)
    build(train)
    assert_as_if_fresh(train)


def test_a_trained_tokenizer_that_is_replaced_says_so():
    build("a.txt", vocab_size=400)
    with pytest.warns(UserWarning, match="every id has changed.*tokenizer_train"):
        build(["a.txt", "b.txt"], vocab_size=400)


@pytest.mark.slow
def test_publish_sends_only_the_shards_that_changed(hub):
    def shards():
        paths = sorted(Path("out/tokenized").glob("n_train_ids_*"))
        return [hashlib.sha256(path.read_bytes()).hexdigest() for path in paths]

    build(["a.txt", "d.jsonl"], shard_tokens=4000, **FIXED)
    publish_dataset("out", "tester/grown")
    before = shards()
    hub.uploads.clear()
    build(["a.txt", "d.jsonl", "e.jsonl"], shard_tokens=4000, **FIXED)
    publish_dataset("out", "tester/grown")
    assert len(before) > 3
    assert [shard for shard in shards() if shard in hub.uploads] == shards()[len(before) - 1 :]
