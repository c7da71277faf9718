"""The sort on disk gives what a plain sort in memory gives, whatever the size of its chunks."""

import random
from collections import Counter
from itertools import accumulate, permutations

import numpy as np
import pytest
import xxhash
from tokenizer_support import by_hand

from tokenmill.runtime.resources import Runtime
from tokenmill.tokenized import draws, mixture
from tokenmill.tokenized.array import TokenArray
from tokenmill.tokenized.mix_options import Mix
from tokenmill.tokenized.npy import NpyFiles
from tokenmill.tokenized.record import Stretch
from tokenmill.tokenized.writer import Target

MODEL, END, WORD = by_hand([]).with_specials(["<end>"]), 256, 2**64


def array_of(folder, name, documents, dtype="<u2"):
    ids = [i for document in documents for i in document]
    ends, stretches = list(accumulate(map(len, documents))), [Stretch(0, len(ids), 0, "")]
    np.save(folder / f"{name}.npy", np.array(ids, dtype))
    np.save(folder / f"{name}_offsets.npy", np.array([0, *ends], "<u8"))
    files = [NpyFiles([folder / f"{name}{kind}.npy"]) for kind in ("", "_offsets")]
    return TokenArray({"ids": files[0]}, files[1], len(ends), len(ids) - len(ends), stretches)


def some_documents(rng, count):
    sizes = [rng.choice([0, 1, 3, 9, 30, rng.randrange(400)]) for _ in range(count)]
    return [[*rng.choices(range(256), k=n), END] for n in sizes]


def mix(folder, arrays, threads=2, *, seed, weights=None, tokens=None):
    target = Target(folder / "ids.npy", folder / "offsets.npy", None, folder / "origins.npy")
    parts = draws.draw(arrays, seed, weights and Mix(weights, tokens, max_epochs=99), {})
    files, runtime = dict.fromkeys(arrays, 1), Runtime(folder, threads)
    array, record, _ = mixture.mix(parts, files, seed, MODEL, target, runtime, "mix")
    assert not list(folder.glob("*.run"))
    return [document.tolist() for document in array], record


def scramble(x):
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % WORD
    x = (x ^ x >> 27) * 0x94D049BB133111EB % WORD
    return x ^ x >> 31


def document_hash(documents):
    """As docs/format.md defines it."""

    def fold(position, i):
        product = (i ^ 0xC2B2AE3D27D4EB4F) * (position * 0x9E3779B97F4A7C15 % WORD)
        return product % WORD ^ product >> 64

    sums = (sum(fold(*pair) for pair in enumerate(document, 1)) % WORD for document in documents)
    return f"{sum(map(scramble, sums)) % WORD:016x}"


@pytest.fixture(params=[23, 150, 1 << 20])
def chunk_tokens(request, monkeypatch):
    monkeypatch.setattr(mixture, "_SMALL_CHUNK", request.param)
    monkeypatch.setattr(mixture, "_LEAST_READ", 0)
    monkeypatch.setattr(draws, "_STEP", request.param)


@pytest.mark.usefixtures("chunk_tokens")
@pytest.mark.parametrize("seed", range(3))
def test_a_shuffle_is_a_sort_by_key(tmp_path, seed):
    documents = some_documents(random.Random(seed), 20)
    found, record = mix(tmp_path, {"a": array_of(tmp_path, "a", documents)}, seed + 1, seed=seed)
    salt = xxhash.xxh3_64_intdigest(f"{seed} ".encode())
    order = sorted(range(len(documents)), key=lambda n: scramble(scramble(n) ^ salt))
    assert found == [documents[n] for n in order]
    assert record.parts["a"].document_hash == document_hash(found)


@pytest.mark.slow
@pytest.mark.usefixtures("chunk_tokens")
@pytest.mark.parametrize("tokens", [None, 50, 1500])
def test_a_mixture_has_its_shares_and_repeats_evenly(tmp_path, tokens):
    rng, weights = random.Random(str(tokens)), {"a": 7, "b": 3}
    parts = {
        name: [[mark, n, *document] for n, document in enumerate(some_documents(rng, count))]
        for name, mark, count in (("a", 0, 12), ("b", 1, 25))
    }
    arrays = {name: array_of(tmp_path, name, documents) for name, documents in parts.items()}
    found, record = mix(tmp_path, arrays, seed=5, weights=weights, tokens=tokens)
    total = tokens or min(sum(map(len, parts[n])) * 10 / w for n, w in weights.items())
    for mark, (name, part) in enumerate(record.parts.items()):
        taken = [document for document in found if document[0] == mark]
        times = [Counter(map(tuple, taken))[tuple(document)] for document in parts[name]]
        assert sum(times) == len(taken) == part.documents > 0
        assert max(times) - min(times) <= 1 and (tokens or max(times) == 1)
        assert abs(part.tokens - total * weights[name] / 10) <= max(map(len, parts[name]))
        assert part.tokens == sum(map(len, taken)) == part.text_bytes + part.documents
        assert part.document_hash == document_hash(taken)


def test_every_order_is_as_likely():
    numbers = np.arange(4, dtype=np.uint64)
    orders = Counter(
        tuple(draws.keys_of(numbers, draws.salt_of(seed, "")).argsort()) for seed in range(4800)
    )
    assert set(orders) == set(permutations(range(4)))
    assert sum((count - 200) ** 2 / 200 for count in orders.values()) < 50  # 23 degrees of freedom
