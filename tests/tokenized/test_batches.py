"""`Batches` against plain slices of the array."""

import json
import pickle
import shutil
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from hub_server import hub_fixture  # noqa: F401
from hypothesis import given
from hypothesis import strategies as st
from support import documents, snapshot

from tokenmill import InputError, build_dataset, open_dataset
from tokenmill.dataset import batches as module
from tokenmill.dataset.batches import Batches, permuted
from tokenmill.tokenized import npy

SIZES = {"batch_size": 4, "context_length": 32}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("batches")
    texts = [*documents(80), "a", "b", "c"]
    (home / "a.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    settings = {"train": home / "a.jsonl", "holdout": 0.2, "vocab_size": 300, "no_verify": True}
    build_dataset(home / "whole", name="a", **settings)
    build_dataset(home / "sharded", name="a", shard_tokens=500, **settings)
    return home


@pytest.fixture
def folder(home):
    return home / "whole"


def windows_of(folder, split="train", length=32):
    ids = np.load(folder / f"tokenized/a_{split}_ids.npy").tolist()
    return [ids[at : at + length + 1] for at in range(0, len(ids) - length, length)]


def rows(batches):
    found = []
    for x, y, *_ in batches:
        assert x[:, 1:].tolist() == y[:, :-1].tolist()
        found += np.column_stack([x, y[:, -1]]).tolist()
    return found


@pytest.mark.slow
@given(st.integers(1, 3000), st.text(max_size=3))
def test_the_order_is_a_permutation(size, key):
    assert sorted(permuted(np.arange(size), size, key)) == list(range(size))


def test_the_order_never_changes():
    assert permuted(np.arange(10), 10, "0 0").tolist() == [2, 6, 4, 9, 1, 0, 7, 5, 8, 3]
    assert permuted(np.array([0, 2**40 - 1]), 2**40, "7 3").tolist() == [184292143740, 635755255130]


def test_the_order_is_uniform_and_keeps_no_neighbours():
    orders = np.array([permuted(np.arange(12), 12, str(seed)) for seed in range(1200)])
    counts = np.array([np.bincount(place) for place in orders.T])
    assert ((counts - 100) ** 2 / 100).sum() < 200  # chi-squared, of mean 132
    order = permuted(np.arange(100_000), 100_000, "0 0")
    assert abs(np.corrcoef(order[1:], order[:-1])[0, 1]) < 0.02
    assert len(set(np.diff(order))) > 60_000  # a stride would give two


def test_each_epoch_has_every_window_once_but_for_less_than_a_batch(folder):
    batches, windows = Batches(folder, **SIZES), windows_of(folder)
    steps = len(batches)
    assert steps == len(windows) // 4
    epochs = [rows(batches[epoch * steps + at] for at in range(steps)) for epoch in (0, 1, 10**20)]
    for epoch in epochs:
        assert len({windows.index(row) for row in epoch}) == 4 * steps
    assert epochs[0] == rows(batches) != epochs[1] != epochs[2]
    assert epochs[0] != rows(Batches(folder, seed=1, **SIZES))
    assert rows([batches[-1]]) == epochs[0][-4:]
    assert [(part.dtype, part.shape) for part in batches[0]] == [(np.int64, (4, 32))] * 2


def test_a_step_is_the_same_whatever_was_drawn_before(folder, monkeypatch):
    monkeypatch.setattr(module, "_ROWS_AHEAD", 20)
    used, last = Batches(folder, **SIZES), 2 * len(Batches(folder, **SIZES)) + 5
    for step in [*range(last), 3, 2, 50, 53, 56, 59, 0]:
        assert rows([used[step]]) == rows([Batches(folder, **SIZES)[step]])


@pytest.mark.parametrize("shuffle", [True, False])
def test_a_step_has_the_same_rows_on_any_number_of_ranks(folder, shuffle):
    def drawn(world):
        sizes = {"batch_size": 12 // world, "context_length": 8, "shuffle": shuffle}
        ranks = [Batches(folder, rank=rank, world_size=world, **sizes) for rank in range(world)]
        return len(ranks[0]), [rows(rank[step] for rank in ranks) for step in (0, 1, 999)]

    assert drawn(1) == drawn(2) == drawn(3) == drawn(12)


@pytest.mark.parametrize("name", ["whole", "sharded"])
@pytest.mark.parametrize(("size", "length", "world"), [(1, 32, 1), (5, 7, 3), (4, 10_000, 2)])
def test_without_shuffling_it_covers_the_split_in_order(home, name, size, length, world):
    sizes = {"batch_size": size, "context_length": length, "world_size": world}
    ranks = [
        Batches(home / name, "a", "valid", shuffle=False, ignore_index=-1, rank=rank, **sizes)
        for rank in range(world)
    ]
    batches = [batch for step in zip(*ranks, strict=True) for batch in step]
    x, y = (np.concatenate(parts).ravel().tolist() for parts in zip(*batches, strict=True))
    ids = np.load(home / "whole/tokenized/a_valid_ids.npy").tolist()
    padding = len(y) - len(ids) + 1
    assert padding < size * length * world
    assert (x[: len(ids) - 1], y) == (ids[:-1], ids[1:] + [-1] * padding)


def test_steps_count_from_the_epoch_that_is_set(folder):
    batches, plain = Batches(folder, **SIZES), Batches(folder, **SIZES)
    batches.set_epoch(2)
    assert rows(batches) == rows(plain[2 * len(plain) + step] for step in range(len(plain)))
    assert rows([batches[-1]]) == rows([plain[3 * len(plain) - 1]])


@pytest.mark.parametrize("length", [1, 7, 700])
def test_positions_restart_with_each_document_and_shards_change_nothing(home, length):
    sizes = {"batch_size": 5 if length > 1 else 500, "context_length": length, "positions": True}
    whole, sharded = (Batches(home / name, **sizes) for name in ("whole", "sharded"))
    for batch, other in zip(whole, sharded, strict=True):
        assert np.array_equal(batch, other)
        for row, positions in zip(batch[0].tolist(), batch[2].tolist(), strict=True):
            expected = [0]
            for token in row[:-1]:
                expected.append(0 if token == 256 else expected[-1] + 1)
            assert positions == expected


@pytest.mark.parametrize("name", ["whole", "sharded"])
def test_a_pickle_holds_no_tokens(home, name):
    batches = Batches(open_dataset(home / name), positions=True, **SIZES)
    expected = batches[1]
    assert len(pickled := pickle.dumps(batches)) < 1500
    assert np.array_equal(pickle.loads(pickled)[1], expected)


def test_it_reads_a_published_dataset_and_fetches_only_the_ids(hub, folder):
    commit = hub.write("tester/a", snapshot(folder))
    assert rows(Batches("tester/a", revision=commit, **SIZES)) == rows(Batches(folder, **SIZES))
    fetched = {request.rpartition("/")[2] for request in hub.seen("GET .*/resolve/")}
    assert fetched == {"manifest.json", "a_train_ids.npy"}


@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        ({"batch_size": 0}, "batch_size must be"),
        ({"context_length": 2.5}, "context_length must be"),
        ({"seed": None}, "seed must be"),
        ({"rank": "0"}, "rank must be a whole number"),
        ({"rank": 2, "world_size": 2}, "below world_size"),
        ({"world_size": 10_000}, "too few for one step of 40,000 rows"),
        ({"split": "vaild"}, "did you mean 'valid'"),
    ],
)
def test_wrong_arguments_are_explained(folder, wrong, words):
    with pytest.raises(InputError, match=words):
        Batches(folder, **SIZES | wrong)


