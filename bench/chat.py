"""Conversations and packing: against TRL, and at scale. The data is made from the corpus."""

import sys
from collections.abc import Iterator
from pathlib import Path

from findings import Bench, Finding, compared
from measuring import HERE, Command, build, measure, median_seconds, passing, peak_bytes, tokenmill

from tokenmill.units import format_size

PROBES = HERE / "chat_probes.py"
CONVERSATIONS, ROW = 50_000, 2048
DOCUMENTS, CAP = 10_000_000, 512_000_000


def conversations(bench: Bench) -> Iterator[Finding]:
    """TRL is slow, so it runs once."""
    with passing(bench.scratch / "inputs") as inputs:
        few, many, tokenizer = inputs / "few.jsonl", inputs / "many.jsonl", inputs / "tokenizer"
        for path, count in ((few, CONVERSATIONS), (many, 10 * CONVERSATIONS)):
            measure([sys.executable, PROBES, "write", bench.corpus, count, path])
        template = "--chat", "--chat-template", "chatml"
        measure(tokenmill("train", few, *template, "--vocab-size", 32_000, "-o", tokenizer))

        def packed(rows: Path) -> Command:
            flags = "--chat", "--tokenizer", tokenizer, "--pack", ROW
            return tokenmill("build", rows, *flags, "-o", bench.out)

        (ours,) = bench.in_turns(packed(few))
        tenfold = bench.once(packed(many))
        what = f"`build --chat --pack {ROW}` on {CONVERSATIONS:,} conversations"
        if bench.trl_python:
            theirs = bench.once([bench.trl_python, PROBES, "trl", few, tokenizer, ROW, bench.out])
            yield compared(f"{what}: TRL's time against ours", theirs.seconds, median_seconds(ours))
    peaks = tenfold.peak_bytes, peak_bytes(ours)
    figures = " against ".join(map(format_size, peaks))
    yield Finding(f"{what}: memory at ten times as many", figures, peaks[0] / peaks[1])


def packing(bench: Bench) -> Iterator[Finding]:
    with passing(bench.scratch / "inputs") as inputs:
        text = inputs / "short.txt"
        measure([sys.executable, HERE / "selection_probes.py", "short", DOCUMENTS, text])
        peak = bench.once(build(text, bench.out, "--pack", ROW, "--max-memory", CAP)).peak_bytes
    what = f"`build --pack {ROW}` on {DOCUMENTS:,} short documents: memory against the cap"
    yield Finding(what, f"{format_size(peak)} against {format_size(CAP)}", peak / CAP)


PROPERTIES = (conversations, packing)
