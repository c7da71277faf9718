"""Measures what bounds many cores: a sweep of the threads, the interpreter lock, a simulation.

    python bench/scaling.py --peers-python peers/bin/python --work results code.txt

`simulated` needs disk space for the arrays of 8 GB of text. `report.py` renders the results.
"""

import os
import re
import shutil
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import measuring
import simulation
from findings import Bench, Finding, probe
from measuring import Command, build, measure, median_seconds, passing, peak_bytes

from tokenmill.runtime.resources import usable_cpus
from tokenmill.units import format_size

CORES = 64
SIMULATED_BYTES, SHARD_BYTES = 8 * 10**9, 125 * 10**6
SAMPLES_PER_SECOND = 1000
SMALL_BYTES = 100 * 10**6
WHERE = "--where", "score >= 1"


def sweep(bench: Bench) -> Iterator[Finding]:
    cores = usable_cpus()
    counts = sorted({1 << power for power in range(cores.bit_length())} | {cores, CORES})
    jobs: dict[str, Callable[..., Command]] = {
        "train": lambda *flags: bench.job("train", bench.corpus, *flags),
        "encode": lambda *flags: bench.job("encode", bench.corpus, *flags),
        "build": lambda *flags: build(bench.corpus, bench.out, *flags),
    }
    for name, job in jobs.items():
        all_runs = bench.in_turns(*(job("--threads", count) for count in counts))
        for count, runs in zip(counts, all_runs, strict=True):
            figures = f"{median_seconds(runs):.2f} s, {format_size(peak_bytes(runs))}"
            ratio = median_seconds(all_runs[0]) / median_seconds(runs)
            yield Finding(f"`{name} --threads {count}`: speed against one thread", figures, ratio)


def locked_seconds(bench: Bench, command: Command) -> float:
    """With the interpreter lock held, less imports. One thread leaves the profiler a core."""
    spy, stacks = bench.peers_python.with_name("py-spy"), bench.scratch / "stacks.txt"
    record = spy, "record", "--gil", "--nonblocking", "-r", SAMPLES_PER_SECOND, "-f", "raw"
    found = []
    for _ in range(bench.runs):
        with passing(bench.out):
            line = *record, "-o", stacks, "--", *command, "--threads", 1
            done = subprocess.run(list(map(str, line)), capture_output=True, text=True)
        if '"seconds"' not in done.stdout:  # py-spy's status is not that of the command
            sys.exit(f"`{' '.join(map(str, command))}` failed under py-spy: {done.stderr}")
        counted = re.findall(r"(?m)^(.*) (\d+)$", stacks.read_text(errors="replace"))
        stacks.unlink()
        found.append(sum(int(count) for stack, count in counted if "importlib" not in stack))
    return statistics.median(found) / SAMPLES_PER_SECOND


def lock(bench: Bench) -> Iterator[Finding]:
    """The whole corpus less its start, so that what every run does once cancels out."""
    curated = *WHERE, "--dedup", "near", "--shuffle", 0
    jobs: dict[str, tuple[str, Callable[[Path], Command]]] = {
        "`encode`, text": ("txt", lambda path: bench.job("encode", path)),
        "`encode`, short JSONL rows": ("jsonl", lambda path: bench.job("encode", path)),
        "`encode`, Parquet": ("parquet", lambda path: bench.job("encode", path)),
        "`encode --where`, short JSONL rows": ("jsonl", lambda p: bench.job("encode", p, *WHERE)),
        "`build`, verified": ("txt", lambda path: build(path, bench.out)),
        "`build --where --dedup near --shuffle`, Parquet": (
            "parquet",
            lambda path: build(path, bench.out, *curated),
        ),
    }
    sizes = bench.corpus.stat().st_size, SMALL_BYTES
    with passing(bench.scratch / "inputs") as inputs:
        for what, (kind, job) in jobs.items():
            paths = [inputs / f"{size}.{kind}" for size in sizes]
            for size, path in zip(sizes, paths, strict=True):
                if not path.exists():
                    measure(probe("scored", kind, bench.corpus, size, path))
            large, small = (locked_seconds(bench, job(path)) for path in paths)
            rate = (large - small) / (sizes[0] - sizes[1]) * 1e9
            figures = f"{large:.3f} s against {small:.3f} s"
            yield Finding(f"{what}: seconds under the lock for each further GB", figures, rate)


