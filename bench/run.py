"""Races tokenmill against its peers: whole processes, file to file, taking turns.

    python bench/run.py --peers-python peers/bin/python --work results books.txt code.txt

The first round also qualifies the peers. One that takes twice as long as the fastest so far is
stopped, and only those within 25% of the fastest go on. `report.py` renders the results.
"""

import hashlib
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import measuring
from findings import probe
from measuring import HERE, OURS, VOCAB_SIZE, Command, Run, attempt, measure, passing

ROW_JOBS = {"encode-parquet": "parquet", "encode-jsonl": "jsonl"}
JOBS = ("train", "encode", *ROW_JOBS, "build-no-verify", "build")
# The likely winner comes first, as it sets the patience for the rest.
TRAINERS = ("gigabpe", "gigatoken", "ffbpe", "rustbpe")
ENCODERS = ("gigatoken", "snaptokens", "fastokens", "tokenizers", "tiktoken")
BEST_KNOWN = {"tokenizers": "HF `tokenizers`", "tiktoken": "tiktoken"}  # these are never stopped

PATIENCE = 2.0
CONTENDER = 1.25
SAMPLE_BYTES = 4_000_000

Runs = dict[str, list[Run]]


@dataclass(frozen=True)
class Race:
    ours: dict[str, Command]  # by job
    peers: dict[str, Command]  # by name
    out: Path  # the folder that each command writes
    ranks_memory: bool = False
    check: Callable[[str], None] = lambda name: None  # looks at a finished run's output

    def run(self, name: str, patience: float | None = None) -> Run:
        with passing(self.out):
            # A peer that fails is a result. If tokenmill does, there is nothing to report.
            is_ours = name in self.ours
            run = measure(self.ours[name]) if is_ours else attempt(self.peers[name], patience)
            if run.outcome == "done":
                self.check(name)
        figures = f"{run.seconds:8.2f} s {run.peak_bytes / 1e6:6.0f} MB"
        print(f"  {name:16}{figures}  {run.outcome} {run.error}", file=sys.stderr)
        return run

    def rounds(self, count: int, all_peers: bool) -> Iterator[Runs]:
        """Gives the runs so far after each round."""
        runs = {job: [self.run(job)] for job in self.ours}
        first = {peer: self.run(peer) for peer in self.peers} if all_peers else self.qualify()
        runs |= {peer: [run] for peer, run in first.items()}
        yield runs
        times = {peer: run.seconds for peer, run in first.items() if run.outcome == "done"}
        going_on = [p for p in times if all_peers or times[p] <= CONTENDER * min(times.values())]
        for _ in range(count - 1):
            for name in (*self.ours, *going_on):
                runs[name].append(self.run(name))
            yield runs

    def qualify(self) -> dict[str, Run]:
        runs: dict[str, Run] = {}

        def finished() -> list[Run]:
            return [run for run in runs.values() if run.outcome == "done"]

        for peer in self.peers:
            patience = min((PATIENCE * run.seconds for run in finished()), default=None)
            runs[peer] = self.run(peer, None if peer in BEST_KNOWN else patience)
        # A stopped peer's memory is a lower bound, which matters only if it could be the least.
        for peer, run in sorted(runs.items(), key=lambda item: item[1].peak_bytes):
            is_open = self.ranks_memory and run.outcome == "stopped"
            if is_open and all(run.peak_bytes < other.peak_bytes for other in finished()):
                runs[peer] = self.run(peer)
        return runs


def array_digest(path: Path) -> str:
    """A hash of a .npy file that ignores the padding of its header."""
    with path.open("rb") as file:
        digest = hashlib.sha256(b"".join(file.readline().split()))
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def encoding_race(corpus: Path, tokenizer: Path, out: Path, peer: Command) -> Race:
    """A race in which every array must be the same as the first."""
    digests = set()

    def check(name: str) -> None:
        digests.add(array_digest(out / "ids.npy"))
        if len(digests) > 1:
            sys.exit(f"on {corpus.name}, the array from {name} differs from tokenmill's first")

    files = (corpus, tokenizer / "tokenizer.json", out / "ids.npy")
    peers: dict[str, Command] = {name: [*peer, "encode", name, *files] for name in ENCODERS}
    return Race({"encode": measuring.encode(corpus, tokenizer, out)}, peers, out, check=check)


