"""The steps that give each document its fate, and their plan."""

import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from tokenmill.build.step import Context, Step, StepResult, step
from tokenmill.corpus import select
from tokenmill.corpus.record import Account
from tokenmill.corpus.select import SelectRequest, SelectResult
from tokenmill.corpus.selection import Selection
from tokenmill.corpus.splits import TRAIN
from tokenmill.runtime.resources import Runtime
from tokenmill.tokenizer.model import Model


class SelectionPlan(NamedTuple):
    by_split: dict[str, Step[Selection]]
    account: Step[Account | None]


def plan_selection(
    requests: Mapping[str, SelectRequest],
    base: Model,
    runtime: Runtime,
    *,
    is_mixture: bool = False,
) -> dict[str, SelectionPlan]:
    """For one corpus, or for a mixture's parts in order.

    Unless documents are compared across splits, each split is selected by a step of its own, so
    that new validation text does not train the tokenizer again.
    """

    def select_step(
        label: str, asked: Mapping[str, SelectRequest]
    ) -> Step[dict[str, SelectResult]]:
        planned = select_all(f"select {label}", requests=asked, base=base, is_mixture=is_mixture)
        alone = [text.is_alone for each in asked.values() for text in each.corpora.values()]
        planned.layout = runtime.block_bytes, runtime.piece_bytes, alone, _source_names(asked)
        return planned

    is_joint = select.needs_all_splits(requests, is_mixture)
    joint = select_step(next(iter(requests)), requests) if is_joint else None
    plans = {}
    for name, request in requests.items():
        selected = {
            split: joint or select_step(f"{name} {split}", {name: request.only(split)})
            for split in request.corpora
        }
        plans[name] = SelectionPlan(
            {
                split: selection(f"selection {name} {split}", selected=each, name=name, split=split)
                for split, each in selected.items()
            },
            account(
                f"account {name}",
                selected=selected[TRAIN],
                name=name,
                source_names=_source_names(requests),
            ),
        )
    return plans


def _source_names(requests: Mapping[str, SelectRequest]) -> list[str]:
    corpora = (c for each in requests.values() for c in (*each.corpora.values(), each.benchmarks))
    return [name for corpus in corpora if corpus for name in corpus.file_names]


@step(dict[str, SelectResult], is_temporary=True)
def select_all(
    context: Context, *, requests: Mapping[str, SelectRequest], base: Model, is_mixture: bool
) -> StepResult[dict[str, SelectResult]]:
    folder = context.stage / context.name
    shutil.rmtree(folder, ignore_errors=True)
    selected = select.select(requests, base, context.runtime, folder, is_mixture=is_mixture)
    return StepResult(selected, [f"{context.name}/{path.name}" for path in folder.glob("*")])


@step(is_temporary=True)
def selection(
    context: Context, *, selected: Step[dict[str, SelectResult]], name: str, split: str
) -> StepResult[Selection]:
    chosen = selected.record[name].by_split[split]
    if chosen.listing:  # The folder may have moved since a killed run wrote it.
        path = context.locate(f"{selected.name}/{Path(chosen.listing.path).name}").absolute()
        chosen = replace(chosen, listing=replace(chosen.listing, path=str(path)))
    return StepResult(chosen)


@step(Account | None)
def account(
    context: Context, *, selected: Step[dict[str, SelectResult]], name: str, source_names: list[str]
) -> StepResult[Account | None]:
    """`source_names` is unused here. The file names the sources, so the key must hold them."""
    if (found := selected.record[name].account) is None:
        return StepResult(None)
    path = f"card/{found.file}"
    shutil.copyfile(context.locate(f"{selected.name}/{found.file}"), context.staged(path))
    return StepResult(structs.replace(found, file=path), [path])
