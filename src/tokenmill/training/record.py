"""A tokenizer as a manifest describes it."""

from typing import Any

from tokenmill import _kernel
from tokenmill.manifest import TokenizerRecord
from tokenmill.options import keys_of, off_default
from tokenmill.tokenizer.model import Model
from tokenmill.tokenizer.normalizers import UNICODE_VERSION
from tokenmill.tokenizer.options import TokenizerOptions
from tokenmill.training.settings import Training

# Format 1 states these even at their defaults.
_ALWAYS_RECORDED = (
    "vocab_size",
    "like",
    "min_frequency",
    "max_token_length",
    "min_word_count",
    "train_sample",
)


def _recorded(training: Training) -> dict[str, Any]:
    """The options, but for those that the record's other fields show."""
    shown = keys_of(TokenizerOptions)
    stated = {key: value for key, value in off_default(training).items() if key not in shown}
    return {key: getattr(training, key) for key in _ALWAYS_RECORDED} | stated


def merges_digest(model: Model) -> str:
    """The SHA-256 of the lines `left.hex() + " " + right.hex() + "\\n"`."""
    import hashlib

    digest, alphabet = hashlib.sha256(), [b"%02x" % byte for byte in range(256)]
    _kernel.write_merges(digest.update, alphabet, model.table, " ", "\n")
    digest.update(b"\n" * bool(model.merge_count))
    return digest.hexdigest()


def describe(
    model: Model, training: Training | None = None, origin: str | None = None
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
