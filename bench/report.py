"""Renders the results of `run.py` and `properties.py` as Markdown tables and a chart.

    python bench/report.py results/results.json docs/performance.md README.md

In each page, what stands between `<!-- bench:NAME -->` and `<!-- /bench:NAME -->` is replaced. The
names are setup, ratios, chart, memory, runs, stages and properties. The chart is saved beside the
page that shows it. Without a page, the tables are printed.
"""

import argparse
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

from findings import Finding
from measuring import OURS, VOCAB_SIZE, Run, median_seconds, peak_bytes
from properties import PROPERTIES

from tokenmill.runtime import files
from tokenmill.units import format_size

TITLES = {
    "train": "train",
    "encode": "encode",
    "build-no-verify": "build --no-verify",
    "build": "build",
}
SPEEDUPS = {"train": 2, "encode": 1.5, "build-no-verify": 3, "build": 1}
SPEEDUPS_BY_CORPUS = {("train", "code"): 3}
MEMORY_CAPS = {"encode": 500_000_000, "build-no-verify": 500_000_000}
CHART = "performance.svg"


@dataclass(frozen=True)
class Contest:
    job: str
    corpus: str
    runs: dict[str, list[Run]]  # by tool

    @property
    def cells(self) -> list[str]:
        return [f"`{TITLES[self.job]}`", self.corpus]

    @property
    def finishers(self) -> list[str]:
        return [t for t, runs in self.runs.items() if t != OURS and _outcome(runs) == "done"]

    @property
    def fastest(self) -> str:
        return min(self.finishers, key=self.seconds)

    @property
    def speedup(self) -> float:
        return self.seconds(self.fastest) / self.seconds(OURS)

    def seconds(self, tool: str) -> float:
        return median_seconds(self.runs[tool])

    def peak(self, tool: str) -> int:
        return peak_bytes(self.runs[tool])


def _outcome(runs: list[Run]) -> str:
    return next((run.outcome for run in runs if run.outcome != "done"), "done")


def table(header: str, rows: Iterable[Sequence[str]]) -> str:
    names = header.split(", ")
    return "\n".join(f"| {' | '.join(row)} |" for row in (names, ["---"] * len(names), *rows))


def judged(target: str, is_missed: bool) -> str:
    return target and f"{target}: {'**missed**' if is_missed else 'met'}"


def ratio_row(contest: Contest) -> list[str]:
    target = SPEEDUPS_BY_CORPUS.get((contest.job, contest.corpus), SPEEDUPS[contest.job])
    return [
        *contest.cells,
        f"{contest.seconds(OURS):.2f} s",
        f"{contest.fastest}, {contest.seconds(contest.fastest):.2f} s",
        f"**{contest.speedup:.2f}×**",
        judged(f"{target:g}×", contest.speedup < target),
    ]


def memory_row(contest: Contest) -> list[str]:
    leanest = min(contest.finishers, key=contest.peak)
    cap = contest.peak(leanest) if contest.job == "train" else MEMORY_CAPS.get(contest.job)
    return [
        *contest.cells,
        format_size(contest.peak(OURS)),
        f"{leanest}, {format_size(contest.peak(leanest))}",
        judged(f"at most {format_size(cap)}", contest.peak(OURS) > cap) if cap else "",
    ]


def run_rows(contest: Contest) -> Iterator[list[str]]:
    for tool, runs in contest.runs.items():
        times, peak = sorted(run.seconds for run in runs), format_size(contest.peak(tool))
        spread = f"{times[0]:.2f} to {times[-1]:.2f} s" if len(runs) > 1 else ""
        figures = {
            "done": [f"{contest.seconds(tool):.2f} s", spread, peak],
            "stopped": [f"> {times[0]:.2f} s", "", f"≥ {peak}"],
            "failed": ["failed", "", ""],
        }
        yield [*contest.cells, tool, str(len(runs)), *figures[_outcome(runs)]]


def stage_row(contest: Contest) -> list[str]:
    runs = contest.runs[OURS]
    stages = (f"{stage} {median_seconds(runs, stage):.2f}" for stage in runs[0].stages)
    return [*contest.cells, f"{contest.seconds(OURS):.2f}", ", ".join(stages)]


def property_rows(corpora: dict[str, Any]) -> Iterator[list[str]]:
    for name in PROPERTIES:
        for corpus, entry in corpora.items():
            for found in (Finding(**fields) for fields in entry["properties"].get(name, [])):
                text = "generated" if name == "cliffs" else corpus
                verdict = judged(found.target, found.is_missed)
                yield [found.what, text, found.figures, f"{found.ratio:.2f}×", verdict]


