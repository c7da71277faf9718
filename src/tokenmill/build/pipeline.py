"""A whole build: the corpora, then the card's data, verification, the card and the manifest."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from msgspec import structs

from tokenmill import _kernel
from tokenmill.build import dataset_steps, hub_limits
from tokenmill.build import recipe as recipes
from tokenmill.build.plan import GroupPlan, plan
from tokenmill.build.recipe import CorpusRecipe, Recipe
from tokenmill.build.records import build_corpus, build_tokenizer, check_apart
from tokenmill.build.runner import Runner
from tokenmill.build.steps import folder_of
from tokenmill.build.workspace import Workspace
from tokenmill.dataset.dataset import Dataset
from tokenmill.dataset.manifest import (
    FORMAT_VERSION,
    About,
    CorpusRecord,
    Credit,
    Expected,
    Manifest,
    StepRecord,
)
from tokenmill.errors import InputError, UnexpectedError, VerificationError, nearest
from tokenmill.runtime.resources import Runtime
from tokenmill.tokenizer.model import Model

DEPTHS = ("full", "sample", "none")  # of verification, the deepest first


class Outcome(NamedTuple):
    manifest: Manifest
    reused: list[str]
    changed: bool


def build(
    recipe: Recipe,
    space: Workspace,
    runtime: Runtime,
    *,
    only: Sequence[str],
    depth: str,
    is_for_hub: bool,
) -> Outcome:
    runner = Runner(space, runtime)
    for notice in recipe.notices:
        runtime.reporter.notice(notice)
    built = list(space.previous.corpora) if space.previous else []
    groups = plan(recipe, wanted_corpora(recipe, only, built), runtime)
    for group in groups:
        check_apart(group, space)
    if is_for_hub:
        hub_limits.check_planned(size for group in groups for size in group.array_sizes())
    try:
        recipe, draft = _build_corpora(recipe, groups, space, runner, runtime)
        judge = depth != "none" and dataset_steps.preload_judge(draft, runtime)
        # First, since it needs no hashes and so runs beside the hashing of the arrays.
        runner.result(
            dataset_steps.measure("statistics", _is_listed, dataset=_arrays(draft, runner))
        )
        draft.models.clear()  # verification trusts only the files
        verified = _verify(draft, runner, depth)
        del judge
        draft = replace(draft, manifest=structs.replace(draft.manifest, verified=verified))
        runner.result(dataset_steps.store_recipe("recipe", _is_listed, content=recipe.to_bytes()))
        runner.result(dataset_steps.write_card("card", _is_listed, dataset=_so_far(draft, runner)))
        manifest = _so_far(draft, runner).manifest
    except Exception:
        runner.wait_for_hashes()
        raise
    changed = space.commit(manifest, runner.locate, runtime.reporter)
    if not is_for_hub and (obstacle := hub_limits.obstacle(manifest)):
        runtime.reporter.notice(f"this dataset cannot be published: {obstacle}")
    return Outcome(manifest, [name for name in runner.reused if name != "recipe"], changed)


def wanted_corpora(recipe: Recipe, only: Sequence[str], built: Sequence[str] = ()) -> list[str]:
    """The corpora named, with those that a mixture or a shared tokenizer ties to them."""
    for name in only:
        if name not in recipe.corpora:
            raise InputError(
                f"--only: the recipe has no corpus {name!r}; {nearest(name, recipe.corpora)}"
            )
    owners = {recipe.tokenizer_owner(name) for name in only or recipe.corpora}
    wanted = {*(only or recipe.corpora), *owners, *built}
    return [
        name
        for name in recipe.corpora
        if wanted.intersection(recipe.group_of(name)) and recipe.tokenizer_owner(name) in owners
    ]


def _build_corpora(
    recipe: Recipe, groups: list[GroupPlan], space: Workspace, runner: Runner, runtime: Runtime
) -> tuple[Recipe, Dataset]:
    """Returns the recipe of what the folder will hold, and a dataset that lists no files yet."""
    built = list(space.previous.corpora) if space.previous else []
    names = [name for group in groups for name in group.corpora]
    tokenizers, corpora, tables = {}, {}, dict(recipe.corpora)
    for group in groups:
        runner.release()
        if recipe.tokenizer_owner(group.name) == group.name:
            tokenizers[f"tokenizer/{group.name}"] = build_tokenizer(group, space, runner, runtime)
        for name, planned in reversed(group.corpora.items()):  # a mixture after its parts
            corpora[name] = build_corpus(name, planned, runner, runtime)
        if (made := runner.result(group.tokenizer)).in_memory:
            made.in_memory = made.in_memory._replace(words=None)  # they help only its own text

    models: dict[str, Model] = {}
    for made in (runner.result(group.tokenizer) for group in groups):
        if made.in_memory:
            models[folder_of(made)], made.in_memory = made.in_memory.model, None
    for name in [name for name in built if name in recipe.corpora and name not in names]:
        tables[name], corpora[name] = _keep(name, set(recipe.corpora) - set(names), space, runner)
        if space.previous and (folder := f"tokenizer/{name}") in space.previous.tokenizers:
            tokenizers[folder] = space.previous.tokenizers[folder]

    order = [name for name in recipe.corpora if name in corpora]
    manifest = Manifest(
        FORMAT_VERSION,
        _kernel.UNICODE_VERSION,
        recipe.about,
        verified=False,
        tokenizers=dict(sorted(tokenizers.items())),
        corpora={name: corpora[name] for name in order},
        steps={},
        files={},
    )
    manifest = structs.replace(manifest, format_version=manifest.least_version())
    stored = replace(recipe, corpora={name: tables[name] for name in order})
    return stored, Dataset(manifest, runner.locate, models=models)


def _keep(
    name: str, untouched: set[str], space: Workspace, runner: Runner
) -> tuple[CorpusRecipe, CorpusRecord]:
    """A corpus that --only passes over, as it was built: its recipe and its record."""
    previous = space.previous
    assert previous
    stored = recipes.read_recipe(str(space.output / recipes.PATH), {})
    is_current = name in stored.corpora and untouched.issuperset(
        [stored.tokenizer_owner(name), *stored.group_of(name)]
    )
    # A corpus's steps are named for what they do, and then for it: `encode stories train`.
    own_steps = [step for step in previous.steps if step.split()[1:2] == [name]]
    if not (is_current and runner.keep(own_steps)):
        raise InputError(f"the corpus {name} is damaged or out of date; rerun without --only")
    return stored.corpora[name], previous.corpora[name]


def _verify(draft: Dataset, runner: Runner, depth: str) -> bool:
    """An earlier verification of the same files stands, if it went at least as far."""
    dataset = _checked_part(draft, runner)
    *deeper, asked = (
        dataset_steps.verify("verify", lambda old: old.verified, dataset=dataset, depth=other)
        for other in DEPTHS[: DEPTHS.index(depth) + 1]
    )
    try:
        return runner.result(next(filter(runner.reuse, deeper), asked)).record
    except VerificationError as error:
        if not isinstance(error, UnexpectedError):
            runner.discard_staged()
        raise


# A step's key is all that it is shown. So each is shown only the part of the dataset that it needs,
# and a new title, say, redoes nothing but the card.


def _arrays(draft: Dataset, runner: Runner) -> Dataset:
    """The arrays and tokenizers, known by the keys of their steps."""
    corpora = {
        name: structs.replace(corpus, credit=Credit(), expect=Expected())
        for name, corpus in draft.manifest.corpora.items()
    }
    steps = {name: StepRecord(key, []) for name, key in runner.keys().items()}
    manifest = structs.replace(draft.manifest, about=About(), corpora=corpora, steps=steps)
    return replace(draft, manifest=manifest)


def _checked_part(draft: Dataset, runner: Runner) -> Dataset:
    """The arrays and tokenizers, known by the hashes of their files, and the known answers."""
    corpora = {
        name: structs.replace(corpus, credit=Credit())
        for name, corpus in draft.manifest.corpora.items()
    }
    listed = runner.records()[1]
    files = {path: record for path, record in listed.items() if not path.startswith("card/")}
    manifest = structs.replace(draft.manifest, about=About(), corpora=corpora, files=files)
    return replace(draft, manifest=manifest)


def _so_far(draft: Dataset, runner: Runner) -> Dataset:
    steps, files = runner.records()
    return replace(draft, manifest=structs.replace(draft.manifest, steps=steps, files=files))


def _is_listed(manifest: Manifest) -> bool:
    """The record of a step whose files are its only result."""
    return True
