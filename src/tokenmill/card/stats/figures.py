"""The figures that compare vocabularies. These classes are the layout of `stats.json`."""

import math
from dataclasses import dataclass, fields, replace

from tokenmill.card.measures import Integers, ratio, usage
from tokenmill.card.stats.learned import Learned
from tokenmill.card.stats.naive import Naive
from tokenmill.errors import InputError


@dataclass(frozen=True)
class Settings:
    d_model: int = 384
    param_budget: int = 12_600_000
    dead_threshold: int = 100
    context_length: int = 1024
    batch_size: int = 32
    reference_size: int | None = None  # None for the largest

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if value is not None and not 0 < value < 1 << 63:
                flag = "--" + field.name.replace("_", "-")
                raise InputError(f"{flag} must be from 1 to 2^63, not {value}")


@dataclass(frozen=True)
class Text:
    documents: int
    bytes: int  # separators left out
    words: int | None = None  # counted for the held-out text


@dataclass(frozen=True, kw_only=True)
class Usage:
    """How a text uses a vocabulary. All None where there is no such text."""

    tokens: int | None = None  # separators left out
    bytes_per_token: float | None = None
    never_seen: int | None = None
    rare: int | None = None
    dead: int | None = None
    dead_share: float | None = None
    live: int | None = None

    @classmethod
    def of(cls, counts: Integers, tokens: int, text_bytes: int, threshold: int) -> "Usage":
        never_seen, rare, live = usage(counts, threshold)
        return cls(
            tokens=tokens,
            bytes_per_token=text_bytes / tokens,
            never_seen=never_seen,
            rare=rare,
            dead=never_seen + rare,
            dead_share=(never_seen + rare) / len(counts),
            live=live,
        )


@dataclass(frozen=True, kw_only=True)
class Row(Usage):
    """One vocabulary on the held-out text, with its use by the training text under `train`."""

    name: str
    trained: bool  # in this run
    vocab_size: int  # as asked for
    actual_size: int
    embedding_params: int  # tied: one matrix for input and output
    embedding_share: float
    untied_params: int
    untied_share: float
    train: Usage
    fertility: float | None = None
    tokens_per_document: float | None = None
    inflation: float | None = None  # its tokens over those of the reference size
    documents_per_batch: float | None = None
    bytes_per_context: float | None = None
    bits_per_byte_per_nat: float | None = None  # times a loss per token, gives bits per byte

    def with_lengths(self, text: Text, reference: float, settings: Settings) -> "Row":
        """Adds the figures of length. `reference` is the reference size's bytes per token."""
        if self.tokens is None or self.bytes_per_token is None:
            return self
        per_document = self.tokens / text.documents
        return replace(
            self,
            fertility=ratio(self.tokens, text.words or 0) if has_words(text) else None,
            tokens_per_document=per_document,
            inflation=reference / self.bytes_per_token,
            documents_per_batch=settings.batch_size * settings.context_length / (per_document + 1),
            bytes_per_context=settings.context_length * self.bytes_per_token,
            bits_per_byte_per_nat=1 / (math.log(2) * self.bytes_per_token),
        )


@dataclass(frozen=True)
class CurvePoint:
    vocab_size: int
    bytes_per_token: float | None
    train_bytes_per_token: float | None


@dataclass(frozen=True)
class Leakage:
    documents: int
    share: float


@dataclass(frozen=True)
class Comparison:
    settings: Settings
    train: Text | None
    valid: Text | None
    sizes: list[Row]
    curve: list[CurvePoint]
    leakage: Leakage | None
    learned: list[Learned]
    naive: Naive | None
    notes: list[str]


def has_words(text: Text) -> bool:
    """Whether white space parts the text into anything like words. In English they take 6 bytes."""
    return text.bytes <= 50 * (text.words or 0)
