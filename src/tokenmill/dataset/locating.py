"""Finds the array that `decode` or `show` is given, and the tokenizer that made it."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from tokenmill.corpus.splits import TRAIN
from tokenmill.dataset import manifest
from tokenmill.dataset.dataset import Dataset, is_on_hub, open_dataset
from tokenmill.errors import InputError, nearest
from tokenmill.runtime.progress import Reporter
from tokenmill.tokenized.npy import NpyFiles, shard_path
from tokenmill.tokenized.record import ArrayRecord
from tokenmill.tokenizer.model import Model


class FoundArray(NamedTuple):
    ids: NpyFiles
    own_model: Callable[[], Model]


def find_array(location: str, reporter: Reporter) -> FoundArray:
    """A .npy file; a dataset, for its training array; or `DATASET/tokenized/FILE.npy`."""
    dataset_name, is_inside, file_name = location.partition("/tokenized/")
    is_file = location.endswith(".npy") and not is_inside
    if Path(location).is_dir() or (is_on_hub(dataset_name) and not is_file):
        on_hub = not Path(location).is_dir()
        dataset = open_dataset(dataset_name if on_hub else Path(location), progress=reporter)
        if on_hub and is_inside:
            record = _record_of(dataset, file_name)
        elif sum(not corpus.part_of for corpus in dataset.manifest.corpora.values()) == 1:
            record = dataset.array_record(None, TRAIN)
        else:
            example = next(dataset.manifest.arrays())[2].ids[0]
            raise InputError(f"{location} has several corpora; name an array: {location}/{example}")
        return FoundArray(dataset.id_files(record), lambda: dataset.model(record.tokenizer))
    return FoundArray(NpyFiles.named(Path(location)), lambda: _model_beside(location))


def _model_beside(location: str) -> Model:
    path = Path(os.path.abspath(location))
    if path.parent.name != "tokenized" or not (path.parent.parent / manifest.PATH).is_file():
        raise InputError(f"{location} is in no built dataset; name its tokenizer with --tokenizer")
    dataset = Dataset.in_folder(path.parent.parent)
    return dataset.model(_record_of(dataset, path.name).tokenizer)


def _record_of(dataset: Dataset, file_name: str) -> ArrayRecord:
    """A sharded array goes by the name of any shard, or by that name without its number."""
    records = {
        Path(path).name: array for *_, array in dataset.manifest.arrays() for path in array.ids
    }
    record = records.get(file_name) or records.get(shard_path(Path(file_name or "_"), 0).name)
    if record is None:
        raise InputError(f"the dataset lists no array {file_name}; {nearest(file_name, records)}")
    return record
