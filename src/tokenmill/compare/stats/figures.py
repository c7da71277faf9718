"""The figures that compare vocabularies. These classes are the layout of `stats.json`."""

import math
from dataclasses import dataclass, replace

from tokenmill.card.measures import Integers, ratio, usage
from tokenmill.compare.stats.naive import NaiveProjection
from tokenmill.compare.stats.settings import Settings
from tokenmill.compare.stats.token_kinds import TokenKinds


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

    @property
    def compression(self) -> float | None:
        """Bytes per token: of the held-out text or, without one, of the training text."""
        return self.bytes_per_token or self.train.bytes_per_token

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

    @property
    def compression(self) -> float | None:
        return self.bytes_per_token or self.train_bytes_per_token


@dataclass(frozen=True)
class MethodFigures:
    """One way of training, at each size."""

    name: str  # empty if it is the only one
    split: str
    superword_from: int | None
    rows: list[str]  # by their names
    curve: list[CurvePoint]


@dataclass(frozen=True)
class Recommendation:
    name: str  # of a row
    folder: str | None  # that holds its tokenizer, if that was trained here
    reasons: list[str]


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
    learned: list[TokenKinds]
    naive: NaiveProjection | None
    notes: list[str]
    methods: list[MethodFigures]
    recommendation: Recommendation | None


def has_words(text: Text) -> bool:
    """Whether white space parts the text into anything like words. In English they take 6 bytes."""
    return text.bytes <= 50 * (text.words or 0)
