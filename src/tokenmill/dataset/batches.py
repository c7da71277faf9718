"""Training batches: every window once an epoch (`Batches`), or windows at random (`get_batch`)."""

import hashlib
import math
import operator
import os
from collections.abc import Iterator
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from tokenmill.corpus.splits import TRAIN
from tokenmill.dataset.dataset import Dataset, Location, open_dataset
from tokenmill.dataset.rows import open_rows, whole_number
from tokenmill.errors import InputError
from tokenmill.tokenized.array import TokenArray
from tokenmill.tokenized.memory_maps import ShardedTokens
from tokenmill.tokenized.rows import IGNORE_INDEX, Integers, Windows, windows_of

_ROWS_AHEAD = 4096  # NumPy permutes this many in little more time than one batch's
_FEISTEL_ROUNDS = 6
_MULTIPLIERS = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)
_HALF = np.uint64(32)


class Batches:
    """`x, y = batches[step]`: int64, of shape (batch_size, context_length); y is x shifted by one.

    The array is cut into windows of `context_length` tokens, or is packed into rows already, and
    each epoch takes them in a new order. A batch depends only on the arguments and the step, so a
    run resumes from its step's number. The ranks' batches, one after another, are the same for any
    `world_size` that has the same `batch_size * world_size`.

    y is `ignore_index` outside the mask, on padding, and at a packed document's last token. Under
    `shuffle=False` the last step is padded, so an epoch covers the whole split.

    `positions` adds a third array, which counts from 0 in each row and again in each document.
    With a `device`, all are torch tensors.
    """

    def __init__(
        self,
        location: Location | Dataset,
        name: str | None = None,
        split: str = TRAIN,
        *,
        batch_size: int,
        context_length: int | None = None,
        seed: int = 0,
        rank: int = 0,
        world_size: int = 1,
        shuffle: bool = True,
        positions: bool = False,
        ignore_index: int = IGNORE_INDEX,
        device: Any = None,
        revision: str | None = None,
        progress: bool = True,
    ) -> None:
        self._batch_size = whole_number("batch_size", batch_size, least=1)
        self._seed = whole_number("seed", seed, least=0)
        self._rank = whole_number("rank", rank, least=0)
        self._world_size = whole_number("world_size", world_size, least=1)
        if rank >= world_size:
            raise InputError(f"rank must be below world_size, which is {world_size}, not {rank}")
        self._shuffle, self._has_positions, self._device = shuffle, positions, device
        self._ignore_index, self._epoch = operator.index(ignore_index), 0

        if not isinstance(location, Dataset):
            location = open_dataset(location, revision=revision, progress=progress)
        elif revision is not None:
            raise InputError("this dataset is open already; give revision to open_dataset")
        record = location.array_record(name, split)
        self._rows = rows = open_rows(
            location.manifest,
            record,
            location.id_files(record),
            location.locate,
            "context_length",
            context_length,
            overlap=1,
            has_positions=positions,
        )
        self._context_length, self._drawn = rows.length, len(rows)
        if isinstance(rows, Windows):  # A shuffled epoch takes only whole windows.
            self._context_length, self._drawn = rows.stride, (record.tokens - 1) // rows.stride
        total = self._batch_size * self._world_size
        self._steps = self._drawn // total if shuffle else -(-len(rows) // total)
        if self._steps < 1:
            raise InputError(
                f"the {split} split has {record.tokens:,} tokens, too few for one step of "
                f"{total:,} rows of {self._context_length:,} and a target; lower batch_size or "
                "context_length, or give shuffle=False to have it padded"
            )
        self._planned: tuple[int, Integers] = _nothing_planned()

    def __len__(self) -> int:
        """The steps of one epoch."""
        return self._steps

    def set_epoch(self, epoch: int) -> None:
        """Makes step 0 the first of that epoch, for a loop that goes through one at a time."""
        self._epoch = whole_number("epoch", epoch, least=0)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        """One epoch: the first, or the one that `set_epoch` has named."""
        return map(self.__getitem__, range(self._steps))

    def __getitem__(self, step: SupportsIndex) -> tuple[Any, ...]:
        """Steps go on past the epoch's end. A negative one counts back from there."""
        index = operator.index(step)
        if index < -self._steps:
            raise IndexError(f"there is no step {index} in an epoch of {self._steps:,}")
        index += (self._epoch + (index < 0)) * self._steps
        ids, is_target, positions = self._rows.take(self._numbers(index))
        x, y = ids[:, : self._context_length].astype(np.int64), ids[:, 1:].astype(np.int64)
        if is_target is not None:
            y[~is_target[:, 1:]] = self._ignore_index
        if y.shape != x.shape:  # Nothing follows the last token of a packed row.
            y = np.column_stack([y, np.full(len(y), self._ignore_index)])
        if positions is None or not self._has_positions:
            return _on_device((x, y), self._device)
        positions = np.ascontiguousarray(positions[:, : self._context_length])
        return _on_device((x, y, positions), self._device)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_planned": _nothing_planned()}

    def __repr__(self) -> str:
        return (
            f"<Batches: {self._steps:,} steps an epoch, {self._batch_size} × "
            f"{self._context_length} on rank {self._rank} of {self._world_size}>"
        )

    def _numbers(self, step: int) -> Integers:
        """Those of the step's rows. While steps come in order, the next ones are planned too."""
        first, planned = self._planned
        if first <= step < first + len(planned):
            return planned[step - first]  # type: ignore[no-any-return]
        ahead = _ROWS_AHEAD // self._batch_size + 1
        is_in_order = 0 <= step - first - len(planned) < ahead
        epoch, within = divmod(step, self._steps)
        steps = np.arange(within, min(within + (ahead if is_in_order else 1), self._steps))
        firsts = (steps * self._world_size + self._rank) * self._batch_size
        rows = firsts[:, None] + np.arange(self._batch_size)
        if self._shuffle:
            rows = permuted(rows, self._drawn, f"{self._seed} {epoch}")
        self._planned = step, rows
        return rows[0]  # type: ignore[no-any-return]


