"""Timing calls that are too short to be processes. Both Pythons import this."""

import json
import timeit
from collections.abc import Callable
from itertools import islice


def print_seconds(**calls: Callable[[], object]) -> None:
    """Prints the time of one call of each, in the shape of tokenmill's `--json`."""
    seconds = {}
    for name, call in calls.items():
        count, total = timeit.Timer(call).autorange()
        seconds[name] = total / count
    print(json.dumps({"seconds": seconds}))


def short_texts(corpus: str) -> list[str]:
    with open(corpus, encoding="utf-8") as lines:
        return list(islice(filter(None, map(str.strip, lines)), 100_000))
