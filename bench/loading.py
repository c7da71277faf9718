"""Measures `Batches` against grain's loader."""

import sys
from collections.abc import Iterator

from findings import Bench, Finding, compared
from measuring import HERE, build, measure, median_seconds, passing

PROBES = HERE / "loading_probes.py"


def loading(bench: Bench) -> Iterator[Finding]:
    with passing(bench.scratch / "inputs") as dataset:
        measure(build(bench.corpus, dataset))
        grain, ours = bench.in_turns(
            [bench.peers_python, PROBES, "grain_batches", dataset, "--json"],
            [sys.executable, PROBES, "batches", dataset, "--json"],
        )
    what = "`Batches`, 32 × 256: grain's shuffled loader's time against ours"
    yield compared(what, median_seconds(grain, "grain"), median_seconds(ours, "batches"))


PROPERTIES = (loading,)
