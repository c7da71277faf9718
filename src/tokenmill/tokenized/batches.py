"""Draws training batches."""

from typing import Any

import numpy as np

from tokenmill.errors import InputError
from tokenmill.tokenized.mapping import ShardedTokens


def get_batch(
    tokens: Any,
    batch_size: int,
    context_length: int,
    device: Any = None,
    *,
    rng: np.random.Generator | int | None = None,
) -> tuple[Any, Any]:
    """Inputs and targets of shape (batch_size, context_length), int64; y is x shifted by one.

    Every window is equally likely. `rng` is a NumPy generator or a seed; without one, NumPy's
    global state is used, which `np.random.seed` sets. With a `device`, both are torch tensors.
    """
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

    if isinstance(tokens, ShardedTokens):
        drawn = tokens[starts[:, None] + np.arange(context_length + 1)]
    else:
        # Every window as a row of one view, so that a single call copies those drawn.
        shape, strides = (windows, context_length + 1), (tokens.itemsize, tokens.itemsize)
        drawn = np.ndarray(shape, tokens.dtype, tokens, strides=strides)[starts]
    x, y = drawn[:, :-1].astype(np.int64), drawn[:, 1:].astype(np.int64)
    if device is None:
        return x, y
    import torch

    return torch.from_numpy(x).to(device), torch.from_numpy(y).to(device)
