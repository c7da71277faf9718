"""The kernel's counts and span overlap, against plain Python."""

import random
import tracemalloc

import numpy as np
import pytest

from tokenmill.card import id_scan
from tokenmill.card.id_scan import scan
from tokenmill.tokenized.npy import NpyFiles


def plain_overlap(training, held_out):
    spans = {tuple(training[at : at + 50]) for at in range(len(training) - 49)}
    starts = [at for at in range(len(held_out)) if tuple(held_out[at : at + 50]) in spans]
    return len({at + within for at in starts for within in range(50)})


def stored(folder, name, ids, dtype="<u2"):
    """In two shards."""
    paths = [folder / f"{name}_{shard}.npy" for shard in "ab"]
    for path, part in zip(paths, np.array_split(np.array(ids, dtype), 2), strict=True):
        np.save(path, part)
    return NpyFiles(paths)


def patchwork(rng, source, alphabet):
    """Passages of the source, many about as long as a span, among new tokens and runs."""
    ids = []
    for _ in range(rng.randint(0, 8)):
        at, length = rng.randint(0, len(source)), rng.choice([24, 49, 50, 50, 51, 75, 200])
        at = rng.choice([at, at, 0, max(len(source) - length, 0)])
        ids += rng.choice([source[at : at + length]] * 3 + [rng.choices(alphabet, k=2) * length])
        ids += rng.choices(alphabet, k=rng.randint(0, 3))
    return ids


@pytest.mark.parametrize(("dtype", "alphabet"), [("<u2", [0, 1, 65_535]), ("<u4", [0, 1, 65_537])])
def test_counts_and_overlaps_equal_plain_python(tmp_path, monkeypatch, dtype, alphabet):
    rng, found = random.Random(0), set()
    for _ in range(120):
        monkeypatch.setattr(id_scan, "_BLOCK", rng.choice([37, 100, 1 << 18]))
        monkeypatch.setattr(id_scan, "_INDEXED_BLOCK", rng.choice([41, 1 << 18]))
        training = patchwork(rng, rng.choices(alphabet, k=500), alphabet)
        held_out = [patchwork(rng, training, alphabet) for _ in range(rng.randint(0, 3))]
        counts, overlaps = scan(
            stored(tmp_path, "training", training, dtype),
            alphabet[-1] + 1,
            [stored(tmp_path, number, ids, dtype) for number, ids in enumerate(held_out)],
            threads=rng.choice([1, 3]),
            memory=rng.choice([2000, 5000, 1 << 20]),
        )
        assert overlaps == [plain_overlap(training, ids) for ids in held_out]
        assert counts[alphabet].tolist() == list(map(training.count, alphabet))
        assert counts.sum() == len(training)
        found.update(overlaps)
    assert {0, 50} < found and len(found) > 50


def test_a_span_is_found_at_every_alignment_and_49_tokens_are_none(tmp_path):
    training = stored(tmp_path, "training", range(200))
    held_out = [
        stored(tmp_path, f"{at}_{length}", [999, *range(at, at + length), 999])
        for length in (50, 49)
        for at in range(151)
    ]
    assert scan(training, 1000, held_out).overlaps == [50] * 151 + [0] * 151


def test_two_arrays_side_by_side_make_no_span(tmp_path):
    halves = [[999] * 30 + [*range(30)], [*range(30, 60)] + [999] * 30]
    held_out = [stored(tmp_path, number, ids) for number, ids in enumerate(halves)]
    assert scan(stored(tmp_path, "training", range(60)), 1000, held_out).overlaps == [0, 0]


def test_a_large_and_repetitive_split_is_indexed_a_part_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(id_scan, "_BLOCK", 1 << 13)
    monkeypatch.setattr(id_scan, "_INDEXED_BLOCK", 1 << 13)
    ids = stored(tmp_path, "ids", np.zeros(1_000_000))
    training = stored(tmp_path, "training", np.zeros(50_000))
    tracemalloc.start()
    overlaps = scan(training, 1, [ids], memory=1_000_000).overlaps
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert overlaps == [1_000_000]
    assert peak < 1_000_000  # the ids alone are twice that