def test_an_array_of_2_to_the_33_tokens_takes_no_memory(folder, tmp_path):
    huge, tokens = shutil.copytree(folder, tmp_path / "huge"), 2**33
    with (huge / "tokenized/a_train_ids.npy").open("wb") as file:  # sparse
        file.write(npy.header(2, tokens))
        file.seek(npy.HEADER_BYTES + 2 * (tokens - 33))
        file.write(np.arange(33, dtype="<u2").tobytes())
    listing = json.loads((huge / "build/manifest.json").read_text())
    listing["corpora"]["a"]["arrays"]["train"]["tokens"] = tokens
    (huge / "build/manifest.json").write_text(json.dumps(listing))
    tracemalloc.start()
    shuffled = Batches(huge, **SIZES)
    shuffled[len(shuffled) - 1]
    x, y = Batches(huge, batch_size=1, context_length=1, shuffle=False)[tokens - 2]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (len(shuffled), x.tolist(), y.tolist()) == (2**26 - 1, [[31]], [[32]])
    assert peak < 1_000_000


def test_it_imports_no_library_but_numpy(folder):
    script = (
        "import sys; from tokenmill.dataset.batches import Batches\n"
        "Batches(sys.argv[1], batch_size=2, context_length=8, positions=True)[0]\n"
        "assert not {'torch', 'pyarrow', 'huggingface_hub', 'tokenizers'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, folder], check=True)


def test_a_device_gives_tensors(folder):
    torch = pytest.importorskip("torch")
    batch = Batches(folder, device="cpu", positions=True, **SIZES)[3]
    assert [part.dtype for part in batch] == [torch.int64] * 3
    assert rows([[part.numpy() for part in batch]]) == rows([Batches(folder, **SIZES)[3]])


RANK = """
import json, sys
import torch.distributed as dist
from torch.utils.data import DataLoader
from tokenmill.dataset.batches import Batches

if __name__ == "__main__":
    folder, method, meeting, rank = sys.argv[1:]
    dist.init_process_group("gloo", f"file://{meeting}", rank=int(rank), world_size=2)
    batches = Batches(folder, batch_size=1, context_length=32, rank=int(rank), world_size=2)
    loader = DataLoader(batches, batch_size=None, num_workers=2, multiprocessing_context=method)
    seen = [None, None]
    dist.all_gather_object(seen, [[*x[0].tolist(), int(y[0, -1])] for x, y in loader])
    print(json.dumps(seen))
    dist.destroy_process_group()
"""


@pytest.mark.slow
@pytest.mark.parametrize(("method", "name"), [("fork", "whole"), ("spawn", "sharded")])
def test_two_ranks_with_two_workers_each_see_every_window_once(
    home, tmp_path, monkeypatch, method, name
):
    pytest.importorskip("torch")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    (tmp_path / "rank.py").write_text(RANK)
    command = [sys.executable, tmp_path / "rank.py", home / name, method, tmp_path / "meeting"]
    ranks = [subprocess.Popen([*command, rank], stdout=subprocess.PIPE) for rank in "01"]
    outputs = [rank.communicate(timeout=300)[0] for rank in ranks]
    first, second = json.loads(outputs[0].splitlines()[-1])
    windows = windows_of(home / "whole")
    seen = [windows.index(row) for row in first + second]
    assert len(seen) == len(set(seen)) == len(windows) // 2 * 2
