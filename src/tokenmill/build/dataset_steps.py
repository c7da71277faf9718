"""The steps that concern the dataset as a whole. Each imports its libraries only if it runs."""

from importlib import import_module

from tokenmill.build import recipe
from tokenmill.build.step import Context, Made, step
from tokenmill.dataset.dataset import Dataset
from tokenmill.runtime.resources import Runtime
from tokenmill.verify import report

# For each token, and each byte of one: four times what HF needs, as it loads beside the statistics.
_JUDGE_BYTES = 1000


def preload_card() -> None:
    """Imports what the card needs: work for a spare thread."""
    import_module("tokenmill.card.writing")
    import_module("tokenmill.card.readme")


def preload_judge(dataset: Dataset, runtime: Runtime) -> object:
    """Has HF load a new tokenizer on a spare thread. Keep the result until it has been verified."""
    from tokenmill.verify.judge import Judge

    for folder, model in list(dataset.models.items())[:1]:
        if (model.size + len(model.table.tokens)) * _JUDGE_BYTES < runtime.budget:
            path = f"{folder}/tokenizer.json"
            return Judge(dataset.locate(path), path, model)
    return None


@step(version=2, record_type=bool)
def measure(context: Context, *, dataset: Dataset) -> Made[bool]:
    from tokenmill.card.writing import write_card_data

    with context.runtime.reporter.stage("statistics", 1, "card"):
        return Made(True, write_card_data(dataset, context.stage, context.runtime))


@step(version=1, record_type=bool)
def verify(context: Context, *, dataset: Dataset, depth: str) -> Made[bool]:
    """`depth` is none, sample or full. The record says whether the dataset counts as verified."""
    findings = report.Report.skipped()
    if depth != "none":
        from tokenmill.verify import checks

        findings = checks.verify(dataset, context.runtime, full=depth == "full", hashes=False)
    context.staged(report.PATH).write_bytes(findings.to_bytes())
    return Made(bool(findings.passed), [report.PATH])


@step(version=1, record_type=bool)
def store_recipe(context: Context, *, content: bytes) -> Made[bool]:
    context.staged(recipe.PATH).write_bytes(content)
    return Made(True, [recipe.PATH])


@step(version=2, record_type=bool)
def write_card(context: Context, *, dataset: Dataset) -> Made[bool]:
    from tokenmill.card.readme import render_readme

    context.staged("README.md").write_bytes(render_readme(dataset).encode())
    return Made(True, ["README.md"])
