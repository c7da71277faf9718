"""Running things in parallel. The kernel releases the interpreter lock, so threads will do."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_AHEAD_PER_THREAD = 2


def ordered_map(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """Like `map`, on several threads. Only a few results are ever waiting."""
    if threads <= 1:
        yield from map(work, items)
        return
    pool = ThreadPoolExecutor(threads)
    try:
        yield from in_order(
            lambda item: pool.submit(work, item), items, _AHEAD_PER_THREAD * threads
        )
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def in_order(
    submit: Callable[[Item], "Future[Result]"], items: Iterable[Item], ahead: int
) -> Iterator[Result]:
    """The results in the items' order. The error raised is that of the earliest item."""
    pending: deque[Future[Result]] = deque()
    for future in _submitted(submit, items):
        pending.append(future)
        while pending and (len(pending) >= ahead or pending[0].done()):
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def _submitted(
    submit: Callable[[Item], "Future[Result]"], items: Iterable[Item]
) -> Iterator["Future[Result]"]:
    """An error in making the items waits its turn too."""
    try:
        yield from map(submit, items)
    except Exception as error:
        failed: Future[Result] = Future()
        failed.set_exception(error)
        yield failed


class Turns:
    """Lets a short part of some tasks of `ordered_map` run in their order, each on its own thread.

    The tasks start in order, so none waits for one that has not started.
    """

    def __init__(self) -> None:
        self._last: threading.Event | None = None

    def next(self) -> AbstractContextManager[None]:
        """Ask in the tasks' order. Every task must enter its turn, or the later ones never will."""
        before, self._last = self._last, threading.Event()
        return _turn(before, self._last)


@contextmanager
def _turn(before: threading.Event | None, done: threading.Event) -> Iterator[None]:
    if before:
        before.wait()
    try:
        yield
    finally:
        done.set()


def in_background(call: Callable[[], Result]) -> "Future[Result]":
    """One call on a spare thread, beside a stage that leaves a core idle."""
    pool = ThreadPoolExecutor(1)
    future = pool.submit(call)
    pool.shutdown(wait=False)
    return future
