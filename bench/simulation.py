"""The time that a traced command would take with a core for each of its threads.

A phase ends no sooner than its work shared out evenly, nor than anything that one thread must do:
the main thread's ordered work, the longest task, the most held lock, or its share of the time under
the interpreter lock. To that come the growth of shared tables, and one task for the last threads to
finish. It cannot see memory bandwidth, the disk, the system's own locks, or the cost of handing a
lock from one core to another.
"""

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from measuring import HERE, Command, measure

Trace = list[dict[str, Any]]


def trace(command: Command, threads: int, path: Path, *, on_one_core: bool = False) -> Trace:
    arguments = command[command.index("tokenmill") + 1 :]
    pinned = ["taskset", "--cpu-list", min(os.sched_getaffinity(0))] if on_one_core else []
    measure([*pinned, sys.executable, HERE / "tracing.py", path, *arguments, "--threads", threads])
    phases: Trace = json.loads(path.read_text())
    return phases


def phase_seconds(phases: Trace, cores: int, locked_seconds: float) -> Iterator[tuple[float, str]]:
    """Each phase's time, and what bounds it. `locked_seconds` are under the interpreter lock."""
    tasks = sum(phase["tasks"] for phase in phases) or 1
    for phase in phases:
        seconds, bound = max(
            ((phase["total"] - phase["growth"]) / cores, "the cores"),
            (phase["main"], "the main thread"),
            (phase["longest_task"], "one task"),
            (phase["longest_lock"], "a lock"),
            (locked_seconds * phase["tasks"] / tasks, "the interpreter lock"),
        )
        ending = 0 if bound == "one task" else phase["usual_task"] * (phase["tasks"] > cores)
        yield seconds + phase["growth"] + ending, f"{phase['name']}: {bound}"


def seconds_on(phases: Trace, cores: int, locked_seconds: float) -> float:
    return sum(seconds for seconds, _ in phase_seconds(phases, cores, locked_seconds))


def cpu_seconds(phases: Trace) -> float:
    return float(sum(phase["total"] for phase in phases))
