"""The threads, memory and scratch space that a job may use."""

import math
import os
import resource
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import field, replace
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

from tokenmill import limits
from tokenmill.errors import InputError, naming
from tokenmill.options import group, make, option
from tokenmill.runtime.progress import Reporter
from tokenmill.runtime.workdir import work_folder
from tokenmill.units import format_size, parse_size

_INTERPRETER_BYTES = 160_000_000  # Python with NumPy, Arrow and a tokenizer loaded
_THREAD_BYTES = 64_000_000  # the blocks that one thread has in flight, and a small table
_THREADS_PER_CPU = 2  # A second can work while the first waits for the disk. More only take memory.


@cache
def _cgroup_settings(name: str, old_controller: str = "") -> list[list[str]]:
    """A control group's setting, for this process's group and for each one above it."""
    settings = []
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if old_controller in controllers.split(","):
                for folder in (Path(group), *Path(group).parents):
                    with suppress(OSError):
                        path = Path(f"/sys/fs/cgroup/{old_controller}{folder}", name)
                        settings.append(path.read_text().split())
    return settings


def usable_cpus() -> int:
    """The CPUs that the process may use, given its affinity mask and its container's quota.

    PYTHON_CPU_COUNT overrules both, as it does in Python 3.13.
    """
    if (stated := os.environ.get("PYTHON_CPU_COUNT", "")).isdecimal() and int(stated):
        return min(int(stated), limits.THREADS)
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    old_quotas = zip(
        _cgroup_settings("cpu.cfs_quota_us", "cpu"),
        _cgroup_settings("cpu.cfs_period_us", "cpu"),
        strict=False,
    )
    quotas = [*_cgroup_settings("cpu.max"), *(quota + period for quota, period in old_quotas)]
    shares = [math.ceil(int(quota) / int(period)) for quota, period in quotas if quota.isdigit()]
    return min([count or 1, limits.THREADS, *shares])


def default_max_memory() -> int:
    """Three quarters of the least of physical memory, a container's limit and `ulimit -v`."""
    caps = [
        *_cgroup_settings("memory.max"),
        *_cgroup_settings("memory.limit_in_bytes", "memory"),
        [str(resource.getrlimit(resource.RLIMIT_AS)[0])],
    ]
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    usable = min([physical, *(int(cap) for (cap,) in caps if cap.isdigit())])
    return max(usable * 3 // 4, Runtime.SMALLEST_CAP)


@cache
def raise_malloc_threshold() -> None:
    """Once glibc has freed one large allocation, it keeps and reuses smaller ones.

    Without this, each block's buffers are faulted in afresh, at up to a quarter of the time.
    """
    bytes(20 * limits.MIB)


def _size(variable: str, default: int) -> int:
    with naming(variable):
        return parse_size(os.environ.get(variable, default))


@group("resources (none changes the result)")
class Runtime:
    SMALLEST_CAP: ClassVar[int] = 256_000_000

    scratch: Path  # for spills and copies; whoever makes the Runtime removes it
    threads: int = option(
        default_factory=usable_cpus, help="the most to use (default: one for each CPU)", metavar="N"
    )
    max_memory: int = option(
        default_factory=default_max_memory,
        help="such as 512MB (default: three quarters of what the process may use)",
        metavar="SIZE",
        is_size=True,
    )
    scheduler: str | None = option(
        default=None, help="count and encode on this Dask cluster", metavar="ADDRESS"
    )
    cpus: int = field(default_factory=usable_cpus)
    # About the text that one thread takes at a time, and one machine.
    block_bytes: int = field(default_factory=lambda: _size("TOKENMILL_BLOCK_BYTES", 4 * limits.MIB))
    piece_bytes: int = field(
        default_factory=lambda: _size("TOKENMILL_PIECE_BYTES", 32 * limits.MIB)
    )
    reporter: Reporter = field(default_factory=Reporter)
    output: Path | None = None  # where the job writes, which may lie within a folder of sources
    # The hashes of the files read so far, since one may serve both the tokenizer and a split.
    fingerprints: dict[object, str] = field(default_factory=dict, compare=False)
    # The rows that a Python program has given, by their names as sources.
    objects: dict[str, object] = field(default_factory=dict, compare=False)
    # The processes that run chat templates. They end when the runtime is dropped.
    renderers: dict[bytes, Any] = field(default_factory=dict, compare=False)

    def __post_init__(self) -> None:
        if not 1 <= self.threads <= limits.THREADS:
            raise InputError(f"--threads must be from 1 to {limits.THREADS}, not {self.threads}")
        if self.max_memory < self.SMALLEST_CAP:
            raise InputError(
                f"--max-memory {format_size(self.max_memory)} leaves no room beside Python and "
                f"its libraries; give at least {format_size(self.SMALLEST_CAP)}"
            )

    @property
    def budget(self) -> int:
        """The bytes left for the job's own tables and buffers."""
        return self.max_memory - _INTERPRETER_BYTES

    @property
    def workers(self) -> int:
        """The threads that the CPUs can run, and the budget can feed."""
        return min(self.threads, _THREADS_PER_CPU * self.cpus, self.budget // _THREAD_BYTES)

    def share(self, ways: int) -> "Runtime":
        """The runtime of one of several jobs that run side by side in this process."""
        memory = _INTERPRETER_BYTES + self.budget // ways
        return replace(self, threads=self.workers // ways, max_memory=memory)

    def scratch_file(self, suffix: str) -> Path:
        """A name that no other thread, worker or retry of a task will use."""
        return self.scratch / f"{os.urandom(8).hex()}{suffix}"


@contextmanager
def open_runtime(
    values: Mapping[str, Any], reporter: Reporter, output: Path | None = None
) -> Iterator[Runtime]:
    """The runtime that flags or keywords ask for, with a scratch folder beside `output`."""
    with work_folder(output) as scratch:
        yield make(Runtime, values, scratch=scratch, reporter=reporter, output=output)
