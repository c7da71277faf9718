"""Every string of a source, whatever its column."""

import re
from collections.abc import Iterator

from tokenmill.runtime.resources import Runtime
from tokenmill.sources.cutter import Boundaries, Cutter
from tokenmill.sources.formats import format_of
from tokenmill.sources.source import Source


def strings(source: Source, end_of_text: str | None, runtime: Runtime) -> Iterator[tuple[int, str]]:
    """Each with its row's number, from 0. A line of plain text counts as a row."""
    cutter = Cutter.within(runtime, Boundaries.without_tokenizer(end_of_text))
    ending = re.compile(re.escape(end_of_text) if end_of_text and not source.has_rows else "(?!)")
    for number, row in enumerate(format_of(source).whole_rows(source, cutter)):
        values = [row]
        while values:
            value = values.pop()
            if isinstance(value, str):
                yield from ((number, part) for part in ending.split(value) if part)
            elif isinstance(value, dict):
                values += reversed(value.values())
            elif isinstance(value, list | tuple):
                values += reversed(value)