def get_batch(
    tokens: Any,
    batch_size: int,
    context_length: int,
    device: Any = None,
    *,
    rng: np.random.Generator | int | None = None,
) -> tuple[Any, Any]:
    """Inputs and targets of shape (batch_size, context_length), int64; y is x shifted by one.

    Every window is equally likely. `rng` is a NumPy generator, or a seed, which gives the same
    batch at every call; without one, NumPy's global state is used, which `np.random.seed` sets.
    With a `device`, both are torch tensors.
    """
    if isinstance(tokens, TokenArray | Dataset | str | os.PathLike):
        raise TypeError(
            f"get_batch takes ids, not {type(tokens).__name__}; give an array's .ids, or what "
            "load_tokens returns"
        )
    if not isinstance(tokens, ShardedTokens):
        tokens = np.ascontiguousarray(tokens)
    if tokens.ndim != 1 or batch_size < 1 or context_length < 1:
        raise InputError("get_batch takes a one-dimensional array, and sizes of at least 1")
    if (windows := len(tokens) - context_length) < 1:
        raise InputError(
            f"{len(tokens):,} tokens are too few for a context of {context_length:,} and its target"
        )
    if rng is None:
        starts = np.random.randint(windows, size=batch_size, dtype=np.int64)
    else:
        starts = np.random.default_rng(rng).integers(windows, size=batch_size)
    rows = windows_of(tokens, starts, context_length + 1)
    x, y = _on_device((rows[:, :-1].astype(np.int64), rows[:, 1:].astype(np.int64)), device)
    return x, y


def permuted(indices: Integers, size: int, key: str) -> Integers:
    """Where the permutation of `range(size)` that `key` picks sends each index.

    A Feistel network permutes the cells of the smallest square that holds `size`. An index that
    lands past `size` goes through it again. Users resume runs by this order, so it never changes.
    """
    digest = hashlib.blake2b(key.encode(), digest_size=8 * _FEISTEL_ROUNDS).digest()
    round_keys, side = np.frombuffer(digest, "<u8"), np.uint64(math.isqrt(size - 1) + 1)

    def through_network(cells: NDArray[np.uint64]) -> NDArray[np.uint64]:
        left, right = np.divmod(cells, side)
        for round_key in round_keys:
            mixed = (right + round_key) * _MULTIPLIERS[0]
            mixed = (mixed ^ (mixed >> _HALF)) * _MULTIPLIERS[1]
            left, right = right, (left + (mixed >> _HALF)) % side
        return left * side + right

    cells = through_network(indices.astype(np.uint64))
    while (outside := cells >= size).any():
        cells[outside] = through_network(cells[outside])
    return cells.astype(np.int64)


def _nothing_planned() -> tuple[int, Integers]:
    return 0, np.empty(0, np.int64)


def _on_device(arrays: tuple[Integers, ...], device: Any) -> tuple[Any, ...]:
    if device is None:
        return arrays
    import torch

    return tuple(torch.from_numpy(array).to(device) for array in arrays)
