"""Packing against a plain best-fit decreasing, and its rows against slices of the array."""

import json
import pickle
import random
import shutil
from dataclasses import replace

import numpy as np
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import EOT, documents, rehash, snapshot

from tokenmill import Batches, InputError, build_dataset, open_dataset
from tokenmill.runtime.resources import Runtime
from tokenmill.tokenized import packer as module
from tokenmill.tokenized.array import Packing
from tokenmill.tokenized.packer import Packer
from tokenmill.tokenized.writer import ArrayWriter, Chunk, Target
from tokenmill.verify import packing as checks

ROW = 128
PACKING = "tokenized/a_train_packing.npy"


def plain_rooms(lengths, row):
    """The room that is left in each row."""
    segments = []
    for length in lengths:
        while length > row:
            segments.append(row - (length == row + 1))
            length -= segments[-1]
        segments.append(length)
    rooms = []
    for length in sorted(segments, reverse=True):
        if fitting := [room for room in rooms if room >= length]:
            rooms[rooms.index(min(fitting))] -= length
        elif length > 1:
            rooms.append(row - length)
    return sorted(rooms)


def array_of(lengths, folder):
    writer = ArrayWriter(Target(folder / "ids.npy", folder / "offsets.npy"), {"ids": 2})
    chunk = Chunk({"ids": bytes(2 * sum(lengths))}, np.cumsum(lengths, dtype="u8").tobytes())
    writer.write(writer.reserve(writer.size_of(chunk)), chunk)
    return writer.finish()


def packed(lengths, row, folder):
    array, path = array_of(lengths, folder), folder / "packing.npy"
    record = Packer(array, row, None).write(path, path.name, Runtime(folder))
    checks.check_packing(replace(array, packing=Packing.open(path, row)), record)
    return np.load(path).astype(int)


@settings(max_examples=150)
@given(st.lists(st.integers(1, 40), min_size=1, max_size=40), st.integers(3, 16))
def test_it_is_best_fit_decreasing_and_loses_no_target(tmp_path_factory, lengths, row):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "_DOCUMENTS_AT_ONCE", 7)
        patch.setattr(module, "_FEWEST_ENTRIES", 3)
        patch.setattr(checks, "_STEP", 2)
        table = packed(lengths, row, tmp_path_factory.mktemp("packing"))
    filled = np.bincount(table[:, 0], table[:, 2]).astype(int)
    assert sorted(row - filled) == plain_rooms(lengths, row)
    owners, uses = np.repeat(range(len(lengths)), lengths), np.zeros(sum(lengths), int)
    for _, start, length in table:
        assert owners[start] == owners[start + length - 1]
        assert length == lengths[owners[start]] or (length > 1 and lengths[owners[start]] > row)
        uses[start : start + length] += 1
    is_lone = np.array(lengths)[owners] == 1
    assert ((uses == 1) | (is_lone & (uses == 0) & (filled == row).all())).all()


