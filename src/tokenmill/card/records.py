"""`card/stats.json`: what was measured on the arrays, so that the card needs them no more."""

from dataclasses import dataclass

from tokenmill import _kernel

PATH = "card/stats.json"

SPAN_TOKENS = _kernel.SPAN_TOKENS
HIGH_OVERLAP = 0.1  # from which a held-out split's loss misleads


@dataclass(frozen=True)
class SplitStats:
    median_length: int  # of a document, in tokens without its end-of-text
    p95_length: int
    longest: int
    counted_tokens: int  # those behind the next three figures: all, but in release 0.1 a sample
    never_seen: int
    rare: int
    live: int
    fertility: float | None  # tokens per word; None without words
    fertility_is_sampled: bool
    preview: str
    # Of a held-out split: the share of its tokens that lie in a span that the training array has
    # too, and the documents that stand whole in it. Release 0.1 wrote neither.
    span_overlap: float | None = None
    copies: int | None = None


@dataclass(frozen=True)
class CorpusStats:
    splits: dict[str, SplitStats]
    leaked_documents: int | None  # None without a validation split
    frequency_plot: str
    length_plot: str
    mixture_plot: str | None = None


@dataclass(frozen=True)
class CardStats:
    corpora: dict[str, CorpusStats]
    rare_below: int
    word_sample: int  # tokens
    preview_rows: int
    preview_tokens: int  # a preview's rows are cut after so many
