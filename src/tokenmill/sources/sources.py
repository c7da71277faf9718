"""Turns what the user names into sources: text on this machine that can be read twice."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from tokenmill.corpus.corpus import Corpus
from tokenmill.errors import EmptyError, InputError
from tokenmill.runtime.resources import Runtime
from tokenmill.sources.bundling import bundled
from tokenmill.sources.content import RemoteFile
from tokenmill.sources.finding import Finder, Found, left_out_notices
from tokenmill.sources.kinds import BINARY
from tokenmill.sources.source import HUB_PREFIX, USUAL_END_OF_TEXT, Reading, Source
from tokenmill.units import counted


def resolve(
    specs: Sequence[str],
    reading: Reading,
    runtime: Runtime,
    base: Path = Path(),
    end_of_text: str | None = USUAL_END_OF_TEXT,
    *,
    split: str | None = "train",
    columns: Sequence[str] | None = (),
    joins_text: bool = True,
) -> Corpus:
    """The sources, in the order given.

    From a dataset's folder it takes the files of `split`, or with None of every split. A copy that
    it makes keeps `columns` beside the text; None asks for whole rows, under any name and each file
    apart. Without `joins_text`, small text files stay apart too.
    """
    if not specs:
        raise InputError("no source is given")
    finder = Finder(reading, runtime, end_of_text, split)
    formats = Formats(reading)
    items = (item for spec in specs for item in _read(spec, base, finder, formats, columns))
    if columns is None:
        sources = [item.source(reading) if isinstance(item, Found) else item for item in items]
    else:
        sources = list(bundled(items, reading, end_of_text, joins_text))
    for notice in (*left_out_notices(finder.left_out), *formats.notices(specs)):
        runtime.reporter.notice(notice)
    return Corpus(sources)


class Formats:
    """Notes the formats that were met, to say where they and the options do not go together."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self.met: set[str] = set()
        self._resembling: Counter[str] = Counter()
        self._first: dict[str, str] = {}
        self._texts: Counter[str] = Counter()  # this and the next two: by what the user named
        self._first_text: dict[str, str] = {}
        self._with_rows: set[str] = set()

    def note(self, found: Found, spec: str) -> Found:
        self.met.add(found.kind.format)
        if found.kind.format == "text":
            self._texts[spec] += 1
            self._first_text.setdefault(spec, found.file.label)
        else:
            self._with_rows.add(spec)
        if resembles := found.kind.resembles:
            self._resembling[resembles] += 1
            self._first.setdefault(resembles, found.file.label)
        return found

    def notices(self, specs: Sequence[str]) -> Iterator[str]:
        for format, count in self._resembling.items():
            problem = (
                "is full of control characters, as a binary file is, but is read as plain text; "
                "convert it or leave it out, or give"
                if format == BINARY
                else "starts like rows of JSON, but is read as plain text, syntax and all; give "
                f"--input-format {format} for its rows, or"
            )
            named = _like(self._first[format], count)
            yield f"{named} {problem} --input-format text if that is meant"
        for spec, count in self._texts.items():
            if spec in self._with_rows:
                yield (
                    f"{_like(self._first_text[spec], count)} is read as plain text, beside the "
                    f"rows in {spec}; if it is not data, name the others by a glob"
                )
        reading, named = self._reading, specs[0] + (" and the others" if specs[1:] else "")
        if reading.column is not None and self.met == {"text"}:
            yield (
                f"--column is not used for {named}, read as plain text; for rows, say which kind "
                "with --input-format"
            )
        if reading.separator is not None and "text" not in self.met:
            yield f"--separator is not used for {named}, whose rows are documents already"
        if reading.quoting == "none" and not self.met & {"csv", "tsv"}:
            yield f"--quoting is not used for {named}, not read as CSV or TSV"


def _like(label: str, count: int) -> str:
    return f"{label} (like {counted(count - 1, 'more file')})" if count > 1 else label


def _read(
    spec: str, base: Path, finder: Finder, formats: Formats, columns: Sequence[str] | None
) -> Iterator[Found | Source]:
    reading, runtime = finder.reading, finder.runtime
    if spec.startswith(HUB_PREFIX):
        from tokenmill.sources import hub_sources, spooling

        named = hub_sources.on_hub(spec, finder)
        if isinstance(named, hub_sources.Streamed):
            formats.met.add("arrow")
            yield spooling.spool_streamed(named, reading, columns, runtime)
            return
        files, is_lines = named
    else:
        files, is_lines = finder.on_disk(spec, base), False

    def each() -> Iterator[Found]:
        for file in files:
            if reading.limit is None and isinstance(file.content, RemoteFile):
                file = file._replace(content=str(file.content.download()))
            for found in finder.opened(file):
                found = found.as_resembled() if columns is None else found
                yield formats.note(found.as_lines() if is_lines else found, spec)

    items: Iterator[Found | Source] = each()
    if reading.limit is not None:
        from tokenmill.sources.spooling import first_bytes

        items = first_bytes(each(), reading, finder.end_of_text, columns or (), runtime)
    if (first := next(items, None)) is None:
        raise EmptyError(f"{spec} is empty; name a source that holds text")
    yield first
    yield from items
