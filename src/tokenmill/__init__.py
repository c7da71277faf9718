"""Raw text in, a verified Hugging Face dataset of BPE token arrays out."""

from importlib import import_module
from typing import TYPE_CHECKING

from tokenmill.errors import InputError, TokenmillError

if TYPE_CHECKING:
    from tokenmill.api import build_dataset, publish_dataset, verify_dataset
    from tokenmill.dataset.batches import Batches, get_batch
    from tokenmill.dataset.dataset import load_tokens, open_dataset
    from tokenmill.training.api import Tokenizer

__all__ = [
    "Batches",
    "InputError",
    "Tokenizer",
    "TokenmillError",
    "build_dataset",
    "get_batch",
    "load_tokens",
    "open_dataset",
    "publish_dataset",
    "verify_dataset",
]
__version__ = "0.3.0"

# Imported on first use, so that the command line starts without NumPy.
_HOMES = {
    "Batches": "tokenmill.dataset.batches",
    "Tokenizer": "tokenmill.training.api",
    "build_dataset": "tokenmill.api",
    "get_batch": "tokenmill.dataset.batches",
    "load_tokens": "tokenmill.dataset.dataset",
    "open_dataset": "tokenmill.dataset.dataset",
    "publish_dataset": "tokenmill.api",
    "verify_dataset": "tokenmill.api",
}


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'tokenmill' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