def row_race(job: str, rows: Path, tokenizer: Path, out: Path, peer: Command) -> Race:
    """Against gigatoken, which alone has readers of its own."""
    digests = set()

    def check(name: str) -> None:
        digests.add(subprocess.check_output(list(map(str, probe("digest", out / "ids.npy")))))
        if len(digests) > 1:
            sys.exit(f"on {rows.name}, the ids from {name} differ from tokenmill's first")

    theirs = [*peer, "encode", "gigatoken", rows, tokenizer / "tokenizer.json", out / "ids.npy"]
    ours = {job: measuring.encode(rows, tokenizer, out)}
    return Race(ours, {"gigatoken": theirs}, out, check=check)


def check_encoders(corpus: Path, tokenizer: Path, out: Path, peer: Command) -> None:
    """Compares the arrays on the corpus's start, since a stopped peer leaves none of the whole."""
    sample = out.with_name(f"start-of-{corpus.name}")
    with corpus.open("rb") as file, sample.open("wb") as copy:
        for _ in range(4):  # in parts, to keep this process small
            copy.write(file.read(SAMPLE_BYTES // 4))
        copy.write(file.readline())
    race = encoding_race(sample, tokenizer, out, peer)
    for name in (*race.ours, *race.peers):
        if race.run(name).outcome != "done":
            sys.exit(f"{name} gave no array to compare")


def races(corpus: Path, jobs: list[str], scratch: Path, peer: Command) -> Iterator[Race]:
    out, tokenizer = scratch / "out", scratch / "tokenizer"
    measure(measuring.train(corpus, tokenizer))
    for job in filter(ROW_JOBS.__contains__, jobs):
        rows = scratch / f"rows.{ROW_JOBS[job]}"
        measure(probe("scored", ROW_JOBS[job], corpus, corpus.stat().st_size, rows))
        yield row_race(job, rows, tokenizer, out, peer)
        rows.unlink()
    if "encode" in jobs:
        print(f"{corpus.stem}: are the encoders' arrays identical?", file=sys.stderr)
        check_encoders(corpus, tokenizer, out, peer)
        yield encoding_race(corpus, tokenizer, out, peer)
    if "train" in jobs:
        trainers: dict[str, Command] = {
            name: [*peer, "train", name, corpus, VOCAB_SIZE] for name in TRAINERS
        }
        yield Race({"train": measuring.train(corpus, out)}, trainers, out, ranks_memory=True)
    builds = {
        job: measuring.build(corpus, out, *flags)
        for job, flags in (("build-no-verify", ["--no-verify"]), ("build", []))
        if job in jobs
    }
    if builds:
        yield Race(builds, {"gigatoken": [*peer, "build", corpus, VOCAB_SIZE, out / "ids"]}, out)


def main() -> None:
    parser = measuring.parser_for(__doc__, runs=3)
    measuring.add_choice(parser, "--jobs", JOBS)
    parser.add_argument("--all-peers", action="store_true", help="stop and drop no peer")
    args = parser.parse_args()
    results = measuring.Results(args.work, args.peers_python)
    for corpus in args.corpora:
        with measuring.scratch_in(args.work, corpus) as scratch:
            for race in races(corpus, args.jobs, scratch, [args.peers_python, HERE / "peers.py"]):
                print(f"{corpus.stem}: {', '.join(race.ours)}", file=sys.stderr)
                for runs in race.rounds(args.runs, args.all_peers):
                    peers = {name: runs[name] for name in race.peers}
                    for job in race.ours:
                        results.put(corpus, "jobs", job, {OURS: runs[job]} | peers)


if __name__ == "__main__":
    main()
