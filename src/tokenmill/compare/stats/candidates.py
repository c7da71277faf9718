"""The tokenizers under comparison, grouped so that each group costs one pass of encoding."""

from dataclasses import dataclass
from functools import partial

from tokenmill.card.measures import Integers, MeasuredArray, token_table
from tokenmill.compare.stats.encoded import MeasuredSplit
from tokenmill.compare.stats.request import Method
from tokenmill.corpus.corpus import Corpus
from tokenmill.corpus.filters import Filters
from tokenmill.corpus.select import select_documents
from tokenmill.corpus.selection import Selection
from tokenmill.corpus.splits import TRAIN, VALID, Splits
from tokenmill.errors import EmptyError
from tokenmill.runtime.resources import Runtime
from tokenmill.sources.discovery import discover
from tokenmill.sources.source import ReadOptions
from tokenmill.tokenized.array import TokenArray
from tokenmill.tokenized.encoder import encode, scratch_targets
from tokenmill.tokenizer.model import Model


@dataclass(frozen=True)
class Texts:
    corpora: dict[str, Corpus]  # by split; either may be absent
    fractions: dict[str, float]  # the share of the training text that stands in for `valid`
    filters: Filters

    @classmethod
    def find(
        cls,
        splits: Splits,
        reading: ReadOptions,
        filters: Filters,
        end_of_text: str,
        runtime: Runtime,
    ) -> "Texts":
        corpora, valid = {}, []
        find = partial(
            discover,
            reading=reading,
            runtime=runtime,
            end_of_text=end_of_text,
            columns=filters.columns,
        )
        if splits.train:
            corpora[TRAIN] = Corpus(find(splits.train).sources)
        for spec in splits.valid:
            try:
                valid += find([spec], split=VALID).sources
            except EmptyError:
                runtime.reporter.notice(f"{spec} is empty")
        if valid:
            corpora[VALID] = Corpus(valid)
        return cls(corpora, splits.fractions, filters)

    def selections(self, model: Model, runtime: Runtime) -> dict[str, Selection]:
        """For each corpus. Where a tail is cut off depends on the tokenizer's pre-tokens."""
        return select_documents(self.corpora, self.fractions, self.filters, model, runtime)


@dataclass(frozen=True)
class Candidate:
    name: str
    vocab_size: int  # as asked for
    model: Model
    folder: str | None = None  # in which it is saved, if it was trained here


@dataclass(frozen=True)
class CandidateGroup:
    """Candidates whose merges are all a prefix of the last one's."""

    candidates: list[Candidate]
    splits: dict[str, MeasuredSplit]  # under the last; a split without text is left out
    merge_counts: list[int] | None = None  # of the last merges, which were learned here
    method: Method | None = None

    @property
    def largest(self) -> Candidate:
        return self.candidates[-1]

    def ids_of(self, candidate: Candidate) -> dict[int, int]:
        """The largest's id for each of the candidate's. Some rules put the specials last."""
        small, large = candidate.model, self.largest.model
        if small is large:
            return {i: i for i in large.vocab}
        ordinary = {i: large.ids[token] for token, i in small.ids.items()}
        return ordinary | {i: large.specials[token] for token, i in small.specials.items()}

    def counts_of(self, candidate: Candidate, split: str) -> Integers:
        """How often a split would use each of the candidate's tokens."""
        counts = self.splits[split].counts_at(candidate.model.merge_count)
        return counts[list(self.ids_of(candidate).values())]

    def bytes_per_token(self, split: str, merges: int) -> float | None:
        encoded = self.splits.get(split)
        return encoded.text_bytes / encoded.tokens_at(merges) if encoded else None


def encode_splits(
    texts: Texts, selections: dict[str, Selection], model: Model, runtime: Runtime
) -> dict[str, MeasuredSplit]:
    arrays: dict[str, TokenArray] = {}
    for split, corpus in texts.corpora.items():
        targets = scratch_targets(selections[split].splits, runtime)
        try:
            arrays |= encode(corpus, selections[split], model, targets, runtime).arrays
        except EmptyError:
            if split == TRAIN:  # without validation text, the report says so and goes on
                raise
    table, encoded = token_table(model.vocab), {}
    for split, array in arrays.items():
        if tokens := array.tokens - array.separators - len(array) * len(model.opening_ids):
            measured = MeasuredArray(array, table, model.end_of_text)
            encoded[split] = MeasuredSplit(
                model, measured, measured.frequencies(), tokens, array.text_bytes
            )
    return encoded
