"""The one seam between a job and where it runs: in this thread, on groups of threads, or on Dask.

A job is a function of (task, runtime, advance). It reads sources and writes files in
`runtime.scratch`, and returns only their names and a few numbers.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from tokenmill.errors import InputError, TokenmillError
from tokenmill.runtime.progress import Advance, Reporter
from tokenmill.runtime.resources import Runtime
from tokenmill.runtime.threads import in_order

Task = TypeVar("Task")
Result = TypeVar("Result")

_THREADS_PER_STREAM = 2  # about as many as one stream of gzip or Parquet keeps busy
_GROUP_BYTES = 320_000_000  # a group also has its reader's buffers, and its results are copied
_CONNECT_SECONDS = 15


class Executor(NamedTuple):
    runtime: Runtime
    slots: int = 1  # tasks that run at once
    submit: Callable[..., Any] | None = None  # gives a future; None runs tasks in this thread
    task_runtime: Runtime | None = None

    @property
    def shares_out(self) -> bool:
        return self.submit is not None

    def run(
        self,
        job: Callable[[Task, Runtime, Advance], Result],
        tasks: Sequence[Task],
        advance: Advance,
    ) -> Iterator[Result]:
        """The tasks' results, in order. Few are started ahead, so their files do not pile up."""
        if self.submit is None:
            yield from (job(task, self.runtime, advance) for task in tasks)
            return
        submit = partial(self.submit, _run_elsewhere, job, self.task_runtime)
        for result, log in in_order(submit, tasks, 2 * self.slots + 1):
            advance(log.done)
            for notice in log.notices:
                self.runtime.reporter.notice(notice)
            yield result


class _Log(Reporter):
    def __init__(self) -> None:
        self.notices: list[str] = []
        self.done = 0

    def notice(self, message: str) -> None:
        self.notices.append(message)

    def advance(self, done: int) -> None:
        self.done += done


def _run_elsewhere(
    job: Callable[[Task, Runtime, Advance], Result], runtime: Runtime, task: Task
) -> tuple[Result, _Log]:
    log = _Log()
    return job(task, replace(runtime, reporter=log), log.advance), log


@contextmanager
def open_executor(runtime: Runtime, streams: int) -> Iterator[Executor]:
    """The executor for input of which `streams` pieces can each be read by only one thread."""
    groups = min(runtime.workers // _THREADS_PER_STREAM, runtime.budget // _GROUP_BYTES, streams)
    if runtime.scheduler is not None:
        with _dask_executor(runtime, runtime.scheduler) as executor:
            yield executor
    elif groups > 1:
        pool = ThreadPoolExecutor(groups)
        try:
            yield Executor(runtime, groups, pool.submit, runtime.share(groups))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
    else:
        yield Executor(runtime)


def _can_see(folder: Path) -> bool:
    return folder.is_dir()


@contextmanager
def _dask_executor(runtime: Runtime, address: str) -> Iterator[Executor]:
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise InputError(
            '--scheduler needs Dask; install the extra: pip install ".[dask]"'
        ) from None

    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except ValueError as error:
        raise InputError(
            f"--scheduler {address} is no address such as tcp://HOST:8786: {error}"
        ) from None
    except OSError:
        raise TokenmillError(f"no Dask scheduler answers at {address}; is it running?") from None
    with client:
        if not client.nthreads():
            runtime.reporter.notice(f"waiting for a worker to join {address}")
            client.wait_for_workers(1)
        scratch = runtime.scratch.absolute()
        for worker, sees in client.run(_can_see, scratch, on_error="ignore").items():
            if not sees:
                raise TokenmillError(
                    f"the worker {worker} cannot see {scratch}; sources and output must be on "
                    "storage that every machine mounts at the same path"
                )
        workers = client.scheduler_info(n_workers=-1)["workers"].values()
        slots = sum(worker["nthreads"] for worker in workers)
        # Dask pauses a worker at 80% of its limit.
        memory = min(
            min(runtime.max_memory, (w["memory_limit"] or 1 << 62) * 3 // 5) // w["nthreads"]
            for w in workers
        )
        each = Runtime(
            scratch,
            threads=1,
            max_memory=max(memory, Runtime.SMALLEST_CAP),
            block_bytes=runtime.block_bytes,
            piece_bytes=runtime.piece_bytes,
        )
        try:
            yield Executor(runtime, slots, partial(client.submit, pure=False), each)
        except (KilledWorker, CancelledError) as error:
            raise TokenmillError(
                f"the Dask cluster lost a task ({error}); rerun to go on"
            ) from None
