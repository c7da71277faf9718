"""An array, as a manifest describes it."""

from collections.abc import Callable
from typing import Any, NamedTuple

from msgspec import structs

from tokenmill.runtime.record import Record
from tokenmill.sources.record import SourceRecord
from tokenmill.units import counted


class Stretch(Record, frozen=True):
    """Consecutive tokens that one source gave, and the text that they decode to."""

    source: int  # an index into the array's `sources`
    tokens: int
    bytes: int
    xxh128: str
    changed: int = 0  # documents, or parts of them, that do not decode to their source text
    mask_hash: str | None = None  # XXH3-128 of those tokens' mask


class PartRecord(Record, frozen=True):
    """What a shuffled array took from one corpus."""

    share: float | None  # of the tokens, as a mixture asked; None where all was taken once
    tokens: int
    documents: int
    text_bytes: int
    available_tokens: int  # in one epoch
    document_hash: str  # of the documents taken, in any order
    changed: int = 0  # of the documents in one epoch, those that the tokenizer changed
    not_drawn: int = 0  # documents of which it took no copy
    # Of its distinct documents, those that the stages before it had taken, and their tokens.
    reused_documents: int = 0
    reused_tokens: int = 0
    origins_hash: str | None = None  # like `document_hash`, of each document with its origin


class DrawPosition(NamedTuple):
    """How far a series of stages has come through one part. No manifest holds it."""

    salt: int
    next_draw: int = 0
    documents: int = 0  # copies, like the tokens
    tokens: int = 0


class Shuffle(Record, frozen=True):
    seed: int
    parts: dict[str, PartRecord]  # by corpus
    after: str | None = None  # the mixture whose unused documents it took first


class PackingRecord(Record, frozen=True):
    """How an array's documents lie in rows of one length."""

    file: str
    length: int
    rows: int
    segments: int
    tokens: int  # in the rows, without their padding
    too_long: int = 0  # examples that are in no row
    too_long_file: str | None = None  # lists them
    cut: int = 0  # examples of which a row holds only the first tokens

    @property
    def paths(self) -> list[str]:
        return [self.file, *filter(None, [self.too_long_file])]

    @property
    def summary(self) -> str:
        full = self.tokens / max(self.rows * self.length, 1)
        phrases = [f"{counted(self.rows, 'row')} of {self.length:,} tokens", f"{full:.1%} full"]
        if self.cut:
            phrases.append(f"{counted(self.cut, 'example')} cut")
        if self.too_long:
            phrases.append(f"{counted(self.too_long, 'example')} too long and left out")
        return ", ".join(phrases)


class ArrayRecord(Record, frozen=True):
    tokenizer: str  # a key of `Manifest.tokenizers`
    ids: list[str]  # one file, or the shards in order
    offsets: str
    dtype: str  # uint16 or uint32
    tokens: int
    separators: int  # how many of the tokens are end-of-text; with a mask, the documents
    documents: int
    text_bytes: int  # separators left out, unless there is a mask
    sources: list[SourceRecord]
    stretches: list[Stretch]  # none in a shuffled array
    shuffle: Shuffle | None = None
    origins: str | None = None  # the file of them; formats 1 and 2 have none
    origins_hash: str | None = None  # XXH3-128 of its items
    mask: list[str] | None = None  # sharded like the ids
    targets: int | None = None  # how many of the mask's items are true
    # In a mixture that has a mask: the ranges of its origins' files that hold plain text.
    text_files: tuple[tuple[int, int], ...] = ()
    packing: PackingRecord | None = None

    @property
    def paths(self) -> list[str]:
        parallel = (path for paths in self.files.values() for path in paths)
        packing = self.packing.paths if self.packing else ()
        return [*parallel, self.offsets, *filter(None, [self.origins]), *packing]

    @property
    def files(self) -> dict[str, list[str]]:
        """Those of each array that has an item for every token, by its name."""
        return {"ids": self.ids} | ({"mask": self.mask} if self.mask else {})

    def with_paths(self, moved: Callable[[str], str]) -> "ArrayRecord":
        parallel = {name: list(map(moved, paths)) for name, paths in self.files.items()}
        origins = self.origins and moved(self.origins)
        return structs.replace(self, **parallel, offsets=moved(self.offsets), origins=origins)

    @property
    def changed(self) -> int:
        """The documents that the tokenizer changed. A very long one may count more than once."""
        parts = self.shuffle.parts.values() if self.shuffle else self.stretches
        return sum(part.changed for part in parts)


class ChatRecord(Record, frozen=True):
    """How a corpus's conversations were rendered. The template is its tokenizer's."""

    date: str  # that the template was told
    loss: str
    options: dict[str, Any]  # the user's variables
    parses_specials: bool
    stop_tokens: list[str]
    # By split: an array of bytes, whose documents are the conversations as lines of JSON.
    conversations: dict[str, ArrayRecord]

    @property
    def paths(self) -> list[str]:
        return [path for array in self.conversations.values() for path in array.paths]
