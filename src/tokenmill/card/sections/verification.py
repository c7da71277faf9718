"""What was checked, and how to check it or build it again."""

from collections.abc import Iterator

from tokenmill.card.markdown import bullets, code, fenced, text, with_code
from tokenmill.card.sections.facts import Facts
from tokenmill.units import counted
from tokenmill.verify import report


def verification(facts: Facts) -> Iterator[str]:
    yield "## Verification"
    yield " ".join(_outcome(facts))
    if facts.report.judge and facts.report.not_checked:
        yield "<details><summary>What was not checked</summary>"
        yield bullets(map(with_code, facts.report.not_checked))
        yield "</details>"
    yield (
        "tokenmill, which built this dataset, is an MIT-licensed Python package: run "
        "`pip install .` in a clone of its source. The first command below repeats the checks, "
        "without the sources. The second gives the same arrays and tokenizers on any machine, "
        "once any local source or tokenizer file lies beside `build/recipe.toml`."
    )
    location = f"hf://datasets/{facts.repo_id}" if facts.repo_id else "."
    yield fenced(
        "sh", f"tokenmill verify {location}\ntokenmill build build/recipe.toml -o ../again"
    )


def _outcome(facts: Facts) -> Iterator[str]:
    found = facts.report
    if found.judge is None:
        yield "**This build was not verified:** it was made with `--no-verify`."
        return
    kinds = ", ".join(dict.fromkeys(text(check.check) for check in found.checked))
    yield f"The build passed {counted(len(found.checked), 'check')} ({kinds}), which"
    yield f"`{report.PATH}` lists."
    if found.judged:
        documents = sum(each.documents for each in found.judged.values())
        tokens = sum(each.tokens for each in found.judged.values())
        yield (
            f"As an independent reference, {code(found.judge)} gave the same ids for "
            f"{counted(documents, 'document')} ({counted(tokens, 'token')})."
        )
    else:
        yield f"The independent reference was {code(found.judge)}."
    if any(tokenizer.changes for tokenizer in facts.manifest.tokenizers.values()):
        yield "Where a tokenizer changes the text, the hashes prove what the ids decode to."
