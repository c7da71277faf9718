"""Renders the results of `run.py` and `properties.py` as Markdown tables.

    python bench/report.py results/results.json docs/performance.md README.md

In each page, what stands between `<!-- bench:NAME -->` and `<!-- /bench:NAME -->` is replaced. The
names are setup, speed, memory, sweep, lock, simulated and properties. Without a page, every run and
finding is printed.
"""

import argparse
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from findings import Finding
from measuring import OURS, VOCAB_SIZE, Run, median_seconds, peak_bytes
from run import BEST_KNOWN, ROW_JOBS

from tokenmill.runtime import files
from tokenmill.units import format_size

TITLES = {
    "train": "`train`",
    "encode": "`encode`",
    "encode-parquet": "`encode`, Parquet",
    "encode-jsonl": "`encode`, short JSONL rows",
    "build-no-verify": "`build --no-verify`",
    "build": "`build`, verified",
}
# The findings that the manual shows, by their names. The rest guard against regressions.
SHOWN = re.compile(
    r"`build --(shuffle|dedup \w+`|no-verify)|`build` from `|rensa|datatrove|fastest peer|TRL"
    r"|superwords.*time|gpt2.*bpe-continue|`encode_batch`|grain|`find`"
)


@dataclass(frozen=True)
class Contest:
    """The runs of one job on one corpus."""

    runs: dict[str, list[Run]]  # by tool

    @property
    def finishers(self) -> list[str]:
        return [t for t, runs in self.runs.items() if t != OURS and _outcome(runs) == "done"]

    @property
    def fastest(self) -> str:
        return min(self.finishers, key=self.seconds)

    def seconds(self, tool: str) -> float:
        return median_seconds(self.runs[tool])

    def peak(self, tool: str) -> int:
        return peak_bytes(self.runs[tool])

    def slower(self, tool: str) -> str:
        return f"{self.seconds(tool):.2f} s ({self.seconds(tool) / self.seconds(OURS):.1f}×)"


Contests = dict[str, dict[str, Contest]]  # by job, then by corpus


def _outcome(runs: list[Run]) -> str:
    return next((run.outcome for run in runs if run.outcome != "done"), "done")


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"|{'|'.join(row)}|" for row in (header, ["---"] * len(header), *rows))


def speed_rows(contests: Contests) -> Iterator[list[str]]:
    for job, by_corpus in contests.items():
        row = list(by_corpus.values())
        yield [f"**{TITLES[job]}**", *(f"**{each.seconds(OURS):.2f} s**" for each in row)]
        fastest = " or ".join(dict.fromkeys(each.fastest for each in row))
        if job in ("train", "encode"):
            yield [f"fastest peer ({fastest})", *(each.slower(each.fastest) for each in row)]
        elif job in ROW_JOBS:
            yield [fastest, *(each.slower(each.fastest) for each in row)]
        else:
            yield [f"{fastest}: train, encode", *(each.slower(each.fastest) for each in row)]
        for tool, name in BEST_KNOWN.items():
            if all(tool in each.finishers for each in row):
                yield [name, *(each.slower(tool) for each in row)]


def memory_rows(contests: Contests) -> Iterator[list[str]]:
    for job, by_corpus in contests.items():
        peaks = [(c.peak(OURS), min(map(c.peak, c.finishers))) for c in by_corpus.values()]
        yield [TITLES[job], *(f"{ours / 1e6:,.0f} ({least / 1e6:,.0f})" for ours, least in peaks)]


def findings_of(corpora: dict[str, Any]) -> dict[str, dict[str, Finding]]:
    """By what was measured, then by corpus."""
    found: dict[str, dict[str, Finding]] = defaultdict(dict)
    for corpus, entry in corpora.items():
        for fields in (fields for each in entry["properties"].values() for fields in each):
            found[fields["what"]][corpus] = Finding(**fields)
    return found


