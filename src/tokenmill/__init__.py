"""Raw text in, a verified Hugging Face dataset of BPE token arrays out."""

from importlib import import_module
from typing import TYPE_CHECKING

from tokenmill.errors import InputError, TokenmillError

if TYPE_CHECKING:
    from tokenmill.tokenized.batches import get_batch
    from tokenmill.tokenized.loading import load_tokens
    from tokenmill.tokenizer.api import Tokenizer

__all__ = ["InputError", "Tokenizer", "TokenmillError", "get_batch", "load_tokens"]
__version__ = "0.1.0"

# Imported on first use, so that the command line starts without NumPy.
_HOMES = {
    "Tokenizer": "tokenmill.tokenizer.api",
    "get_batch": "tokenmill.tokenized.batches",
    "load_tokens": "tokenmill.tokenized.loading",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'tokenmill' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
