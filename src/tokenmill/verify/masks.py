"""What holds for every document's mask, whichever template made it."""

from collections.abc import Callable, Collection

import numpy as np
from numpy.typing import NDArray

from tokenmill.errors import VerificationError
from tokenmill.runtime.resources import Runtime
from tokenmill.runtime.threads import ordered_map
from tokenmill.tokenized.array import MASK
from tokenmill.tokenized.segments import ChunkBounds, Integers, chunks
from tokenmill.verify.stored import StoredArray

_CHUNK_TOKENS = 1 << 18


def check_masks(
    array: StoredArray,
    have_prompts: Callable[[int, int], NDArray[np.bool_]],
    stop_ids: Collection[int],
    runtime: Runtime,
) -> None:
    """`have_prompts` tells, for a range of documents, those that are not a target as a whole."""
    name = array.record.files[MASK][0]

    def count_targets(chunk: ChunkBounds) -> tuple[Integers, bool]:
        first, bounds, size = *chunk.documents, chunk.stop - chunk.start
        mask = np.append(array.tokens.files[MASK].array(chunk.start, chunk.stop + 1), False)
        starts, stops = bounds[:-1] - chunk.start, bounds[1:] - chunk.start
        has_prompt = have_prompts(first, first + len(starts))

        def require(is_wrong: NDArray[np.bool_], documents: Integers, problem: str) -> None:
            if is_wrong.any():
                document = first + documents[is_wrong.argmax()]
                raise VerificationError(f"{name}: document {document:,} {problem}")

        numbers, within = np.arange(len(starts)), starts.clip(0)
        targets = np.add.reduceat(mask[:size], within, dtype=np.int64)
        is_whole = targets == stops.clip(max=size) - within
        require(~has_prompt & ~is_whole, numbers, "should be a target as a whole")
        require(has_prompt & (starts >= 0) & mask[within], numbers, "opens with a target")
        goes_on = mask[1 : size + 1].copy()
        goes_on[stops[stops <= size] - 1] = False
        lasts = np.flatnonzero(mask[:size] & ~goes_on)
        owners = stops.searchsorted(lasts, "right")
        is_stop = np.isin(array.ids.array(chunk.start, chunk.stop)[lasts], list(stop_ids))
        require(has_prompt[owners] & ~is_stop, owners, "has a target that ends on no stop token")
        return targets, bool(stops[-1] > size)

    total = carried = document = 0
    all_chunks = chunks(array.tokens, _CHUNK_TOKENS)
    for targets, goes_on in ordered_map(count_targets, all_chunks, runtime.workers):
        total += int(targets.sum())
        targets[0] += carried
        ended, carried = targets[: len(targets) - goes_on], int(targets[-1]) * goes_on
        if not ended.all():
            raise VerificationError(f"{name}: document {document + ended.argmin():,} has no target")
        document += len(ended)
    if total != array.record.targets:
        raise VerificationError(f"{name} holds {total:,} targets, which the manifest does not list")
