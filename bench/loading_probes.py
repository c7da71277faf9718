"""The steps of `loading.py`, each in a process of its own: loading_probes.py STEP DATASET ..."""

import itertools
import json
import shutil
import sys
from pathlib import Path

import numpy as np
from calls import print_seconds

IDS = "tokenized/bench_train_ids.npy"
BATCH_SIZE, CONTEXT_LENGTH = 32, 256


def batches(dataset: str) -> None:
    from tokenmill import Batches, get_batch, load_tokens

    loader = Batches(dataset, batch_size=BATCH_SIZE, context_length=CONTEXT_LENGTH)
    tokens, rng, steps = load_tokens(dataset, "bench"), np.random.default_rng(0), itertools.count()
    tokens.max()  # each side maps all its pages first
    for _ in loader:
        pass
    print_seconds(
        batches=lambda: loader[next(steps)],
        get_batch=lambda: get_batch(tokens, BATCH_SIZE, CONTEXT_LENGTH, rng=rng),
    )


def grain_batches(dataset: str) -> None:
    """The same windows, shuffled by grain. Its threads only slow it on data in memory."""
    import grain

    tokens = np.asarray(np.load(Path(dataset, IDS), mmap_mode="r"))
    tokens.max()
    windows = np.lib.stride_tricks.sliding_window_view(tokens, CONTEXT_LENGTH + 1)
    loader = iter(
        grain.MapDataset.source(windows[::CONTEXT_LENGTH])
        .shuffle(seed=0)
        .repeat()
        .batch(BATCH_SIZE)
        .map(lambda rows: (rows[:, :-1].astype(np.int64), rows[:, 1:].astype(np.int64)))
        .to_iter_dataset(grain.ReadOptions(num_threads=0, prefetch_buffer_size=0))
    )
    print_seconds(grain=lambda: next(loader))


def enlarge(dataset: str, copy: str, tokens: int = 2**33) -> None:
    """A copy whose training array is a sparse file of so many tokens."""
    from tokenmill.tokenized import npy

    shutil.copytree(dataset, copy, ignore=shutil.ignore_patterns("*.npy"))
    with Path(copy, IDS).open("wb") as file:
        file.write(npy.header(2, tokens))
        file.truncate(npy.HEADER_BYTES + 2 * tokens)
    listing = Path(copy, "build/manifest.json")
    manifest = json.loads(listing.read_text())
    manifest["corpora"]["bench"]["arrays"]["train"]["tokens"] = tokens
    listing.write_text(json.dumps(manifest))


def last_step(dataset: str) -> None:
    from tokenmill import Batches

    print_seconds(
        last_step=lambda: Batches(dataset, batch_size=BATCH_SIZE, context_length=CONTEXT_LENGTH)[-1]
    )


def overlap(dataset: str) -> None:
    """The card's pass over the training array, with and without a validation split to look for."""
    from tokenmill import open_dataset
    from tokenmill.card.scanning import scan
    from tokenmill.runtime.resources import usable_cpus

    opened = open_dataset(dataset)
    train, valid = (opened.array("bench", split).id_files for split in ("train", "valid"))
    size, threads = opened.manifest.tokenizers["tokenizer/bench"].vocab_size, usable_cpus()
    print_seconds(
        **{
            "with": lambda: scan(train, size, [valid], threads=threads),
            "without": lambda: scan(train, size, threads=threads),
        }
    )


if __name__ == "__main__":
    step, *arguments = (argument for argument in sys.argv[1:] if argument != "--json")
    globals()[step](*arguments)
