"""Results on standard output; progress, notices and errors on standard error."""

import json
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from tokenmill.runtime.progress import Advance, Reporter
from tokenmill.units import printable


class Console(Reporter):
    def __init__(self, *, quiet: bool = False, as_json: bool = False) -> None:
        self.quiet = quiet
        self.as_json = as_json
        self.shows_progress = not quiet and sys.stderr.isatty()
        self.seconds: dict[str, float] = {}  # by stage
        self._said: set[str] = set()
        self._began = time.perf_counter()

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self._began

    def error(self, message: str) -> None:
        print(f"error: {printable(message)}", file=sys.stderr)

    def notice(self, message: str) -> None:
        if not self.quiet and message not in self._said:
            self._said.add(message)
            print(f"note: {printable(message)}", file=sys.stderr)

    def result(self, lines: list[str], data: Mapping[str, object]) -> None:
        """Prints `lines` for people or, under --json, `data` for programs."""
        if self.as_json:
            print(json.dumps(data, indent=1))
        elif not self.quiet:
            print("\n".join(map(printable, lines)))

    @contextmanager
    def stage(self, name: str, total: int | None = None, unit: str = "bytes") -> Iterator[Advance]:
        began = time.perf_counter()
        with super().stage(name, total, unit) as advance:
            yield advance
        self.seconds[name] = round(self.seconds.get(name, 0) + time.perf_counter() - began, 3)
