"""What removing copies and shuffling cost: against a plain build, against peers, and at scale."""

import sys
from collections.abc import Iterator
from pathlib import Path

from findings import Bench, Finding, compared
from measuring import HERE, build, measure, median_seconds, passing, peak_bytes

from tokenmill.units import format_size

PROBES = HERE / "selection_probes.py"
FLAGS = ("--shuffle 0", "--dedup exact", "--dedup near")
PEERS = {"rensa": 100_000_000, "datatrove": 3_000_000}  # the bytes that each is given
FEW, CAP = 2_000_000, 512_000_000


def selecting(bench: Bench) -> Iterator[Finding]:
    runs = bench.in_turns(*(build(bench.corpus, bench.out, *f.split()) for f in ("", *FLAGS)))
    plain, *others = map(median_seconds, runs)
    for flags, seconds in zip(FLAGS, others, strict=True):
        yield compared(f"`build {flags}`: time against plain", seconds, plain)


def dedup_peers(bench: Bench) -> Iterator[Finding]:
    """The peers are slow, so they run once, on the corpus's start. Only ours also encodes."""
    for peer, size in PEERS.items():
        with passing(bench.scratch / "inputs") as inputs:
            text = _copy_start(bench.corpus, size, inputs / "start.txt")
            theirs = bench.once([bench.peers_python, PROBES, peer, text, bench.out])
            (ours,) = bench.in_turns(bench.job("encode", text, "--dedup", "near"))
        what = f"`--dedup near`, up to the first {format_size(size)}: {peer}'s time against ours"
        yield compared(what, theirs.seconds, median_seconds(ours))


def _copy_start(corpus: Path, size: int, path: Path) -> Path:
    with corpus.open("rb") as whole, path.open("wb") as copy:
        for _ in range(100):  # in parts, to keep this process small
            copy.write(whole.read(size // 100))
        copy.write(whole.readline())
    return path


def many_documents(bench: Bench) -> Iterator[Finding]:
    """On generated text, so one corpus is enough."""
    runs = []
    for count in (10 * FEW, FEW):
        with passing(bench.scratch / "inputs") as inputs:
            measure([sys.executable, PROBES, "short", count, text := inputs / "short.txt"])
            flags = "--dedup", "near", "--shuffle", 0, "--max-memory", CAP
            runs.append(bench.once(build(text, bench.out, *flags)))
    what = f"`build --dedup near --shuffle 0` on {10 * FEW:,} short documents"
    yield compared(f"{what}: time against a tenth", *(run.seconds for run in runs))
    peak = peak_bytes(runs)
    figures = f"{format_size(peak)} against {format_size(CAP)}"
    yield Finding(f"{what}: memory against the cap", figures, peak / CAP)


PROPERTIES = (selecting, dedup_peers, many_documents)
