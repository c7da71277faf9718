"""Timing whole processes, and the file that keeps the results.

A child starts with its parent's high-water mark of memory. So whatever imports this module must
stay small: no NumPy, no tokenizer, no file held whole.
"""

import argparse
import json
import os
import platform
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from tokenmill import __version__
from tokenmill.runtime import files
from tokenmill.runtime.resources import usable_cpus

Command = Sequence[object]

HERE = Path(__file__).parent
VOCAB_SIZE = 32_000
OURS = "tokenmill"


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_bytes: int  # resident, mapped pages included
    outcome: Literal["done", "stopped", "failed"]
    stages: dict[str, float] = field(default_factory=dict)  # seconds, as the process gave them
    error: str = ""


def attempt(command: Command, patience: float | None = None) -> Run:
    """Runs a process to its end, or until `patience` seconds have passed."""
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        began = time.perf_counter()
        child = subprocess.Popen([*map(str, command)], stdout=output, stderr=errors)
        timer = threading.Timer(patience or 0, os.kill, (child.pid, signal.SIGKILL))
        timer.daemon = True
        if patience:
            timer.start()
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - began
        timer.cancel()
        child.returncode = os.waitstatus_to_exitcode(status)
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        if child.returncode and patience and seconds >= patience:
            return Run(patience, peak, "stopped")
        if child.returncode:
            errors.seek(0)
            last_line = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
            return Run(seconds, peak, "failed", error=f"status {child.returncode}: {last_line}")
        output.seek(0)
        stages = json.load(output)["seconds"] if "--json" in command else {}
        return Run(seconds, peak, "done", stages)


def measure(command: Command) -> Run:
    """Runs a process that must succeed."""
    run = attempt(command)
    if run.outcome != "done":
        sys.exit(f"`{' '.join(map(str, command))}` ended with {run.error}")
    return run


def median_seconds(runs: Iterable[Run], stage: str | None = None) -> float:
    return statistics.median(run.stages[stage] if stage else run.seconds for run in runs)


def peak_bytes(runs: Iterable[Run]) -> int:
    return max(run.peak_bytes for run in runs)


def tokenmill(*args: object) -> Command:
    return [sys.executable, "-m", "tokenmill", *args, "--json"]


def train(corpus: Path, out: Path, *flags: object, size: int = VOCAB_SIZE) -> Command:
    return tokenmill("train", corpus, "--vocab-size", size, "-o", out, *flags)


def encode(corpus: Path, tokenizer: Path, out: Path, *flags: object) -> Command:
    return tokenmill("encode", corpus, "--tokenizer", tokenizer, "-o", out / "ids.npy", *flags)


def build(corpus: Path, out: Path, *flags: object) -> Command:
    return tokenmill(
        "build", "--train", corpus, "--name", "bench", "--vocab-size", VOCAB_SIZE, "-o", out, *flags
    )


@contextmanager
def passing(folder: Path) -> Iterator[Path]:
    """A new folder that lasts for the block. It is made and removed outside any timing."""
    folder.mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder)


@contextmanager
def scratch_in(work: Path, corpus: Path) -> Iterator[Path]:
    """A folder for the runs on one corpus, which is read once so that no run meets a cold disk."""
    files.sha256(corpus)
    with tempfile.TemporaryDirectory(dir=work) as scratch:
        yield Path(scratch)


def parser_for(description: str | None, runs: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("corpora", nargs="+", type=_file, metavar="CORPUS", help="UTF-8, with <|endoftext|>")
    add("--peers-python", type=_file, required=True, help="a Python with requirements.txt")
    add("--work", type=Path, required=True, help="a folder for the results and for scratch files")
    add("--runs", type=int, default=runs, choices=range(1, 100), metavar="N", help=f"({runs})")
    return parser


def add_choice(parser: argparse.ArgumentParser, flag: str, known: Iterable[str]) -> None:
    """A flag that picks some of the names, between commas. Without it, all are picked."""
    names = list(known)

    def pick(text: str) -> list[str]:
        if not set(text.split(",")) <= set(names):
            raise argparse.ArgumentTypeError(f"choose from {','.join(names)}")
        return text.split(",")

    parser.add_argument(flag, type=pick, default=names, help=f"some of {','.join(names)}")


def _file(text: str) -> Path:
    if not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"{text}: no such file")
    return Path(text).absolute()


class Results:
    """`results.json`, saved at each change. A rerun on the same setup replaces only its part."""

    def __init__(self, work: Path, peers_python: Path) -> None:
        self.path = work / "results.json"
        self.tree: dict[str, Any] = {"setup": _setup(peers_python), "corpora": {}}
        work.mkdir(parents=True, exist_ok=True)
        if self.path.exists():
            earlier = json.loads(self.path.read_text())
            if earlier["setup"] != self.tree["setup"]:
                sys.exit(f"{self.path} is from other hardware or versions; choose another --work")
            self.tree = earlier

    def put(self, corpus: Path, part: str, name: str, value: object) -> None:
        entry = self.tree["corpora"].setdefault(corpus.stem, {"jobs": {}, "properties": {}})
        entry["bytes"] = corpus.stat().st_size
        entry[part][name] = value
        with files.writing(self.path) as partial:
            partial.write_text(json.dumps(self.tree, indent=1, default=vars))


def _setup(peers_python: Path) -> dict[str, object]:
    cpu = platform.machine()
    if sys.platform == "linux":
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        cpu = next((line.partition(": ")[2] for line in lines if "model name" in line), cpu)
    versions = subprocess.check_output([peers_python, HERE / "peers.py", "versions"])
    return {
        "cpu": cpu,
        "cores": usable_cpus(),
        "memory_bytes": os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"),
        "system": f"{platform.system()} {platform.machine()}",
        "versions": {"Python": platform.python_version(), OURS: __version__} | json.loads(versions),
    }
