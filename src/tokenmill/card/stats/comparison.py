"""Trains once, encodes once for each family of tokenizers, and works out every figure."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from tokenmill.card.leakage import leaked_documents
from tokenmill.card.stats import naive
from tokenmill.card.stats.contenders import Contender, Family, Texts, encode_splits
from tokenmill.card.stats.figures import (
    Comparison,
    CurvePoint,
    Leakage,
    Row,
    Settings,
    Text,
    Usage,
    has_words,
)
from tokenmill.card.stats.learned import learned
from tokenmill.errors import InputError
from tokenmill.runtime import Runtime
from tokenmill.tokenizer.model import Model
from tokenmill.tokenizer.rules import Training
from tokenmill.tokenizer.training import train

_CURVE_POINTS = 200
_LONG_WORD_BYTES = 15


@dataclass(frozen=True)
class Plan:
    trainings: Sequence[Training]  # alike but for their sizes, which ascend; perhaps none
    brought: Mapping[str, Model]  # by name
    specials: Sequence[str]  # the first parts the documents
    settings: Settings
    naive: bool = False

    def __post_init__(self) -> None:
        if self.naive and not self.trainings:
            raise InputError("--naive times training, so it needs --train and --vocab-sizes")
        if not (self.reaches(self.reference_size) or self.reference_size in self._sizes):
            raise InputError(
                f"--reference-size {self.reference_size} is neither within the sizes trained nor "
                f"the size of a tokenizer given; choose from {', '.join(map(str, self._sizes))}"
            )

    @property
    def _sizes(self) -> list[int]:
        trained = [training.vocab_size for training in self.trainings]
        return trained + [model.size for model in self.brought.values()]

    @property
    def reference_size(self) -> int:
        largest = self.trainings[-1].vocab_size if self.trainings else max(self._sizes)
        return self.settings.reference_size or largest

    def reaches(self, size: int) -> bool:
        """Whether the one training run answers for this size."""
        if not self.trainings:
            return False
        largest = self.trainings[-1]
        return largest.vocab_size - largest.merge_count <= size <= largest.vocab_size


def compare(texts: Texts, plan: Plan, runtime: Runtime) -> tuple[Comparison, list[Family]]:
    families, projection = [], None
    if plan.trainings:
        family, projection = _train(texts, plan, runtime)
        families.append(family)
    for name, model in plan.brought.items():
        # Each is lent the same separator, or they would not see the same documents.
        lent = model.with_specials(plan.specials)
        splits = encode_splits(texts.divided_for(lent, runtime), lent, runtime)
        families.append(Family([Contender(name, model.size, model)], splits))
    return _measure(families, plan, projection), families


def _train(texts: Texts, plan: Plan, runtime: Runtime) -> tuple[Family, naive.Naive | None]:
    *smaller, largest = plan.trainings
    texts = texts.divided_for(largest.model([]), runtime)
    if texts.train is None:
        raise InputError("--vocab-sizes needs text to train on; give --train")
    began = time.perf_counter()
    trained = train(texts.train, largest, runtime)
    seconds = time.perf_counter() - began
    models = [*(training.model(trained.model.merges) for training in smaller), trained.model]
    contenders = [
        Contender(f"{training.vocab_size:,}", training.vocab_size, model)
        for training, model in zip(plan.trainings, models, strict=True)
    ]
    family = Family(contenders, encode_splits(texts, trained.model, runtime), trained.counts)
    if not plan.naive:
        return family, None
    return family, naive.project(texts.train, largest, runtime, len(trained.counts), seconds)


def _measure(families: list[Family], plan: Plan, projection: naive.Naive | None) -> Comparison:
    settings = replace(plan.settings, reference_size=plan.reference_size)
    reference = _reference_bytes_per_token(families, plan)
    rows = [
        _row(contender, family, reference, settings)
        for family in families
        for contender in family.contenders
    ]
    training, held_out = families[0].splits.get("train"), families[0].splits.get("valid")
    valid_text = held_out.text if held_out else None
    leakage = None
    if training and held_out:
        leaked = leaked_documents(training.arrays, held_out.arrays)
        leakage = Leakage(leaked, leaked / held_out.arrays.documents)
    return Comparison(
        settings,
        Text(training.arrays.documents, training.text_bytes) if training else None,
        valid_text,
        rows,
        _curve(families[0]) if plan.trainings else [],
        leakage,
        [learned(family.largest.name, family.largest.model) for family in families],
        projection,
        list(_notes(rows, valid_text, leakage, plan)),
    )


def _row(contender: Contender, family: Family, reference: float | None, settings: Settings) -> Row:
    def usage(key: str) -> Usage:
        if not (split := family.splits.get(key)):
            return Usage()
        counts = family.counts_of(contender, key)
        tokens = split.tokens_at(len(contender.model.merges))
        return Usage.of(counts, tokens, split.text_bytes, settings.dead_threshold)

    tied = contender.model.size * settings.d_model
    row = Row(
        name=contender.name,
        trained=family.merge_counts is not None,
        vocab_size=contender.vocab_size,
        actual_size=contender.model.size,
        embedding_params=tied,
        embedding_share=tied / settings.param_budget,
        untied_params=2 * tied,
        untied_share=2 * tied / settings.param_budget,
        train=usage("train"),
        **vars(usage("valid")),
    )
    held_out = family.splits.get("valid")
    return row.with_lengths(held_out.text, reference, settings) if held_out and reference else row


def _reference_bytes_per_token(families: list[Family], plan: Plan) -> float | None:
    size = plan.reference_size
    if plan.reaches(size):
        family, merges = families[0], replace(plan.trainings[-1], vocab_size=size).merge_count
    else:
        family = next(family for family in families if family.largest.vocab_size == size)
        merges = len(family.largest.model.merges)
    return family.bytes_per_token("valid", merges)


def _curve(family: Family) -> list[CurvePoint]:
    """Bytes per token at each size that was asked for, and at many between."""
    most = len(family.largest.model.merges)
    least = family.largest.model.size - most
    steps = range(_CURVE_POINTS + 1)
    sizes = {round(least * (1 + most / least) ** (step / _CURVE_POINTS)) for step in steps}
    sizes |= {contender.model.size for contender in family.contenders}
    return [
        CurvePoint(
            size,
            family.bytes_per_token("valid", size - least),
            family.bytes_per_token("train", size - least),
        )
        for size in sorted(sizes)
    ]


def _notes(
    rows: list[Row], valid: Text | None, leakage: Leakage | None, plan: Plan
) -> Iterator[str]:
    for row in rows:
        if row.actual_size < row.vocab_size:
            yield (
                f"the training text cannot reach a vocabulary of {row.vocab_size:,}: its pairs ran "
                f"out at {row.actual_size:,}, and that row's figures are for the size reached"
            )
    if valid is None:
        yield (
            "the validation set is empty, so its figures are left out; give --valid a "
            "source with text, or leave it out to hold documents out"
        )
        return
    if not has_words(valid):
        yield (
            "the held-out text has few spaces or no words, so fertility would mean nothing and is "
            "left out; compare bytes per token"
        )
    elif valid.bytes > _LONG_WORD_BYTES * (valid.words or 0):
        yield (
            "much of the held-out text is written without spaces, which makes its words long and "
            "fertility high; compare bytes per token"
        )
    if valid.documents == 1:
        yield (
            f"the held-out text is one document; if it should be many, part them with "
            f"{plan.specials[0]}, or name their separator with --special-token"
        )
    if leakage and leakage.documents:
        yield (
            f"the training text also holds {leakage.documents:,} of the {valid.documents:,} "
            "held-out documents, so the held-out figures flatter a tokenizer trained on it"
        )
