"""What removing copies costs: against a plain build, against peers, and at scale."""

import sys
from collections.abc import Iterator

from findings import Bench, Finding, compared
from measuring import HERE, build, measure, median_seconds, passing, peak_bytes

from tokenmill.units import format_size

PROBES = HERE / "selection_probes.py"
PEERS = {"rensa": (300_000_000, 5), "datatrove": (4_000_000, 10)}  # the bytes given, the target
FEW, CAP = 2_000_000, 512_000_000


def dedup(bench: Bench) -> Iterator[Finding]:
    modes = {"exact": 1.3, "near": 2.0}
    flags = [[], *(["--dedup", mode] for mode in modes)]
    runs = bench.in_turns(*(build(bench.corpus, bench.out, *each) for each in flags))
    plain, *others = map(median_seconds, runs)
    for (mode, most), seconds in zip(modes.items(), others, strict=True):
        yield compared(f"`build --dedup {mode}`: time against plain", seconds, plain, most=most)


def dedup_peers(bench: Bench) -> Iterator[Finding]:
    for peer, (size, least) in PEERS.items():
        with passing(bench.scratch / "inputs") as inputs:
            with (
                bench.corpus.open("rb") as whole,
                (text := inputs / "start.txt").open("wb") as file,
            ):
                for line in whole:
                    if file.write(line) and file.tell() >= size:
                        break
            runs = bench.in_turns(
                [bench.peers_python, PROBES, peer, text, bench.out],
                [sys.executable, PROBES, "tokenmill", text, bench.out],
            )
            what = f"near copies in {format_size(text.stat().st_size)}: {peer}'s time against ours"
            yield compared(what, *map(median_seconds, runs), least=least)


def many_documents(bench: Bench) -> Iterator[Finding]:
    """On generated text, so one corpus is enough."""
    runs = []
    for count in (10 * FEW, FEW):
        with passing(bench.scratch / "inputs") as inputs:
            measure([sys.executable, PROBES, "short", count, text := inputs / "short.txt"])
            flags = "--dedup", "near", "--shuffle", 0, "--max-memory", CAP
            runs.append(bench.once(build(text, bench.out, *flags)))
    what = f"`build --dedup near --shuffle 0` on {10 * FEW:,} short documents"
    yield compared(f"{what}: time against a tenth", *(run.seconds for run in runs), most=12)
    peak = peak_bytes(runs)
    figures = f"{format_size(peak)} against {format_size(CAP)}"
    yield Finding(f"{what}: memory against the cap", figures, peak / CAP, most=1)


PROPERTIES = (dedup, dedup_peers, many_documents)
