"""The steps that give each document its fate, and their plan."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from tokenmill.build.step import Context, Made, Step, step
from tokenmill.errors import InputError
from tokenmill.runtime.resources import Runtime
from tokenmill.selection.filters import Filters
from tokenmill.selection.holdout import by_shares, hold_out
from tokenmill.selection.rules import TRAIN, Selection
from tokenmill.selection.splits import Splits
from tokenmill.text.corpus import Corpus
from tokenmill.tokenizer.coder import Coder
from tokenmill.tokenizer.model import Model


class Part(NamedTuple):
    """A corpus, alone or in a mixture."""

    name: str
    splits: Splits
    filters: Filters
    corpora: dict[str, Corpus]  # by each split that has sources of its own
    base: Model


@dataclass(frozen=True)
class SelectionPlan:
    by_split: dict[str, Step[Selection]]
    account: Step[Any] | None = None
    index: Step[Any] | None = None


def plan_selection(
    parts: Sequence[Part], folder: Path, runtime: Runtime, *, is_mixture: bool = False
) -> dict[str, SelectionPlan]:
    return {part.name: _plan_splits(part.name, part, takes_tail=True) for part in parts}


def plan_tokenizer_text(
    part: Part, corpus: Corpus, folder: Path, runtime: Runtime
) -> SelectionPlan:
    part = part._replace(corpora={TRAIN: corpus})
    return _plan_splits(f"{part.name} tokenizer", part, takes_tail=False)


def _plan_splits(name: str, part: Part, takes_tail: bool) -> SelectionPlan:
    if part.filters != Filters():
        raise InputError("documents cannot be dropped yet")
    steps = {
        split: select(f"select {name} {split}", corpus=corpus, split=split)
        for split, corpus in part.corpora.items()
    }
    if fractions := part.splits.fractions:
        steps[TRAIN] = select_shares(
            f"select {name} {TRAIN}",
            corpus=part.corpora[TRAIN],
            fractions=fractions,
            base=part.base,
            takes_tail=takes_tail,
        )
    return SelectionPlan(steps)


@step(version=1)
def select(context: Context, *, corpus: Corpus, split: str) -> Made[Selection]:
    return Made(Selection(split=split))


@step(version=1)
def select_shares(
    context: Context, *, corpus: Corpus, fractions: dict[str, float], base: Model, takes_tail: bool
) -> Made[Selection]:
    if not takes_tail:
        return Made(by_shares(fractions))
    return Made(hold_out(corpus, fractions, Coder(base).boundaries, context.runtime))
