"""Blocks, pieces and threads are for scheduling, and change no byte of a result."""

import gzip
import random
from functools import partial

import pytest
from sources import text_support as formats
from support import EOT, documents, snapshot

from tokenmill import build_dataset, limits

pytestmark = [pytest.mark.newest_only, pytest.mark.filterwarnings("ignore::UserWarning")]

PACKERS = {
    "a.txt": lambda texts: "".join(f"{text}{EOT}\n" for text in texts).encode(),
    "a.txt.gz": lambda texts: gzip.compress(EOT.join(texts).encode()),
    "a.jsonl": formats.jsonl,
    "a.json": formats.json_array,
    "a.csv": formats.delimited,
    "a.parquet": lambda texts: formats.parquet(texts, row_group_size=7),
    "a.arrow": lambda texts: formats.arrow(texts, rows=7),
    "a.tar": lambda texts: formats.tar(formats.as_files(texts)),
}
slow = partial(pytest.param, marks=pytest.mark.slow)
SETTINGS = [
    {"holdout": 0.1, "dedup": "near", "shuffle": 1, "sample": 0.8, "bos": EOT},
    slow({"holdout": 0.2, "train_sample": 0.7}),
    slow({"holdout": 0.001}),  # too little for a hash, so the tail is held out
    slow({"holdout": 0.1, "limit": 9000, "like": "minbpe", "shard_tokens": 999}),
]


@pytest.mark.parametrize("settings", SETTINGS, ids=range(len(SETTINGS)))
@pytest.mark.parametrize("name", PACKERS)
@pytest.mark.usefixtures("many_cpus")
def test_any_blocks_pieces_and_threads_give_the_same_bytes(tmp_path, monkeypatch, name, settings):
    monkeypatch.setattr(limits, "WHOLE_DOCUMENT_BYTES", 2048)
    rng = random.Random(f"{name} {settings}")
    pool = [*documents(40, rng.random()), *("".join(documents(n, n)) for n in (9, 30))]
    source = formats.write(tmp_path, {name: PACKERS[name](rng.choices(pool, k=60))}) / name
    results = []
    for block in (1 << 20, rng.randint(30, 200), rng.randint(200, 3000)):
        monkeypatch.setenv("TOKENMILL_BLOCK_BYTES", str(block))
        monkeypatch.setenv("TOKENMILL_PIECE_BYTES", str(rng.randint(block, 20 * block)))
        resources = {"threads": rng.choice([1, 2, 3, 16]), "max_memory": "4GB"}
        build_dataset(
            out := tmp_path / str(block), train=source, vocab_size=300, **settings, **resources
        )
        # The manifest's hashes of the text go piece by piece.
        aside = ("build/manifest.json", "README.md")
        results.append({path: data for path, data in snapshot(out).items() if path not in aside})
    assert results[0] == results[1] == results[2]