def setup_text(results: dict[str, Any]) -> str:
    setup = results["setup"]
    sizes = (f"{name} ({format_size(c['bytes'])})" for name, c in results["corpora"].items())
    versions = (f"{tool} {version}" for tool, version in setup["versions"].items())
    return (
        f"- Hardware: {setup['cores']} cores of {setup['cpu']}, "
        f"{format_size(setup['memory_bytes'])} of memory, {setup['system']}.\n"
        f"- Versions: {', '.join(versions)}.\n"
        f"- Corpora: {', '.join(sizes)}. Vocabulary {VOCAB_SIZE:,}, GPT-2 split."
    )


def chart(contests: list[Contest]) -> str:
    """Two bars for each contest, scaled to the slower. It has its own background for any page."""
    shapes, y, left, span = [], 40, 110, 400

    def text(x: float, y: float, style: str, words: str) -> None:
        shapes.append(f'<text x="{x:.0f}" y="{y}" class="{style}">{escape(words)}</text>')

    text(
        16, 26, "", "Whole processes, beside the fastest peer. Each pair of bars has its own scale."
    )
    text(744, 26, "end", "speed-up")
    for job, title in TITLES.items():
        if group := [contest for contest in contests if contest.job == job]:
            text(16, y + 20, "bold", title)
            y += 30
        for contest in group:
            text(left - 10, y + 21, "end", contest.corpus)
            text(744, y + 21, "bold end", f"{contest.speedup:.2f}×")
            longest = max(contest.seconds(OURS), contest.seconds(contest.fastest))
            for tool, style in ((OURS, "ours"), (contest.fastest, "peer")):
                width = span * contest.seconds(tool) / longest
                shapes.append(
                    f'<rect x="{left}" y="{y}" width="{width:.1f}" height="15" class="{style}"/>'
                )
                text(left + width + 6, y + 12, "", f"{contest.seconds(tool):.2f} s, {tool}")
                y += 17
            y += 10
    return f"""\
<svg xmlns="http://www.w3.org/2000/svg" width="760" viewBox="0 0 760 {y + 6}" role="img">
<title>tokenmill's time beside the fastest peer's, by job and corpus</title>
<style>
text {{ font: 13px system-ui, sans-serif; fill: #1f2328 }}
.bold {{ font-weight: 600; font-size: 14px }} .end {{ text-anchor: end }}
.page {{ fill: #ffffff }} .ours {{ fill: #0969da }} .peer {{ fill: #8c959f }}
@media (prefers-color-scheme: dark) {{
  text {{ fill: #e6edf3 }} .page {{ fill: #0d1117 }}
  .ours {{ fill: #58a6ff }} .peer {{ fill: #6e7681 }}
}}
</style>
<rect width="100%" height="100%" rx="6" class="page"/>
{chr(10).join(shapes)}
</svg>
"""


def fill(page: Path, blocks: dict[str, str], svg: str) -> None:
    text = page.read_text(encoding="utf-8")
    for name in re.findall(r"<!-- bench:(\S+) -->", text):
        opening, closing = f"<!-- bench:{name} -->", f"<!-- /bench:{name} -->"
        before, _, rest = text.partition(opening)
        if name not in blocks or closing not in rest:
            raise SystemExit(f"{page}: {opening} is unclosed, or not one of {', '.join(blocks)}")
        text = f"{before}{opening}\n\n{blocks[name]}\n\n{rest[rest.index(closing) :]}"
    with files.writing(page) as partial:
        partial.write_text(text, encoding="utf-8")
    if "<!-- bench:chart -->" in text:
        page.with_name(CHART).write_text(svg, encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("results", type=Path)
    parser.add_argument("pages", type=Path, nargs="*")
    args = parser.parse_args()
    results = json.loads(args.results.read_text())
    contests = [
        Contest(job, corpus, {tool: [Run(**run) for run in runs] for tool, runs in tools.items()})
        for job in TITLES
        for corpus, entry in results["corpora"].items()
        if (tools := entry["jobs"].get(job))
    ]
    decided = [contest for contest in contests if contest.finishers]
    blocks = {
        "setup": setup_text(results),
        "ratios": table(
            "job, corpus, tokenmill, fastest peer, speed-up, target", map(ratio_row, decided)
        ),
        "memory": table("job, corpus, tokenmill, leanest peer, target", map(memory_row, decided)),
        "runs": table(
            "job, corpus, tool, runs, median, spread, peak memory",
            (row for contest in contests for row in run_rows(contest)),
        ),
        "stages": table("job, corpus, seconds, by stage", map(stage_row, contests)),
        "properties": table(
            "what, text, figures, ratio, target", property_rows(results["corpora"])
        ),
    }
    if not args.pages:
        print("\n\n".join(blocks.values()))
    blocks["chart"] = f"![tokenmill's time beside the fastest peer's]({CHART})"
    for page in args.pages:
        fill(page, blocks, chart(decided))


if __name__ == "__main__":
    main()
