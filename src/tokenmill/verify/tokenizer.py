"""A saved tokenizer agrees with itself and with the manifest."""

from msgspec import structs

from tokenmill import limits
from tokenmill.dataset.dataset import Dataset
from tokenmill.errors import VerificationError
from tokenmill.runtime import files
from tokenmill.tokenizer import loader
from tokenmill.tokenizer.disagreements import disagreements
from tokenmill.tokenizer.model import Model
from tokenmill.tokenizer.saved_files import FILE_NAMES, NEW_TOKENS
from tokenmill.training.record import describe


def load_tokenizer(dataset: Dataset, folder: str) -> Model:
    for name in FILE_NAMES:
        if f"{folder}/{name}" not in dataset.manifest.files:
            raise VerificationError(f"{folder}/{name} is not in the manifest")
        place = dataset.locate(f"{folder}/{name}").parent
    return loader.load(place)


def check_tokenizer(dataset: Dataset, folder: str, model: Model) -> None:
    place = dataset.locate(f"{folder}/tokenizer.json").parent
    if problem := next(disagreements(place), None):
        raise VerificationError(problem)
    stated = dataset.manifest.tokenizers[folder]
    history = {key: getattr(stated, key) for key in ("training", "origin", "extension")}
    found = structs.replace(describe(model), **history)
    if model.is_plain:  # It changes no text that it can encode, however the manifest words that.
        found = structs.replace(found, changes=stated.changes)
    for name in (*stated.__struct_fields__, "eos"):
        if getattr(found, name) != getattr(stated, name):
            raise VerificationError(
                f"{folder}/tokenizer.json is not the tokenizer that the manifest describes: its "
                f"{name} differs"
            )
    if stated.extension:
        _check_new_tokens(dataset, f"{folder}/{NEW_TOKENS}", model, stated.extension.old_size)


def _check_new_tokens(dataset: Dataset, path: str, model: Model, old_size: int) -> None:
    if path not in dataset.manifest.files:
        raise VerificationError(f"{path} is not in the manifest")
    stated = files.read_tree(dataset.locate(path), limits.TOKENIZER_FILE_BYTES)
    new_ids = range(old_size, model.size)
    if (
        not 0 < old_size <= model.size
        or not isinstance(stated, dict)
        or list(stated) != list(map(str, new_ids))
    ):
        raise VerificationError(f"{path} does not list the ids from {old_size:,} on")
    for new, parts in zip(new_ids, stated.values(), strict=True):
        are_old = isinstance(parts, list) and all(
            type(i) is int and 0 <= i < old_size for i in parts
        )
        if not are_old or b"".join(map(model.token, parts)) != model.token(new):
            raise VerificationError(f"{path}: the old ids that it gives for {new} do not spell it")
