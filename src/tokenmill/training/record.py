"""A tokenizer as a manifest describes it."""

import hashlib
from typing import Any

from tokenmill import _kernel
from tokenmill.options import keys_of, settings
from tokenmill.runtime.record import Record
from tokenmill.tokenizer.document_tokens import tokens_spelled
from tokenmill.tokenizer.model import Model
from tokenmill.tokenizer.normalizers import UNICODE_VERSION
from tokenmill.tokenizer.options import TokenizerOptions
from tokenmill.training.settings import TrainOptions


class Extension(Record, frozen=True):
    """What extending a tokenizer did for the text that it was extended on."""

    old_size: int
    text_bytes: int
    tokens_before: int
    tokens_after: int

    @property
    def summary(self) -> str:
        before, after = (
            self.text_bytes / max(n, 1) for n in (self.tokens_before, self.tokens_after)
        )
        return (
            f"extended from {self.old_size:,} entries; {before:.2f} bytes per token before and "
            f"{after:.2f} after, on the training text"
        )


class TokenizerRecord(Record, frozen=True):
    vocab_size: int  # as reached
    merges: int
    merges_digest: str
    split: str  # a split's name, or "custom"
    split_pattern: str | None
    special_tokens: dict[str, int]  # the first is end-of-text
    training: dict[str, str | int | float | None] | None  # the options; None where it was loaded
    origin: str | None  # a loaded tokenizer's file name or Hub id
    has_end: bool = True  # False where none of the special tokens is end-of-text
    bos: str | None = None  # spells the tokens that open each document
    # None for plain byte-level BPE. Otherwise how it changes text, in words; perhaps not at all.
    changes: list[str] | None = None
    normalizer_unicode_version: str | None = None
    extension: Extension | None = None

    @property
    def opening_tokens(self) -> list[str]:
        return tokens_spelled(self.bos, self.special_tokens)

    @property
    def eos(self) -> str | None:
        return next(iter(self.special_tokens), None) if self.has_end else None


def _recorded(training: TrainOptions) -> dict[str, Any]:
    """The options, but for those that the record's other fields show."""
    shown = keys_of(TokenizerOptions)
    return {key: value for key, value in settings(training).items() if key not in shown}


def merges_digest(model: Model) -> str:
    """The SHA-256 of the lines `left.hex() + " " + right.hex() + "\\n"`."""
    digest, alphabet = hashlib.sha256(), [b"%02x" % byte for byte in range(256)]
    _kernel.write_merges(digest.update, alphabet, model.table, " ", "\n")
    digest.update(b"\n" * bool(model.merge_count))
    return digest.hexdigest()


def describe(
    model: Model, training: TrainOptions | None = None, origin: str | None = None
) -> TokenizerRecord:
    return TokenizerRecord(
        vocab_size=model.size,
        merges=model.merge_count,
        merges_digest=merges_digest(model),
        split=model.pre_tokenizer.name,
        split_pattern=model.pre_tokenizer.pattern,
        special_tokens=model.specials,
        training=_recorded(training) if training else None,
        origin=origin,
        has_end=model.has_end or not model.specials,
        bos=model.bos,
        changes=None if model.is_plain and model.round_trips else model.changes,
        normalizer_unicode_version=UNICODE_VERSION if model.normalizer.form else None,
    )
