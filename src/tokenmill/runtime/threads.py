"""Threads for the kernel, which releases the interpreter lock."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from typing import Any, Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def run_in_order(
    items: Iterable[Item],
    work: Callable[[Item], Result],
    finish: Callable[[Result], Any],
    threads: int,
) -> None:
    """Calls `finish(work(item))` for each item: `work` on all threads, `finish` in order.

    Only a few results are ever waiting, and the error raised is that of the earliest item. The
    calling thread only waits, so Ctrl-C reaches it at once.
    """
    shared = _OrderedWork(items, work, finish, ahead=3 * threads)
    workers = [threading.Thread(target=shared.serve) for _ in range(threads)]
    try:
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
    finally:
        shared.stop()
    if shared.error is not None:
        raise shared.error


class _OrderedWork(Generic[Item, Result]):
    """Each thread takes an item, works on it, and then finishes whichever results are due."""

    def __init__(
        self,
        items: Iterable[Item],
        work: Callable[[Item], Result],
        finish: Callable[[Result], Any],
        ahead: int,
    ) -> None:
        self.error: BaseException | None = None
        self._items, self._work, self._finish = iter(items), work, finish
        self._taking = threading.Lock()
        self._room = threading.Semaphore(ahead)
        self._stopped = False
        self._taken = 0
        self._due = 0
        self._waiting: dict[int, Result | BaseException] = {}
        self._ordering = threading.Lock()

    def stop(self) -> None:
        self._stopped = True
        self._room.release()

    def serve(self) -> None:
        while self._room.acquire() and not self._stopped:
            try:
                with self._taking:
                    index, self._taken = self._taken, self._taken + 1
                    item = next(self._items)
                outcome: Result | BaseException = self._work(item)
            except StopIteration:
                break
            except BaseException as error:
                outcome, self._stopped = error, True
            self._finish_due(index, outcome)
            del outcome
        self.stop()  # wakes the next thread that waits for room

    def _finish_due(self, index: int, outcome: Result | BaseException) -> None:
        with self._ordering:
            if index != self._due:
                self._waiting[index] = outcome
                return
        while True:
            try:
                if isinstance(outcome, BaseException):
                    raise outcome
                self._finish(outcome)
            except BaseException as error:
                self.error = error
                self.stop()
                return
            self._room.release()
            with self._ordering:
                self._due += 1
                if self._due not in self._waiting:
                    return
                outcome = self._waiting.pop(self._due)


class ReadAhead(Generic[Item]):
    """The same items, made on a thread of their own while less than `room` is waiting."""

    def __init__(self, items: Iterable[Item], size_of: Callable[[Item], int], room: int) -> None:
        self._size_of, self._room = size_of, room
        self._waiting: deque[Item] = deque()
        self._changed = threading.Condition()
        self._is_over = False
        self._producer = Background(lambda: self._produce(items))

    def _produce(self, items: Iterable[Item]) -> None:
        with closing(self):
            for item in items:
                with self._changed:
                    self._waiting.append(item)
                    self._room -= self._size_of(item)
                    self._changed.notify_all()
                    self._changed.wait_for(lambda: self._room > 0 or self._is_over)
                    if self._is_over:
                        return

    def __iter__(self) -> Iterator[Item]:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._is_over)
                if not self._waiting:
                    break
                item = self._waiting.popleft()
                self._room += self._size_of(item)
                self._changed.notify_all()
            yield item
        self._producer.result()  # an error comes in its turn, after the items before it

    def close(self) -> None:
        with self._changed:
            self._is_over = True
            self._changed.notify_all()


class Background(Generic[Result]):
    """One call on a spare thread, beside a stage that keeps only one core busy."""

    def __init__(self, call: Callable[[], Result]) -> None:
        self._outcome: Result | BaseException
        self._thread = threading.Thread(target=self._run, args=(call,))
        self._thread.start()

    def _run(self, call: Callable[[], Result]) -> None:
        try:
            self._outcome = call()
        except BaseException as error:
            self._outcome = error

    def result(self) -> Result:
        self._thread.join()
        if isinstance(self._outcome, BaseException):
            raise self._outcome
        return self._outcome
