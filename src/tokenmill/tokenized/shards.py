"""Shards that read as one array."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray


class ShardedTokens:
    """Indexed like a read-only, one-dimensional array: by position, slice or array of positions."""

    ndim = 1

    def __init__(self, shards: Sequence[NDArray[Any]]) -> None:
        self.shards = list(shards)
        self.dtype = shards[0].dtype
        self._firsts = np.cumsum([0, *map(len, shards)], dtype=np.int64)

    def __len__(self) -> int:
        return int(self._firsts[-1])

    @property
    def shape(self) -> tuple[int]:
        return (len(self),)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            start, stop, step = index.indices(len(self))
            if step != 1:
                return self[np.arange(start, stop, step)]
            pairs = zip(self.shards, self._firsts.tolist(), strict=False)
            return np.concatenate(
                [shard[max(start - at, 0) : max(stop - at, 0)] for shard, at in pairs]
            )
        positions = np.asarray(index)
        if positions.dtype.kind not in "iu":
            raise IndexError("shards are indexed by integers or a slice")
        positions = positions.astype(np.int64)
        if ((positions < -len(self)) | (positions >= len(self))).any():
            raise IndexError(f"an index is out of bounds for {len(self)} tokens")
        positions = positions % max(len(self), 1)
        owners = np.searchsorted(self._firsts, positions, side="right") - 1
        found = np.empty(positions.shape, self.dtype)
        for shard in np.unique(owners):
            here = owners == shard
            found[here] = self.shards[shard][positions[here] - self._firsts[shard]]
        return found[()]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.concatenate(self.shards, dtype=dtype, casting="unsafe")