def test_rows_of_real_documents_are_99_percent_full(corpora, tmp_path):
    with corpora("books.txt").open(encoding="utf-8") as file:
        paragraphs = file.read(12_000_000).replace(EOT, "").split("\n\n")
    table = packed([len(text) // 4 + 2 for text in paragraphs], 1024, tmp_path)
    assert table[-1, 0] >= 1000
    assert table[:, 2].sum() >= 0.99 * 1024 * (table[-1, 0] + 1)


def test_what_does_not_fit_the_memory_is_refused_with_the_cap_that_would_do(tmp_path):
    packer = Packer(array_of([2] * 4_000_000, tmp_path), 8, None)
    with pytest.raises(InputError, match="max_memory=267MB"):
        packer.write(tmp_path / "p.npy", "", Runtime(tmp_path, max_memory=256_000_000))


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("packed")
    (home / "a.jsonl").write_text("".join(json.dumps({"text": t}) + "\n" for t in documents(120)))
    common = {"name": "a", "train": home / "a.jsonl", "holdout": 0.1, "vocab_size": 400}
    build_dataset(home / "plain", **common)
    build_dataset(home / "whole", pack=ROW, format="parquet", **common)
    build_dataset(home / "sharded", pack=ROW, format="parquet", shard_tokens=3000, **common)
    return home


def plain_examples(folder, split="train"):
    ids = np.load(folder / f"tokenized/a_{split}_ids.npy").tolist()
    rows = {}
    for number, start, length in np.load(folder / f"tokenized/a_{split}_packing.npy").tolist():
        rows.setdefault(number, []).append(ids[start : start + length])
    examples = []
    for segments in rows.values():
        room = ROW - sum(map(len, segments))
        examples.append(
            {
                "input_ids": [i for each in segments for i in each] + [256] * room,
                "labels": [i for each in segments for i in [-100, *each[1:]]] + [-100] * room,
                "position_ids": [i for n in [*map(len, segments), room] for i in range(n)],
            }
        )
    return examples


def as_lists(examples):
    return [{key: values.tolist() for key, values in each.items()} for each in examples]


def test_the_ids_stay_and_a_rerun_only_packs(home, tmp_path):
    folder = shutil.copytree(home / "plain", tmp_path / "out")
    common = {"name": "a", "train": home / "a.jsonl", "holdout": 0.1, "vocab_size": 400}
    built = build_dataset(folder, pack=ROW, format="parquet", **common)
    assert "encode a train" in built.reused
    assert snapshot(folder) == snapshot(home / "whole")
    assert "packed row" in (folder / "README.md").read_text()
    build_dataset(folder, **common)
    assert snapshot(folder) == snapshot(home / "plain")


@pytest.mark.parametrize("name", ["whole", "sharded"])
def test_examples_batches_and_parquet_give_the_rows(home, name):
    expected, dataset = plain_examples(home / "whole"), open_dataset(home / name)
    assert as_lists(pickle.loads(pickle.dumps(dataset.examples()))) == expected
    files = sorted((home / name).glob("tokenized/parquet/a/train*"))
    assert (len(files) > 1) == (name == "sharded")
    assert [row for f in files for row in pyarrow.parquet.read_table(f).to_pylist()] == expected

    def drawn(**keywords):
        batches = Batches(dataset, batch_size=7, positions=True, **keywords)
        return [row for batch in batches for row in np.stack(batch, axis=1).tolist()]

    rows = [[e["input_ids"], [*e["labels"][1:], -100], e["position_ids"]] for e in expected]
    padding = [[256] * ROW, [-100] * ROW, list(range(ROW))]
    assert drawn(shuffle=False) == rows + [padding] * (-len(rows) % 7)
    shuffled = [rows.index(row) for row in drawn(context_length=ROW)]
    assert len(set(shuffled)) == len(rows) // 7 * 7
    assert shuffled != sorted(shuffled)


def test_examples_of_an_array_that_is_not_packed_are_its_windows(home):
    dataset = open_dataset(home / "plain")
    ids, examples = dataset.array().ids.tolist(), as_lists(dataset.examples(length=50))
    joined = {key: [i for each in examples for i in each[key]] for key in examples[0]}
    assert joined["input_ids"][: len(ids)] == ids
    firsts = {*range(0, len(ids), 50), *dataset.array().offsets.tolist()}
    expected = [-100 if at in firsts else i for at, i in enumerate(ids)]
    assert joined["labels"] == expected + [-100] * (len(joined["labels"]) - len(ids))
    assert all((joined["position_ids"][at] == 0) == (at in firsts) for at in range(len(ids)))


def test_a_wrong_length_is_explained(home, cli):
    with pytest.raises(InputError, match="not packed; give length"):
        open_dataset(home / "plain").examples()
    with pytest.raises(InputError, match="rows of 128 tokens, not 64; leave out context_length"):
        Batches(home / "whole", batch_size=1, context_length=64)
    flags = "--vocab-size", 300, "--pack", 1, "-o", home / "never"
    assert "--pack must be from 3" in cli("build", home / "a.jsonl", *flags, status=2).err


def moved(table):
    table[-1, 1] -= 1
    return table


def overfilled(table):
    table[table[:, 0] > 0, 0] -= 1
    return table


@pytest.mark.parametrize(
    "damage",
    [
        lambda table: table[:-1],
        lambda table: np.delete(table, random.Random(0).randrange(len(table)), axis=0),
        lambda table: np.vstack([table, table[-1:]]),
        lambda table: np.vstack([table, table[:1] + np.array([table[-1, 0] + 1, 0, 0], "u8")]),
        lambda table: table[::-1].copy(),
        lambda table: table.ravel(),
        moved,
        overfilled,
    ],
)
def test_verify_finds_a_damaged_packing(home, tmp_path, cli, damage):
    folder = shutil.copytree(home / "whole", tmp_path / "out")
    np.save(folder / PACKING, damage(np.load(folder / PACKING)))
    rehash(folder)
    assert PACKING in cli("verify", folder, status=1).err


def test_encode_packs_too_and_leaves_no_stale_packing(home, tmp_path, cli):
    command = "encode", home / "a.jsonl", "--tokenizer", home / "whole", "-o", tmp_path / "a.npy"
    assert f"rows of {ROW} tokens" in cli(*command, "--pack", ROW).out
    assert np.load(tmp_path / "a_packing.npy")[:, 2].sum() == len(np.load(tmp_path / "a.npy"))
    cli(*command)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.npy", "a_offsets.npy"]