def property_rows(corpora: dict[str, Any]) -> Iterator[list[str]]:
    for what, found in findings_of(corpora).items():
        if SHOWN.search(what):
            yield [what, *(f"{found[c].ratio:.2f}×" if c in found else "" for c in corpora)]


def scaling_rows(corpora: dict[str, Any], part: str) -> Iterator[list[str]]:
    for entry in corpora.values():
        for found in (Finding(**fields) for fields in entry["properties"].get(part, ())):
            if part == "lock":
                yield [found.what.partition(":")[0], f"{found.ratio:.2f}"]
            else:
                what = found.what.partition(":")[0] if part == "sweep" else found.what
                yield [what, found.figures.partition(" (")[0], f"{found.ratio:.2f}×"]


def setup_text(setup: dict[str, Any]) -> str:
    versions = ", ".join(f"{tool} {version}" for tool, version in setup["versions"].items())
    return (
        f"{setup['cores']} cores of {setup['cpu']}, {format_size(setup['memory_bytes'])} of "
        f"memory, {setup['system']}. Vocabulary {VOCAB_SIZE:,}, GPT-2 split. {versions}."
    )


def details(contests: Contests, corpora: dict[str, Any]) -> Iterator[str]:
    for job, by_corpus in contests.items():
        for corpus, contest in by_corpus.items():
            for tool, runs in contest.runs.items():
                times = " ".join(f"{run.seconds:.2f}" for run in runs)
                stages = (f"{name} {median_seconds(runs, name):.2f}" for name in runs[0].stages)
                peak = format_size(contest.peak(tool))
                yield f"{job}, {corpus}, {tool}: {_outcome(runs)} in {times} s, {peak}"
                yield from [f"  {', '.join(stages)}"] if runs[0].stages else []
    for found in findings_of(corpora).values():
        yield from (f"{corpus}: {finding}" for corpus, finding in found.items())


def fill(page: Path, blocks: dict[str, str]) -> None:
    text = page.read_text(encoding="utf-8")
    for name in re.findall(r"<!-- bench:(\S+) -->", text):
        opening, closing = f"<!-- bench:{name} -->", f"<!-- /bench:{name} -->"
        before, _, rest = text.partition(opening)
        if name not in blocks or closing not in rest:
            raise SystemExit(f"{page}: {opening} is unclosed, or not one of {', '.join(blocks)}")
        text = f"{before}{opening}\n\n{blocks[name]}\n\n{rest[rest.index(closing) :]}"
    with files.writing(page) as partial:
        partial.write_text(text, encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("results", type=Path)
    parser.add_argument("pages", type=Path, nargs="*")
    args = parser.parse_args()
    results = json.loads(args.results.read_text())
    corpora = results["corpora"]
    contests: Contests = {
        job: {
            corpus: Contest({t: [Run(**run) for run in r] for t, r in entry["jobs"][job].items()})
            for corpus, entry in corpora.items()
        }
        for job in TITLES
        if all(job in entry["jobs"] for entry in corpora.values())
    }
    sizes = [f"{name}, {format_size(entry['bytes'])}" for name, entry in corpora.items()]
    blocks = {
        "setup": setup_text(results["setup"]),
        "speed": table([" ", *sizes], speed_rows(contests)),
        "memory": table(["MB", *corpora], memory_rows(contests)),
        "sweep": table(["job", "time, memory", "speed"], scaling_rows(corpora, "sweep")),
        "lock": table(["job", "seconds for each GB"], scaling_rows(corpora, "lock")),
        "simulated": table(["simulated", "times", "ratio"], scaling_rows(corpora, "simulated")),
        "properties": table(["ratio", *corpora], property_rows(corpora)),
    }
    if not args.pages:
        print(*blocks.values(), "\n".join(details(contests, corpora)), sep="\n\n")
    for page in args.pages:
        fill(page, blocks)


if __name__ == "__main__":
    main()
