"""Progress and notices: how work that prints nothing itself is seen."""

import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from tokenmill.errors import with_keywords
from tokenmill.units import format_size, printable

Advance = Callable[[int], None]

_REDRAW_SECONDS = 0.2


class Reporter:
    """Hears of progress and notices. This one is silent."""

    shows_progress = False

    def notice(self, message: str) -> None:
        pass

    def stage(
        self, name: str, total: int | None = None, unit: str = "bytes"
    ) -> AbstractContextManager[Advance]:
        """Spans one stage of work, and gives the function that counts its progress."""
        if not self.shows_progress:
            return nullcontext(lambda done: None)
        draw = _terminal_bar if sys.stderr.isatty() else _notebook_line
        return draw(printable(name), total, unit)


class _PythonReporter(Reporter):
    def __init__(self, progress: bool) -> None:
        is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self.shows_progress = progress and is_watched
        self._said: dict[Any, Any] = {}

    def notice(self, message: str) -> None:
        # Under the name of a real file, Python would print a line of our source with it.
        warnings.warn_explicit(
            with_keywords(message), UserWarning, "tokenmill", 0, __name__, self._said
        )


def reporter_for(progress: bool | Reporter) -> Reporter:
    """For the `progress` keyword of a public call. The command line passes its own reporter."""
    return progress if isinstance(progress, Reporter) else _PythonReporter(progress)


@contextmanager
def _notebook_line(name: str, total: int | None, unit: str) -> Iterator[Advance]:
    """A notebook redraws a line after a carriage return, but has no cursor for a bar to move."""
    began = drawn = time.monotonic()
    reached = 0

    def draw(end: str = "") -> None:
        amount = format_size(reached) if unit == "bytes" else f"{reached:,} {unit}"
        share = f"{min(reached / total, 1):4.0%}" if total else ""
        sys.stderr.write(
            f"\r{name:<24} {share} {amount:>20} {time.monotonic() - began:7.1f} s{end}"
        )
        sys.stderr.flush()

    def advance(done: int) -> None:
        nonlocal reached, drawn
        reached += done
        if time.monotonic() > drawn + _REDRAW_SECONDS:
            drawn = time.monotonic()
            draw()

    draw()
    try:
        yield advance
        reached = max(reached, total or 0)
    finally:
        draw("\n")


@contextmanager
def _terminal_bar(name: str, total: int | None, unit: str) -> Iterator[Advance]:
    from rich import console, progress

    amounts = (
        [progress.DownloadColumn(), progress.TransferSpeedColumn()]
        if unit == "bytes"
        else [progress.MofNCompleteColumn(), progress.TextColumn(unit)]
    )
    with progress.Progress(
        progress.TextColumn("{task.description:<24}", markup=False),
        progress.BarColumn(bar_width=20),
        *amounts,
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        console=console.Console(stderr=True),
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(name, total=total)
        yield lambda done: bar.advance(task, done)
        reached = max(total or 0, bar.tasks[0].completed)
        bar.update(task, total=reached, completed=reached)
