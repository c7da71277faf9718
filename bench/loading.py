"""Measures `Batches`, and what the card's span overlap costs a build."""

import sys
from collections.abc import Iterator

from findings import Bench, Finding, compared
from measuring import HERE, build, measure, median_seconds, passing, peak_bytes

from tokenmill.units import format_size

PROBES = HERE / "loading_probes.py"


def loading(bench: Bench) -> Iterator[Finding]:
    with passing(bench.scratch / "inputs") as inputs:
        dataset, huge = inputs / "dataset", inputs / "huge"
        whole_build = measure(build(bench.corpus, dataset)).seconds
        measure([sys.executable, PROBES, "enlarge", dataset, huge])
        ours, grain, small, large, scans = bench.in_turns(
            [sys.executable, PROBES, "batches", dataset, "--json"],
            [bench.peers_python, PROBES, "grain_batches", dataset, "--json"],
            [sys.executable, PROBES, "last_step", dataset, "--json"],
            [sys.executable, PROBES, "last_step", huge, "--json"],
            [sys.executable, PROBES, "overlap", dataset, "--json"],
        )

    step = median_seconds(ours, "batches")
    what = "`Batches`, 32 × 256"
    drawn = median_seconds(ours, "get_batch")
    yield compared(f"{what}: time against `get_batch`", step, drawn, most=1.3)
    peer = median_seconds(grain, "grain")
    yield compared(f"{what}: grain's shuffled loader's time against ours", peer, step, least=3)

    what = "`Batches`, opening 2^33 tokens and drawing the last step"
    seconds = (median_seconds(runs, "last_step") for runs in (large, small))
    yield compared(f"{what}: time against the corpus's", *seconds, most=1.2)
    peaks = peak_bytes(large), peak_bytes(small)
    figures = " against ".join(map(format_size, peaks))
    yield Finding(f"{what}: memory against the corpus's", figures, peaks[0] / peaks[1], most=1.2)

    added = median_seconds(scans, "with") - median_seconds(scans, "without")
    what = "`build`: time with `span_overlap` against without"
    yield compared(what, whole_build, whole_build - added, most=1.05)


PROPERTIES = (loading,)