def simulated(bench: Bench) -> Iterator[Finding]:
    shards = "--shard-tokens", "100M"
    jobs: dict[str, tuple[str, Callable[[Path], Command]]] = {
        "`encode`": ("txt", lambda path: bench.job("encode", path, *shards)),
        "`encode` from `.gz` files": ("txt.gz", lambda path: bench.job("encode", path, *shards)),
        "`build`, verified": ("txt", lambda path: build(path, bench.out, *shards)),
    }
    for what, (kind, job) in jobs.items():
        with passing(bench.scratch / "inputs") as inputs:
            yield from _simulate(bench, what, job(_shards(bench, kind, inputs)))


def _shards(bench: Bench, kind: str, inputs: Path) -> Path:
    """The corpus in files of one size, linked to over and over."""
    measure(probe("shards", kind, bench.corpus, SHARD_BYTES, inputs))
    distinct, folder = sorted(inputs.iterdir()), inputs / "shards"
    folder.mkdir()
    for number in range(SIMULATED_BYTES // min(SHARD_BYTES, bench.corpus.stat().st_size)):
        os.link(distinct[number % len(distinct)], folder / f"{number:05}.{kind}")
    return folder


def _simulate(bench: Bench, what: str, command: Command) -> Iterator[Finding]:
    def traced(threads: int) -> simulation.Trace:
        with passing(bench.out):
            return simulation.trace(command, threads, bench.scratch / "trace.json")

    one, many = traced(1), traced(CORES)
    locked = locked_seconds(replace(bench, runs=1), command)
    alone, seconds = simulation.cpu_seconds(one), simulation.seconds_on(many, CORES, locked)
    slowest = sorted(simulation.phase_seconds(many, CORES, locked), reverse=True)[:6]
    bounds = "; ".join(f"{seconds:.2f} s {bound}" for seconds, bound in slowest)
    figures = f"{seconds:.2f} s against {alone:.1f} s ({bounds})"
    yield Finding(f"{what}: {CORES} simulated cores against one", figures, alone / seconds)

    # The check: the same model, for two cores, from a run that is held to one.
    if shutil.which("taskset") and usable_cpus() > 1:
        with passing(bench.out):
            two = simulation.trace(command, 2, bench.scratch / "trace.json", on_one_core=True)
        predicted = simulation.seconds_on(two, 2, locked)
        measured = bench.once([*command, "--threads", 2]).seconds
        figures = f"{predicted:.1f} s against {measured:.1f} s"
        yield Finding(
            f"{what}: two cores, predicted from one, against measured",
            figures,
            predicted / measured,
        )


PARTS = {part.__name__: part for part in (sweep, lock, simulated)}


def main() -> None:
    parser = measuring.parser_for(__doc__, runs=3)
    measuring.add_choice(parser, "--only", PARTS)
    args = parser.parse_args()
    results = measuring.Results(args.work, args.peers_python)
    corpus = max(args.corpora, key=lambda path: path.stat().st_size)
    if corpus.stat().st_size < 4 * SMALL_BYTES:
        print(f"scaling needs a corpus of {format_size(4 * SMALL_BYTES)} or more", file=sys.stderr)
        return
    with measuring.scratch_in(args.work, corpus) as scratch:
        bench = Bench(corpus, scratch, args.runs, args.peers_python)
        for name in args.only:
            findings = []
            for finding in PARTS[name](bench):
                findings.append(finding)
                results.put(corpus, "properties", name, findings)
                print(f"{corpus.stem}: {finding}", file=sys.stderr)


if __name__ == "__main__":
    main()
