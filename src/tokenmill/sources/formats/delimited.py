"""CSV and TSV. One thread finds the rows and mends the odd ones; all have Arrow parse them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import pyarrow.csv

from tokenmill import _kernel, limits
from tokenmill.errors import InputError
from tokenmill.sources.block import Block, first_bad_byte, undecodable
from tokenmill.sources.cutter import Cutter
from tokenmill.sources.formats.columnar import Columns
from tokenmill.sources.formats.csv_header import NUMBER, Dialect, Header, read_header, shape_of
from tokenmill.sources.formats.rows import bad_row_advice, with_rows
from tokenmill.sources.pieces import LazyBlock, Piece, one_range
from tokenmill.sources.source import Source
from tokenmill.sources.views import View, line_at, open_view
from tokenmill.units import counted

IS_SERIAL = True
piece_ranges = one_range  # a line end within quotes cannot be told from one that ends a row

_TOTALS = re.compile(rb"(grand )?(totals?|sum):?", re.IGNORECASE)
_LOOK_AHEAD = 256  # bytes, for the first cell of the next row


class _Run(NamedTuple):
    """Whole rows."""

    data: bytes
    start: int
    outline: _kernel.CsvOutline


class _BadRowError(Exception):
    pass


def blocks(piece: Piece, cutter: Cutter, columns: Sequence[str]) -> Iterator[LazyBlock]:
    source, view = piece.source, open_view(piece.source)
    if (header := read_header(view, source)) is None:
        return
    schema = pyarrow.schema([(name, pyarrow.binary()) for name in header.names])
    decoded = replace(source, reading=replace(source.reading, encoding="utf-8", errors="strict"))
    table = _Table(source, view, header, Columns.of(schema, decoded, columns))
    for run in _runs(view, header.stop, header.dialect, source, cutter):
        if load := table.prepare(run):
            reached = view.position(run.start + run.outline.used)
            yield LazyBlock(load, reached, run.outline.used, view.take_replacements())


def whole_rows(source: Source, cutter: Cutter) -> Iterator[object]:
    """Rows of any width. Where quotation marks do not pair up, they are text."""
    if (header := read_header(view := open_view(source), source)) is None:
        return
    # Some benchmarks have no header, so one that is long enough to be an item is a row.
    if any(
        _kernel.PassageCollector(limits.MIB).add(name.encode(), 0, False) for name in header.names
    ):
        yield header.names
    dialect = header.dialect._replace(width=0)
    for data, start, outline in _runs(view, header.stop, dialect, source, cutter):
        if (bad := first_bad_byte(data[: outline.used])) < outline.used:
            raise undecodable(source.label, start + bad)
        for row in outline.odd_rows:
            own = dialect._replace(is_quoted=False) if row.is_broken else dialect
            if "".join(cells := own.cells(data[row.start : row.stop])).strip():
                yield cells


def _runs(
    view: View, start: int, dialect: Dialect, source: Source, cutter: Cutter
) -> Iterator[_Run]:
    # A row takes less memory here than a pre-token does while it is merged.
    cutter = cutter._replace(longest=min(2 * cutter.longest, limits.ROW_BYTES))
    size = cutter.block_bytes
    while data := view.read(start, start + size):
        outline = dialect.outline(data, is_last=len(data) < size)
        if not outline.used and size > cutter.longest:
            raise cutter.too_long(f"{source.label}: the row at offset {start}", limits.ROW_BYTES)
        yield _Run(data, start, outline)
        view.read_later(start, start + outline.used)  # lets the view forget these bytes
        start += outline.used
        size = cutter.block_bytes if outline.used else min(2 * size, cutter.longest + 1)


class _Table(NamedTuple):
    source: Source
    view: View
    header: Header
    wanted: Columns

    def prepare(self, run: _Run) -> "partial[Block] | None":
        """Gives each odd row the header's width, or drops it. None if no row is left."""
        data, start, outline = run
        parts, done = [b"\n"], 0  # Arrow would drop a byte-order mark at the start
        bad_rows, dropped = set(), 0
        for row in outline.odd_rows:
            try:
                cells = self._cells(data[row.start : row.stop], row, start + row.stop)
            except _BadRowError as error:
                if self.source.reading.bad_rows == "stop":
                    raise self._refusal(start + row.start, *error.args) from None
                bad_rows.add(row.index - dropped)
                cells = ["-"] * self.header.dialect.width  # keeps the next rows in their places
            dropped += not cells
            parts += [data[done : row.start], self._spelled(cells) if cells else b""]
            done = row.stop
        if dropped == outline.rows:
            return None
        rows, stop = b"".join([*parts, data[done : outline.used]]), start + outline.used
        is_last = not self.view.read(stop, stop + _LOOK_AHEAD).strip()
        return partial(self._load, run, rows, bad_rows, is_last)

    def _cells(self, raw: bytes, row: _kernel.OddRow, stop: int) -> list[str]:
        """Empty for a row that is blank, or repeats the header as in files joined by `cat`."""
        names, dialect = self.header.names, self.header.dialect
        if row.is_broken:
            raise _BadRowError("a quotation mark does not close its cell", True)
        cells = dialect.cells(raw)
        if not "".join(cells).strip() or raw.removeprefix(b"\xef\xbb\xbf") == dialect.header:
            return []
        if dialect.reasons and (row.has_needless_quotes or self._looks_like_rows(raw)):
            raise self._doubt(stop - len(raw))
        if any(cell.strip() for cell in cells[len(names) :]) or (
            len(cells) < len(names) and not self._only_lacks_empty_fields(cells, stop)
        ):
            cause = f"{counted(len(cells), 'field')}, where the header has {len(names)}"
            raise _BadRowError(cause, dialect.is_quoted and b'"' in raw)
        return cells[: len(names)]

    def _only_lacks_empty_fields(self, cells: list[str], stop: int) -> bool:
        """Otherwise a short row was cut off, or is a part of one that a line break has torn."""
        header = self.header
        following = self.view.read(stop, stop + _LOOK_AHEAD).decode(errors="replace")
        if not following and not header.is_ragged:  # the file does not even end the line
            return False
        next_first = re.split(f"[{header.dialect.delimiter}\r\n]", following.lstrip('\r\n"'))[0]
        if any(shape_of(cell) > header.first_shape for cell in (cells[0], next_first) if cell):
            return False
        text = max(header.names.index(path[0]) for path in self.wanted.texts)
        is_past_text = len(cells) > text + 1
        return (
            is_past_text
            or header.first_shape == NUMBER
            or (header.is_ragged and cells[text:] != [])
        )

    def _looks_like_rows(self, raw: bytes) -> bool:
        """Whether each line of a row would be a whole row, if quotation marks were text."""
        lines = [line.decode(errors="replace").split("\t") for line in raw.splitlines() if line]
        return len(lines) > 1 and all(
            len(cells) == len(self.header.names)
            and cells[0]
            and shape_of(cells[0]) <= self.header.first_shape
            for cells in lines
        )

    def _spelled(self, cells: list[str]) -> bytes:
        dialect = self.header.dialect
        if dialect.is_quoted:
            cells = ['"' + cell.replace('"', '""') + '"' for cell in cells]
        padded = cells + [""] * (dialect.width - len(cells))
        return dialect.delimiter.join(padded).encode(errors="surrogateescape")

    def _load(self, run: _Run, rows: bytes, bad_rows: set[int], is_last: bool) -> Block:
        dialect, names = self.header.dialect, [path[0] for path in self.wanted.paths]
        table = pyarrow.csv.read_csv(
            pyarrow.BufferReader(rows),
            pyarrow.csv.ReadOptions(
                column_names=self.header.names, block_size=len(rows) + 1, use_threads=False
            ),
            pyarrow.csv.ParseOptions(
                delimiter=dialect.delimiter,
                quote_char=dialect.is_quoted and '"',
                newlines_in_values=True,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pyarrow.binary()),
                include_columns=names,
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
        block = replace(
            self.wanted.load(table.to_batches(), 0),
            explain_bad_utf8=lambda: undecodable(
                self.source.label, run.start + first_bad_byte(run.data)
            ),
        )
        # A spreadsheet names its row of totals in the first column.
        is_first = dialect.width > 1 and self.wanted.texts == [(self.header.names[0],)]
        if is_last and is_first and _TOTALS.fullmatch(block.text, *block.span(len(block) - 1)):
            block = with_rows(block, [*block.texts()[:-1], b""])
        if not bad_rows:
            return block
        texts = enumerate(block.texts())
        return with_rows(block, [None if row in bad_rows else text for row, text in texts])

    def _refusal(self, position: int, cause: str, has_quotes: bool) -> InputError:
        hint = "if its quotation marks are text, give --quoting none; else " * has_quotes
        return InputError(
            f"{self.source.label}: the row at line {line_at(self.source, position)} is broken "
            f"({cause}); {hint}{bad_row_advice(self.source)}"
        )

    def _doubt(self, position: int) -> InputError:
        return InputError(
            f"{self.source.label}: the quotation marks at line {line_at(self.source, position)} "
            "may be text, as most TSV means them; give --quoting none if they are, or --quoting "
            "standard if they enclose a cell"
        )
