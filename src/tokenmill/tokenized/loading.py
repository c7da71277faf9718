"""Opens a dataset's token arrays."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokenmill.dataset import Dataset
from tokenmill.errors import InputError, VerificationError, nearest
from tokenmill.runtime import Reporter
from tokenmill.tokenized.npy import TokenFiles
from tokenmill.tokenized.shards import ShardedTokens


def open_dataset(
    location: str | os.PathLike[str], revision: str | None = None, reporter: Reporter | None = None
) -> Dataset:
    """A folder or, where there is none of that name, a dataset on the Hub."""
    on_hub = isinstance(location, str) and re.fullmatch(
        r"hf://.*|\w[\w.-]*/\w[\w.-]*(@.+)?", location
    )
    if on_hub and not Path(location).exists():
        from tokenmill import hub

        return hub.open_dataset(str(location), revision, reporter)
    if revision is not None:
        raise InputError(f"{location} is a folder, which has no revisions")
    return Dataset.in_folder(Path(location))


def load_tokens(
    location: str | os.PathLike[str],
    name: str,
    split: str = "train",
    *,
    revision: str | None = None,
) -> NDArray[Any] | ShardedTokens:
    """A corpus's tokens as a read-only memory map, from a folder or from "USER/REPO" on the Hub."""
    dataset = open_dataset(location, revision)
    arrays = dataset.corpus(name).arrays
    array = arrays.get("valid" if split == "validation" else split)
    if array is None:
        raise InputError(f"{name} has no split {split!r}; {nearest(split, arrays)}")
    files = TokenFiles([dataset.locate(path) for path in array.ids])
    if len(files) != array.tokens:
        raise VerificationError(
            f"{array.ids[0]} holds {len(files):,} tokens, not the manifest's {array.tokens:,}; "
            "run `tokenmill verify`"
        )
    shards: list[NDArray[Any]] = [np.load(path, mmap_mode="r") for path in files.paths]
    return shards[0] if len(shards) == 1 else ShardedTokens(shards)
