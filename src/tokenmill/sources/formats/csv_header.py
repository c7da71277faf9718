"""What the start of a CSV or TSV file shows: its header, its dialect, and how its rows look."""

import csv
import re
from collections.abc import Sequence
from typing import NamedTuple

from tokenmill import _kernel, limits
from tokenmill.errors import InputError
from tokenmill.sources.formats.rows import match_column
from tokenmill.sources.source import Source
from tokenmill.sources.views import View, text_start

NUMBER, WORD, PHRASE = range(3)  # the shapes of a cell, of which each admits those before it

_HEADER_BYTES = 1 << 16
_SAMPLE_ROWS = 200
_TITLE_ROWS = 30
_TSV_CELL = re.compile(rb'"((?:[^"]+|"")*)"?|([^\t\r\n]+)')


class Dialect(NamedTuple):
    """src/kernel/rows/csv_outline.hpp explains the fields."""

    delimiter: str
    is_quoted: bool
    is_spaced: bool = False
    width: int = 0
    header: bytes = b""
    reasons: str = ""

    def outline(self, data: bytes, is_last: bool) -> _kernel.CsvOutline:
        return _kernel.CsvOutline(data, is_last, *self)

    def cells(self, row: bytes) -> list[str]:
        """Of a row that is not broken. Bytes that are not UTF-8 are kept as surrogates."""
        csv.field_size_limit(max(csv.field_size_limit(), limits.ROW_BYTES))
        reader = csv.reader(
            [row.decode(errors="surrogateescape")],
            delimiter=self.delimiter,
            skipinitialspace=self.is_spaced,
            quoting=csv.QUOTE_MINIMAL if self.is_quoted else csv.QUOTE_NONE,
        )
        return next(reader)


class Header(NamedTuple):
    names: list[str]
    stop: int  # the offset after it
    dialect: Dialect
    first_shape: int  # of the first column's cells, in the first rows
    is_ragged: bool  # whether those rows often lack their last fields


class _Row(NamedTuple):
    cells: list[str]
    raw: bytes
    stop: int


def read_header(view: View, source: Source) -> Header | None:
    """The first row that names the text column, if only titles are above it; or else the first.

    None for a file without rows.
    """
    start = text_start(view)
    head = view.read(start, start + _HEADER_BYTES)
    delimiters = "\t,;|" if source.format == "tsv" else ",;\t|"
    dialects = (Dialect(each, source.reading.quoting != "none") for each in delimiters)
    tables = []
    for dialect in dialects:
        rows = _first_rows(head, dialect)
        if (at := _header_row(head, rows, source.reading.text_columns[0])) is not None:
            break
        tables.append(([row for row in rows if _filled(row)], dialect))
    else:
        at = 0
        rows, dialect = max(tables, key=lambda each: [len(row.cells) for row in each[0][:1]])
    if not rows:
        return None
    _, raw, stop = rows[at]
    if stop == _HEADER_BYTES:
        raise InputError(
            f"{source.label}: the header is past the limit of {_HEADER_BYTES >> 10} KiB; check "
            "that the file is a table"
        )
    # A header typed as `id, text` says that the space belongs to the delimiter.
    mark = dialect.delimiter.encode()
    dialect = dialect._replace(is_spaced=raw.count(mark + b" ") == raw.count(mark) > 0)
    names = [name.encode(errors="replace").decode() for name in dialect.cells(raw)]
    dialect = dialect._replace(width=len(names), header=raw)
    if mark == b"\t" and source.reading.quoting is None and b'"' not in raw:
        dialect = dialect._replace(reasons='\t\r\n"' + "," * _quotes_commas(head[stop:]))

    body = [row.cells for row in rows[at + 1 :] if _filled(row) and row.stop < _HEADER_BYTES]
    body = [cells for cells in body if cells[-1] != names[-1]]
    widest = min(max(map(len, body), default=0), len(names))
    shapes = (shape_of(cells[0]) for cells in body if len(cells) >= widest)
    short = sum(len(cells) < len(names) for cells in body)
    is_ragged = short > 1 and 10 * short >= len(body)
    return Header(names, start + stop, dialect, max(shapes, default=PHRASE), is_ragged)


def shape_of(cell: str) -> int:
    if " " in (cell := cell.strip()):
        return NUMBER if re.fullmatch(r"[\d\W]+", cell) else PHRASE
    return NUMBER if re.search(r"\d", cell) else WORD


def _first_rows(head: bytes, dialect: Dialect) -> list[_Row]:
    found = dialect.outline(head, is_last=True).odd_rows[:_SAMPLE_ROWS]
    rows = ((head[row.start : row.stop], row) for row in found)
    unquoted = dialect._replace(is_quoted=False)
    return [
        _Row((unquoted if row.is_broken else dialect).cells(raw), raw, row.stop)
        for raw, row in rows
        if raw[:-1].lower() != b"sep="  # a hint for Excel
    ]


def _filled(row: _Row) -> int:
    return sum(bool(cell.strip()) for cell in row.cells)


def _header_row(head: bytes, rows: Sequence[_Row], column: str) -> int | None:
    """A title fills fewer cells than the header, or is prose, or has a blank row below it."""
    for at, row in enumerate(rows[:_TITLE_ROWS]):
        if match_column([cell.strip(' "') for cell in row.cells], column) is None:
            continue
        if not any(map(_filled, above := rows[:at])):
            return at
        gap = head[above[-1].stop : row.stop - len(row.raw)]
        is_apart = len(gap.splitlines()) > 1 or not _filled(above[-1])
        if is_apart or all(_filled(each) < _filled(row) or b", " in each.raw for each in above):
            return at
    return None


def _quotes_commas(rows: bytes) -> bool:
    """Whether TSV may be Excel's, which quotes every cell with a comma."""
    return not any(re.search(b'[,"]', bare) for _, bare in _TSV_CELL.findall(rows))
