"""A saved tokenizer agrees with itself and with the manifest."""

from msgspec import structs

from tokenmill.errors import VerificationError
from tokenmill.tokenized.dataset import Dataset
from tokenmill.tokenizer import loading
from tokenmill.tokenizer.model import Model
from tokenmill.tokenizer.record import describe
from tokenmill.tokenizer.saving import FILE_NAMES


def check_tokenizer(dataset: Dataset, folder: str) -> Model:
    for name in FILE_NAMES:
        if f"{folder}/{name}" not in dataset.manifest.files:
            raise VerificationError(f"{folder}/{name} is not in the manifest")
        place = dataset.locate(f"{folder}/{name}").parent
    if problem := next(loading.disagreements(place), None):
        raise VerificationError(problem)
    model = loading.load(place)
    stated = dataset.manifest.tokenizers[folder]
    found = structs.replace(describe(model), training=stated.training, origin=stated.origin)
    for field in structs.fields(stated):
        # `repr`, since the order of the special tokens matters too.
        if repr(getattr(found, field.name)) != repr(getattr(stated, field.name)):
            raise VerificationError(
                f"{folder}/tokenizer.json is not the tokenizer that the manifest describes: its "
                f"{field.name} differs"
            )
    return model
