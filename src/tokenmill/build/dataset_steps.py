"""The steps that concern the dataset as a whole. Each imports its libraries only if it runs."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from msgspec import structs

from tokenmill.build import saved_recipe
from tokenmill.build.step import Context, Step, StepResult, step
from tokenmill.dataset.dataset import Dataset
from tokenmill.dataset.manifest import About, Credit, KnownAnswers, Manifest
from tokenmill.errors import UnexpectedError, VerificationError
from tokenmill.runtime.record import FileRecord
from tokenmill.runtime.resources import Runtime
from tokenmill.verify import report

DEPTHS = ("full", "sample", "none")  # of verification, the deepest first


@dataclass(frozen=True)
class Draft:
    """The dataset as some steps leave it. A step that is given it has its manifest in its key.

    Each such step is shown only what it needs, so that a new title redoes nothing but the card.
    """

    contents: Step[Manifest]
    steps: Sequence[Step[Any]]  # whose files it lists
    shows_answers: bool = False
    verification: Step[bool] | None = None  # With it, the draft is whole, the card's words too.

    def manifest(self) -> Manifest:
        """Waits until the files are hashed."""
        built = self.contents.record
        hashes = (item for each in self.steps for item in each.hashes.result().items())
        listed = built.files | cast(dict[str, FileRecord], dict(hashes))
        built = structs.replace(built, files=dict(sorted(listed.items())))
        if self.verification:
            return structs.replace(built, verified=self.verification.record)
        corpora = {
            name: structs.replace(
                corpus,
                credit=Credit(),
                expect=corpus.expect if self.shows_answers else KnownAnswers(),
            )
            for name, corpus in built.corpora.items()
        }
        return structs.replace(built, about=About(), corpora=corpora)

    def identity(self, runtime: Runtime) -> Manifest:
        return self.manifest()


def plan_dataset(
    contents: Step[Manifest], corpus_steps: Sequence[Step[Any]], depth: str, recipe: bytes
) -> tuple[list[Step[Any]], Draft]:
    """The steps that follow the corpora's, and the dataset that all of them make."""
    lasting = [each for each in corpus_steps if not each.kind.is_temporary]
    # The statistics come first, as they need no hashes, and so run beside the arrays' hashing.
    statistics = measure("statistics", draft=Draft(contents, lasting))
    checks = verify("verify", draft=Draft(contents, lasting, shows_answers=True), depth=depth)
    checks.alternatives = [{"depth": deeper} for deeper in DEPTHS[: DEPTHS.index(depth)]]
    steps: list[Step[Any]] = [statistics, checks, save_recipe("recipe", content=recipe)]
    draft = Draft(contents, [*lasting, *steps], verification=checks)
    card = write_card("card", draft=draft)
    return [*steps, card], replace(draft, steps=[*draft.steps, card])


@step(bool)
def measure(context: Context, *, draft: Draft) -> StepResult[bool]:
    from tokenmill.card.card_data import write_card_data

    models, draft.contents.result.in_memory = draft.contents.result.in_memory, None
    dataset = Dataset(draft.contents.record, context.locate, models=models)
    with context.runtime.reporter.stage("statistics", 1, "card"):
        return StepResult(True, write_card_data(dataset, context.stage, context.runtime))


@step(bool)
def verify(context: Context, *, draft: Draft, depth: str) -> StepResult[bool]:
    """The record says whether the dataset counts as verified."""
    findings = report.Report.skipped()
    if depth != "none":
        from tokenmill.verify import checks

        dataset = Dataset(draft.manifest(), context.locate)
        try:
            findings = checks.verify(dataset, context.runtime, full=depth == "full", hashes=False)
        except VerificationError as error:
            if not isinstance(error, UnexpectedError):
                shutil.rmtree(context.stage, ignore_errors=True)  # A rerun must not reuse them.
            raise
    context.staged(report.PATH).write_bytes(findings.to_bytes())
    return StepResult(bool(findings.passed), [report.PATH])


@step(bool)
def save_recipe(context: Context, *, content: bytes) -> StepResult[bool]:
    context.staged(saved_recipe.PATH).write_bytes(content)
    return StepResult(True, [saved_recipe.PATH])


@step(bool)
def write_card(context: Context, *, draft: Draft) -> StepResult[bool]:
    from tokenmill.card.readme import render_readme

    dataset = Dataset(draft.manifest(), context.locate)
    context.staged("README.md").write_bytes(render_readme(dataset).encode())
    return StepResult(True, ["README.md"])
