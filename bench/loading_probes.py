"""The steps of `loading.py`, each in a process of its own: loading_probes.py STEP DATASET ..."""

import itertools
import sys
from pathlib import Path

import numpy as np
from calls import print_seconds

IDS = "tokenized/bench_train_ids.npy"
BATCH_SIZE, CONTEXT_LENGTH = 32, 256


def batches(dataset: str) -> None:
    from tokenmill import Batches

    loader = Batches(dataset, batch_size=BATCH_SIZE, context_length=CONTEXT_LENGTH)
    steps = itertools.count()
    for _ in loader:  # each side maps all its pages first
        pass
    print_seconds(batches=lambda: loader[next(steps)])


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


if __name__ == "__main__":
    step, *arguments = (argument for argument in sys.argv[1:] if argument != "--json")
    globals()[step](*arguments)
