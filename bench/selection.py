"""What filtering, removing copies and shuffling cost, against plain builds and against peers."""

import json
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path

from findings import Bench, Finding, compared
from measuring import HERE, build, measure, median_seconds, passing, peak_bytes
from selection_probes import EOT

from tokenmill.build.recipe import BUNDLED
from tokenmill.units import format_size

PROBES = HERE / "selection_probes.py"
FLAGS = ("--shuffle 0", "--dedup exact", "--dedup near")
PEERS = {"rensa": 100_000_000, "datatrove": 3_000_000}  # the bytes that each is given
ROWS_BYTES, GOPHER_BYTES = 100_000_000, 2_000_000  # the second is datatrove's share
FEW, CAP = 2_000_000, 512_000_000


def selecting(bench: Bench) -> Iterator[Finding]:
    runs = bench.in_turns(*(build(bench.corpus, bench.out, *f.split()) for f in ("", *FLAGS)))
    plain, *others = map(median_seconds, runs)
    for flags, seconds in zip(FLAGS, others, strict=True):
        yield compared(f"`build {flags}`: time against plain", seconds, plain)


def near_copies_in_rows(bench: Bench) -> Iterator[Finding]:
    with passing(bench.scratch / "inputs") as inputs:
        rows = _rows(bench.corpus, ROWS_BYTES, 350, inputs)
        runs = bench.in_turns(build(rows, bench.out, "--dedup", "near"), build(rows, bench.out))
    what = "`build --dedup near` on JSONL rows of 350 characters: time against plain"
    yield compared(what, *map(median_seconds, runs))


def gopher_rules(bench: Bench) -> Iterator[Finding]:
    """Ours also encodes, and its start counts. datatrove is timed once its filters are ready."""
    conditions = tomllib.loads((BUNDLED / "mixture.toml").read_text())["corpus"]["web"]["where"]
    flags = [f"--where={condition}" for condition in conditions if condition.startswith("text.")]
    with passing(bench.scratch / "inputs") as inputs:
        rows = _rows(bench.corpus, GOPHER_BYTES, 3000, inputs)
        measure([bench.peers_python, PROBES, "gopher", rows, inputs])
        theirs = rows.stat().st_size / float((inputs / "seconds").read_text()) / 1e6
        rows = _rows(bench.corpus, ROWS_BYTES, 3000, inputs)
        (runs,) = bench.in_turns(bench.job("encode", rows, *flags))
        ours = rows.stat().st_size / median_seconds(runs) / 1e6
    what = "The Gopher and FineWeb rules on JSONL rows: our speed against datatrove's"
    yield Finding(what, f"{ours:.3g} MB/s against {theirs:.3g} MB/s", ours / theirs)


def _rows(corpus: Path, size: int, length: int, folder: Path) -> Path:
    """The corpus's start, as rows of `length` characters."""
    with corpus.open(encoding="utf-8") as text, (path := folder / "rows.jsonl").open("wb") as rows:
        while rows.tell() < size and (part := text.read(length)):
            rows.write(json.dumps({"text": part.replace(EOT, "")}, ensure_ascii=False).encode())
            rows.write(b"\n")
    return path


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


PROPERTIES = (selecting, near_copies_in_rows, gopher_rules, dedup_peers, many_documents)
