"""A tokenizer as a manifest describes it."""

from tokenmill.manifest import TokenizerRecord, TrainingRecord
from tokenmill.tokenizer.model import Model, merges_digest


def describe(model: Model, training: TrainingRecord | None, origin: str | None) -> TokenizerRecord:
    return TokenizerRecord(
        vocab_size=model.size,
        merges=len(model.merges),
        merges_digest=merges_digest(model.merges),
        split=model.split.name,
        split_pattern=model.split.pattern,
        special_tokens=model.specials,
        training=training,
        origin=origin,
    )
