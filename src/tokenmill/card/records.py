"""`card/stats.json`: what was measured on the arrays, so that the card needs them no more."""

from dataclasses import dataclass

PATH = "card/stats.json"


@dataclass(frozen=True)
class SplitStats:
    median_length: int  # of a document, in tokens without its end-of-text
    p95_length: int
    longest: int
    counted_tokens: int  # those behind the next three figures: all, or a sample
    never_seen: int
    rare: int
    live: int
    fertility: float | None  # tokens per word; None without words
    fertility_is_sampled: bool
    preview: str


@dataclass(frozen=True)
class CorpusStats:
    splits: dict[str, SplitStats]
    leaked_documents: int | None  # None without a validation split
    frequency_plot: str
    length_plot: str


@dataclass(frozen=True)
class CardStats:
    corpora: dict[str, CorpusStats]
    rare_below: int
    word_sample: int  # tokens
    preview_rows: int
    preview_tokens: int  # a preview's rows are cut after so many
