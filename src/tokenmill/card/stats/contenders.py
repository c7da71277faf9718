"""The tokenizers under comparison, grouped so that each group costs one pass of encoding."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from tokenmill.card.measures import Integers, TokenSplit, token_table
from tokenmill.card.stats.encoded import EncodedSplit
from tokenmill.errors import EmptyError
from tokenmill.runtime import Runtime
from tokenmill.text.corpus import Corpus
from tokenmill.text.holdout import with_holdout
from tokenmill.tokenized.encoding import Target, encode
from tokenmill.tokenized.npy import TokenFiles
from tokenmill.tokenizer.coder import Coder
from tokenmill.tokenizer.model import Model


@dataclass(frozen=True)
class Texts:
    train: Corpus | None
    valid: Corpus | None
    holdout: float = 0  # the share of `train` that stands in for `valid`

    def divided_for(self, model: Model, runtime: Runtime) -> "Texts":
        """With the holdout chosen. Where a tail is cut off depends on the tokenizer's split."""
        if self.train is None:
            return self
        coder = Coder(model)
        train = with_holdout(
            self.train, self.holdout, coder.splitter, coder.model.separator, runtime
        )
        return Texts(train, self.valid)


@dataclass(frozen=True)
class Contender:
    name: str
    vocab_size: int  # as asked for
    model: Model


@dataclass(frozen=True)
class Family:
    """Contenders whose merges are all a prefix of the last one's."""

    contenders: list[Contender]
    splits: dict[str, EncodedSplit]  # under the last; a split without text is left out
    merge_counts: list[int] | None = None  # None for a tokenizer that was not trained here

    @property
    def largest(self) -> Contender:
        return self.contenders[-1]

    def ids_of(self, contender: Contender) -> dict[int, int]:
        """The largest's id for each of the contender's. Some rules put the specials last."""
        small, large = contender.model, self.largest.model
        ordinary = {i: large.ids[token] for token, i in small.ids.items()}
        return ordinary | {i: large.specials[token] for token, i in small.specials.items()}

    def counts_of(self, contender: Contender, split: str) -> Integers:
        """How often a split would use each of the contender's tokens."""
        counts = self.splits[split].counts_at(len(contender.model.merges))
        return counts[list(self.ids_of(contender).values())]

    def bytes_per_token(self, split: str, merges: int) -> float | None:
        encoded = self.splits.get(split)
        return encoded.text_bytes / encoded.tokens_at(merges) if encoded else None


def encode_splits(texts: Texts, model: Model, runtime: Runtime) -> dict[str, EncodedSplit]:
    splits: dict[str, EncodedSplit] = {}
    if texts.train:
        keys = ["train", "valid"] if texts.train.holdout else ["train"]
        splits.update(_encode(texts.train, keys, model, runtime))
    if texts.valid:
        with suppress(EmptyError):  # the report says so, and measures the training text
            splits.update(_encode(texts.valid, ["valid"], model, runtime))
    return splits


def _encode(
    corpus: Corpus, keys: list[str], model: Model, runtime: Runtime
) -> Iterator[tuple[str, EncodedSplit]]:
    targets = [Target(runtime.scratch_file(".npy"), runtime.scratch_file(".npy")) for _ in keys]
    table = token_table(model.vocab)
    for key, done in zip(keys, encode(corpus, model, targets, runtime), strict=True):
        if tokens := done.tokens - done.separators:
            ids, offsets = TokenFiles(done.ids), TokenFiles([done.offsets])
            arrays = TokenSplit(ids, offsets, table, model.end_of_text)
            yield key, EncodedSplit(model, arrays, arrays.frequencies(), tokens, done.text_bytes)
