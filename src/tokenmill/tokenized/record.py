"""An array, as a manifest describes it."""

from tokenmill.runtime.record import Record
from tokenmill.sources.record import SourceRecord


class Stretch(Record, frozen=True):
    """Consecutive tokens that one source gave, and the text that they decode to."""

    source: int  # an index into the array's `sources`
    tokens: int
    bytes: int
    xxh128: str
    changed: int = 0  # documents, or parts of them, that do not decode to their source text


class PartRecord(Record, frozen=True):
    """What a shuffled array took from one corpus."""

    share: float | None  # of the tokens, as a mixture asked; None where all was taken once
    tokens: int
    documents: int
    text_bytes: int
    available_tokens: int  # in one epoch
    document_hash: str  # of the documents taken, in any order
    changed: int = 0  # of the documents in one epoch, those that the tokenizer changed


class Shuffle(Record, frozen=True):
    seed: int
    parts: dict[str, PartRecord]  # by corpus


class ArrayRecord(Record, frozen=True):
    tokenizer: str  # a key of `Manifest.tokenizers`
    ids: list[str]  # one file, or the shards in order
    offsets: str
    dtype: str  # uint16 or uint32
    tokens: int
    separators: int  # how many of the tokens are end-of-text
    documents: int
    text_bytes: int  # separators left out
    sources: list[SourceRecord]
    stretches: list[Stretch]  # none in a shuffled array
    shuffle: Shuffle | None = None

    @property
    def files(self) -> dict[str, list[str]]:
        """Those of each array that has an item for every token, by its name."""
        return {"ids": self.ids}

    @property
    def changed(self) -> int:
        """The documents that the tokenizer changed. A very long one may count more than once."""
        parts = self.shuffle.parts.values() if self.shuffle else self.stretches
        return sum(part.changed for part in parts)
