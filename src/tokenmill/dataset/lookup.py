"""Finds the array that `decode` or `show` is given, and the tokenizer that made it."""

import os
from collections.abc import Callable
from dataclasses import replace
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


class ArrayWithModel(NamedTuple):
    ids: NpyFiles
    own_model: Callable[[], Model]


def find_array(location: str, reporter: Reporter) -> ArrayWithModel:
    """A .npy file; a dataset, for its training array; or `DATASET/tokenized/FILE.npy`."""

    def own_model() -> Model:
        dataset, name, split = find_in_dataset(location, reporter)
        return _model_of(dataset, dataset.array_record(name, split))

    if not (Path(location).is_dir() or _is_on_hub(location)):
        return ArrayWithModel(NpyFiles.named(Path(location)), own_model)
    dataset, name, split = find_in_dataset(location, reporter)
    record = dataset.array_record(name, split)
    return ArrayWithModel(dataset.id_files(record), lambda: _model_of(dataset, record))


def _model_of(dataset: Dataset, record: ArrayRecord) -> Model:
    """A start token in a conversation is the template's text, so decoding keeps it."""
    model = dataset.model(record.tokenizer)
    return replace(model, bos=None) if record.mask else model


def find_in_dataset(
    location: str, reporter: Reporter, name: str | None = None, split: str | None = None
) -> tuple[Dataset, str, str]:
    """A dataset, with the corpus and the split of the array that is meant."""
    if Path(location).is_dir():
        dataset, file_name = Dataset.in_folder(Path(location)), ""
    elif _is_on_hub(location):
        repository, _, file_name = location.partition("/tokenized/")
        dataset = open_dataset(repository, progress=reporter)
    else:
        path = Path(os.path.abspath(location))
        if path.parent.name != "tokenized" or not (path.parent.parent / manifest.PATH).is_file():
            raise InputError(
                f"{location} is in no built dataset; name its tokenizer with --tokenizer"
            )
        dataset, file_name = Dataset.in_folder(path.parent.parent), path.name
    if file_name:
        return dataset, *_array_named(dataset, file_name)
    whole = [each for each, corpus in dataset.manifest.corpora.items() if not corpus.part_of]
    if name is None and len(whole) != 1:
        example = dataset.array_record(whole[0], TRAIN).ids[0]
        raise InputError(
            f"{location} has several corpora ({', '.join(whole)}); name an array, such as "
            f"{location}/{example}"
        )
    return dataset, name or whole[0], split or TRAIN


def _is_on_hub(location: str) -> bool:
    dataset_name, is_inside, _ = location.partition("/tokenized/")
    return is_on_hub(dataset_name) and bool(is_inside or not location.endswith(".npy"))


def _array_named(dataset: Dataset, file_name: str) -> tuple[str, str]:
    """A sharded array goes by the name of any shard, or by that name without its number."""
    arrays = {
        Path(path).name: (name, split)
        for name, split, array in dataset.manifest.arrays()
        for path in array.ids
    }
    found = arrays.get(file_name) or arrays.get(shard_path(Path(file_name), 0).name)
    if found is None:
        raise InputError(f"the dataset lists no array {file_name}; {nearest(file_name, arrays)}")
    return found
