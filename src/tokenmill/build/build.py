"""A whole build: plan it, run its steps, and move their files into the output folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tokenmill.build import hub_limits
from tokenmill.build.kept_corpora import keep_corpora
from tokenmill.build.plan import plan
from tokenmill.build.recipe import Recipe
from tokenmill.build.runner import Runner
from tokenmill.build.workspace import Workspace
from tokenmill.dataset.manifest import Manifest
from tokenmill.errors import InputError
from tokenmill.runtime.resources import Runtime


class Outcome(NamedTuple):
    manifest: Manifest
    reused: list[str]
    changed: bool
    replaced_tokenizers: dict[str, Path]


def build(
    recipe: Recipe,
    space: Workspace,
    runtime: Runtime,
    *,
    only: Sequence[str],
    depth: str,
    is_for_hub: bool,
    force: bool,
) -> Outcome:
    for notice in recipe.notices:
        runtime.reporter.notice(notice)
    built = list(space.previous.corpora) if space.previous else []
    if (removed := [name for name in built if name not in recipe.corpora]) and not force:
        raise InputError(
            f"this build would remove {', '.join(removed)} from {space.output}, with the arrays "
            "and the tokenizer; choose another folder, build all the corpora from one recipe, or "
            "add --force"
        )
    wanted = recipe.needed_for(only, built)
    kept = keep_corpora(recipe, wanted, space)
    planned = plan(recipe, wanted, kept, runtime, depth)
    for corpus in planned.corpora.values():
        for text in corpus.texts.values():
            space.check_apart(text)
    if is_for_hub:
        hub_limits.check_planned(planned.array_sizes())

    runner = Runner(space, runtime)
    runner.run(planned.steps)
    manifest = planned.dataset.manifest()
    replaced = space.keep_replaced_tokenizers(manifest, runtime.reporter)
    changed = space.commit(manifest, runner.locate, runtime.reporter)
    lasting = {key for step, key in runner.keys.items() if not step.kind.is_temporary}
    space.results.keep_only(lasting | space.results.keys_within(kept.files))
    if not is_for_hub and (obstacle := hub_limits.obstacle(manifest)):
        runtime.reporter.notice(f"this dataset cannot be published: {obstacle}")
    reused = [name for name in runner.reused if name != "recipe"]
    return Outcome(manifest, reused, changed, replaced)
