"""Measures how tokenmill scales, and how its paths compare with one another.

    python bench/properties.py --peers-python peers/bin/python --work results --only scale code.txt

Each finding is a ratio of medians. `scale` needs disk space for twenty times the
corpus, and `cliffs` for several GB. `report.py` renders the results.
"""

import shlex
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import chat
import families
import formats
import loading
import measuring
import selection
import training
from findings import Bench, Finding, compared, probe
from measuring import HERE, build, encode, measure, median_seconds, passing, train
from probes import CLIFFS

from tokenmill.units import format_size, parse_size

MAKE_THEIR_OWN_TEXT = ("cliffs", "many_documents", "conversations", "packing")
JOBS = ("train", "encode")
PHRASE = "in the same way"
SHORT_TEXT = "Once upon a time, there was a little girl who didn't like 3 things."


def scale(bench: Bench) -> Iterator[Finding]:
    with passing(bench.scratch / "inputs") as inputs:
        tenfold = inputs / "tenfold.txt"
        with tenfold.open("wb") as copy, bench.corpus.open("rb") as file:
            for _ in range(10):
                file.seek(0)
                shutil.copyfileobj(file, copy)
        for job in JOBS:
            both = bench.in_turns(bench.job(job, tenfold), bench.job(job, bench.corpus))
            yield compared(f"`{job}`, ten times the text: time", *map(median_seconds, both))
            large, small = map(measuring.peak_bytes, both)
            figures = f"{format_size(large)} against {format_size(small)}"
            yield Finding(f"`{job}`, ten times the text: memory", figures, large / small)


def sources(bench: Bench) -> Iterator[Finding]:
    for kind in ("gz", "jsonl", "parquet"):
        with passing(bench.scratch / "inputs") as inputs:
            packed = inputs / f"corpus.{kind}"
            measure(probe("pack", kind, bench.corpus, packed))
            for job in JOBS:
                runs = bench.in_turns(
                    bench.job(job, packed),
                    bench.job(job, bench.corpus),
                    probe("unpack", kind, packed),
                )
                seconds, plain, unpacking = map(median_seconds, runs)
                what = f"`{job}` from `.{kind}`: time against plain text or unpacking alone"
                figures = f"{seconds:.3g} s against {plain:.3g} s or {unpacking:.3g} s"
                yield Finding(what, figures, seconds / max(plain, unpacking))


def cliffs(bench: Bench) -> Iterator[Finding]:
    """One run each: a cliff is a factor of ten, which no noise hides."""
    sizes = (bench.cliff_bytes, bench.cliff_bytes // 10)
    for kind in CLIFFS:
        seconds: dict[str, list[float]] = {"train": [], "encode": []}
        for size in sizes:
            with passing(bench.scratch / "inputs") as inputs:
                text, tokenizer = inputs / "cliff.txt", inputs / "tokenizer"
                measure(probe("cliff", kind, size, text))
                seconds["train"].append(measure(train(text, tokenizer)).seconds)
                seconds["encode"].append(bench.once(encode(text, tokenizer, bench.out)).seconds)
        for job, both in seconds.items():
            what = f"`{job}` on {kind}: time for {' against '.join(map(format_size, sizes))}"
            yield compared(what, *both)


def short(bench: Bench) -> Iterator[Finding]:
    for step, text, what in (
        ("short", SHORT_TEXT, "`Tokenizer.encode` on one sentence: time against tiktoken"),
        ("many", bench.corpus, "`encode_batch` on 100,000 lines: time against HF `tokenizers`"),
    ):
        arguments = (step, bench.tokenizer / "tokenizer.json", text, "--json")
        peer = [bench.peers_python, HERE / "peers.py", *arguments]
        both = bench.in_turns(probe(*arguments), peer)
        yield compared(what, *(median_seconds(runs, "call") for runs in both))


def rebuild(bench: Bench) -> Iterator[Finding]:
    first, again = [], []
    for _ in range(bench.runs):
        with passing(bench.out):
            first.append(measure(build(bench.corpus, bench.out)))
            again.append(measure(build(bench.corpus, bench.out)))
    what = "an unchanged `build`: time against the first"
    yield compared(what, median_seconds(again), median_seconds(first))


def find(bench: Bench) -> Iterator[Finding]:
    with passing(bench.scratch / "inputs") as dataset:
        measure(build(bench.corpus, dataset, "--no-verify"))
        ours = [sys.executable, "-m", "tokenmill", "find", dataset, PHRASE]
        decode = shlex.join([sys.executable, "-m", "tokenmill", "decode", str(dataset)])
        both = bench.in_turns(ours, ["sh", "-c", f"{decode} | grep -F {shlex.quote(PHRASE)}"])
    yield compared("`find`: time against `decode` piped into `grep`", *map(median_seconds, both))


def append(bench: Bench) -> Iterator[Finding]:
    with passing(bench.scratch / "inputs") as inputs:
        added = inputs / "added.txt"
        with bench.corpus.open("rb") as file, added.open("wb") as copy:
            while copy.tell() < bench.corpus.stat().st_size // 50:
                copy.write(file.readline())
        fixed = ("--tokenizer-train", bench.corpus, "--no-verify")
        grown = build(bench.corpus, bench.out, "--train", added, *fixed)
        again, fresh = [], []
        for _ in range(bench.runs):
            with passing(bench.out):
                measure(build(bench.corpus, bench.out, *fixed))
                again.append(measure(grown))
            fresh.append(bench.once(grown))
    what = "`build --no-verify` after adding 2%: time against afresh"
    yield compared(what, median_seconds(again), median_seconds(fresh))


PROPERTIES: dict[str, Callable[[Bench], Iterator[Finding]]] = {
    check.__name__: check
    for check in (
        scale,
        sources,
        *formats.PROPERTIES,
        short,
        rebuild,
        find,
        *selection.PROPERTIES,
        append,
        *loading.PROPERTIES,
        *chat.PROPERTIES,
        *training.PROPERTIES,
        *families.PROPERTIES,
        cliffs,
    )
}


def main() -> None:
    parser = measuring.parser_for(__doc__, runs=3)
    measuring.add_choice(parser, "--only", PROPERTIES)
    parser.add_argument("--cliff-size", type=parse_size, default="100MB", help="(100MB)")
    parser.add_argument("--trl-python", type=Path, help="a Python with requirements-trl.txt")
    args = parser.parse_args()
    results = measuring.Results(args.work, args.peers_python)
    for corpus in args.corpora:
        with measuring.scratch_in(args.work, corpus) as scratch:
            bench = Bench(
                corpus, scratch, args.runs, args.peers_python, args.cliff_size, args.trl_python
            )
            for name in args.only:
                if name in MAKE_THEIR_OWN_TEXT and corpus != args.corpora[0]:
                    continue
                findings = []
                for finding in PROPERTIES[name](bench):
                    findings.append(finding)
                    results.put(corpus, "properties", name, findings)
                    print(f"{corpus.stem}: {finding}", file=sys.stderr)


if __name__ == "__main__":
    main()
