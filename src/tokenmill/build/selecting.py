"""The steps that give each document its fate, and their plan."""

import shutil
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tokenmill.build.step import Context, Made, Step, step
from tokenmill.corpus.corpus import Corpus
from tokenmill.corpus.filters import Filters
from tokenmill.corpus.holdout import hold_out
from tokenmill.corpus.indexed import Indexed
from tokenmill.corpus.record import Account
from tokenmill.corpus.request import Request
from tokenmill.corpus.rules import TRAIN, Selection
from tokenmill.corpus.splits import Splits
from tokenmill.dataset.manifest import Manifest
from tokenmill.runtime.resources import Runtime
from tokenmill.tokenizer.coder import boundaries_of
from tokenmill.tokenizer.model import Model

Index = dict[str, Indexed]  # by corpus


class Part(NamedTuple):
    """A corpus, alone or in a mixture."""

    name: str
    splits: Splits
    filters: Filters
    corpora: dict[str, Corpus]  # by each split that has sources of its own
    base: Model


class SelectionPlan(NamedTuple):
    by_split: dict[str, Step[Selection]]
    account: Step[Account] | None = None  # only where something can be dropped


def plan_selection(
    parts: Sequence[Part], folder: Path, runtime: Runtime, *, is_mixture: bool = False
) -> dict[str, SelectionPlan]:
    """For one corpus, or for a mixture's parts in order. Relative paths start at `folder`."""
    requests = {
        part.name: Request.of(part.corpora, part.splits.fractions, part.filters, folder, runtime)
        for part in parts
    }
    holds_out = any(len(part.splits.names) > 1 for part in parts)
    return _plan(requests, parts[0].base, is_mixture and holds_out)


def plan_tokenizer_text(
    part: Part, corpus: Corpus, folder: Path, runtime: Runtime
) -> SelectionPlan:
    """For `--tokenizer-train`, whose selection must not depend on the training text."""
    held_out = part.corpora if part.filters.dedup else {}
    corpora, name = held_out | {TRAIN: corpus}, f"{part.name} tokenizer"
    fractions, filters = part.splits.fractions, part.filters
    request = Request.of(
        corpora, fractions, filters, folder, runtime, takes_tail=False, needs_rows=False
    )
    return SelectionPlan(_plan({name: request}, part.base, is_mixture=False)[name].by_split)


def _plan(
    requests: Mapping[str, Request], base: Model, is_mixture: bool
) -> dict[str, SelectionPlan]:
    if not is_mixture and not any(request.drops for request in requests.values()):
        return {name: _plan_shares(name, request, base) for name, request in requests.items()}
    corpora = [
        corpus
        for request in requests.values()
        for corpus in (*request.corpora.values(), request.benchmarks)
        if corpus
    ]
    indexed = index(
        f"index {next(iter(requests))}",
        requests=requests,
        base=base,
        is_mixture=is_mixture,
        source_names=[source.name for corpus in corpora for source in corpus.sources],
    )
    return {
        name: SelectionPlan(
            {
                split: follow_index(f"select {name} {split}", index=indexed, name=name, split=split)
                for split in request.corpora
            },
            account(f"account {name}", partial(_account_in, name), index=indexed, name=name),
        )
        for name, request in requests.items()
    }


def _plan_shares(name: str, request: Request, base: Model) -> SelectionPlan:
    steps = {split: keep_all(f"select {name} {split}", split=split) for split in request.corpora}
    if request.fractions:
        steps[TRAIN] = hold_out_shares(
            f"select {name} {TRAIN}",
            corpus=request.corpora[TRAIN],
            fractions=request.fractions,
            base=base,
            takes_tail=request.takes_tail,
        )
    return SelectionPlan(steps)


def _account_in(name: str, manifest: Manifest) -> Account:
    if (found := manifest.corpora[name].account) is None:
        raise KeyError(name)
    return found


@step(version=1)
def keep_all(context: Context, *, split: str) -> Made[Selection]:
    return Made(Selection(split=split))


@step(version=1)
def hold_out_shares(
    context: Context, *, corpus: Corpus, fractions: dict[str, float], base: Model, takes_tail: bool
) -> Made[Selection]:
    boundaries = boundaries_of(base)
    return Made(hold_out(corpus, fractions, boundaries, context.runtime, takes_tail=takes_tail))


@step(version=1, record_type=Index, is_temporary=True)
def index(
    context: Context,
    *,
    requests: dict[str, Request],
    base: Model,
    is_mixture: bool,
    source_names: list[str],  # for the key alone: the account holds them, and a corpus's key none
) -> Made[Index]:
    from tokenmill.corpus.indexing import index_documents

    paths = []

    def locate(file: str) -> Path:
        paths.append(f"index/{file}")
        return context.staged(paths[-1])

    boundaries = partial(boundaries_of, base)
    found = index_documents(requests, boundaries, context.runtime, locate, is_mixture=is_mixture)
    return Made(found, paths)


@step(version=1)
def follow_index(context: Context, *, index: Made[Index], name: str, split: str) -> Made[Selection]:
    listed = index.record[name].by_split[split]
    return Made(listed.selection(split, context.locate(f"index/{listed.file}")))


@step(version=1, record_type=Account)
def account(context: Context, *, index: Made[Index], name: str) -> Made[Account]:
    found, path = index.record[name], f"card/{name}_dropped.parquet"
    shutil.copyfile(context.locate(f"index/{found.file}"), context.staged(path))
    return Made(Account(found.read, found.dropped, path), [path])
