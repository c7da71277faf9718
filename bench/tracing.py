"""Runs one command, and notes where its CPU time goes: tracing.py TRACE.json COMMAND...

The run is divided into phases, at the start and the end of each stage. Each thread is timed by its
own CPU clock, so 64 threads can be traced on two cores. `simulation.py` reads the result.
"""

import json
import os
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from tokenmill import _kernel, cli
from tokenmill.cli.console import Console
from tokenmill.runtime.threads import Turns
from tokenmill.tokenized import npy

phases: list[dict[str, Any]] = []
tasks: list[float] = []
locks: Counter[object] = Counter()  # the seconds for which each was held


def clocks() -> tuple[float, float, float]:
    return time.process_time(), time.thread_time(), _kernel.exclusive_seconds()


began = 0.0, 0.0, 0.0  # The clocks have run since the process started.


def end_phase(name: str) -> None:
    global began
    now = clocks()
    total, main, growth = (after - before for before, after in zip(began, now, strict=True))
    phases.append(
        {
            "name": name,
            "total": total,
            "main": main,
            "growth": growth,
            "tasks": len(tasks),
            "usual_task": sorted(tasks)[len(tasks) * 9 // 10] if tasks else 0,
            "longest_task": max(tasks, default=0),
            "longest_lock": max(locks.values(), default=0),
        }
    )
    began = now
    tasks.clear()
    locks.clear()


@contextmanager
def holding(lock: object) -> Iterator[None]:
    start = time.thread_time()
    yield
    locks[lock] += time.thread_time() - start


def instrument(is_crowded: bool) -> None:
    submit, stage, next_turn = ThreadPoolExecutor.submit, Console.stage, Turns.next
    write_at = _kernel.write_at

    def timed(call: Callable[..., Any], *arguments: Any) -> Any:
        start = time.thread_time()
        try:
            return call(*arguments)
        finally:
            tasks.append(time.thread_time() - start)

    @contextmanager
    def phase(console: Console, name: str, *arguments: Any) -> Iterator[Any]:
        is_main = threading.current_thread() is threading.main_thread()
        if is_main:
            end_phase(f"before {name}")
        with stage(console, name, *arguments) as advance:
            yield advance
        if is_main:
            end_phase(name)

    @contextmanager
    def held(turns: Turns, turn: Any) -> Iterator[None]:
        with turn, holding(turns):
            yield

    def write(path: bytes, offset: int, data: Any, is_mapped: bool) -> None:
        with holding(object() if is_mapped else path):
            write_at(path, offset, data, is_mapped)

    ThreadPoolExecutor.submit = lambda pool, *call: submit(pool, timed, *call)
    Console.stage = phase
    Turns.next = lambda turns: held(turns, next_turn(turns))
    _kernel.write_at = write
    if is_crowded:  # On so many real cores nearly every write is mapped, which costs more.
        npy.QUEUED_WRITERS = 0


def main() -> None:
    trace, *command = sys.argv[1:]
    threads = os.environ["PYTHON_CPU_COUNT"] = command[command.index("--threads") + 1]
    instrument(int(threads) > npy.QUEUED_WRITERS)
    cli.tune_interpreter()
    status = cli.main(command)
    end_phase("end")
    with open(trace, "w") as file:
        json.dump(phases, file, indent=1)
    sys.stdout.flush()
    os._exit(status)


if __name__ == "__main__":
    main()
