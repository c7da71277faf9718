"""CSV and TSV."""

import csv
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

from tokenmill import _kernel, limits
from tokenmill.errors import InputError
from tokenmill.sources.block import BAD_ROW, KEPT, Block, undecodable
from tokenmill.sources.cells import Cells
from tokenmill.sources.cutting import Cutter
from tokenmill.sources.formats.rows import bad_row_advice, find_column, match_column
from tokenmill.sources.log import ReadLog
from tokenmill.sources.pieces import LazyBlock, Piece, one_range
from tokenmill.sources.source import Source
from tokenmill.sources.views import View, open_view, text_start

IS_SERIAL = True
piece_ranges = one_range  # a line end within quotes cannot be told from one that ends a row


def blocks(piece: Piece, cutter: Cutter, columns: Sequence[str]) -> Iterator[LazyBlock]:
    view = open_view(piece.source)
    table = _Table(view, piece.source, cutter)
    if not (names := table.names):
        return
    hint = ". Its first line that is not blank must be the header"
    column = names.index(find_column(names, piece.source, hint))
    found = {name: match_column(names, name) for name in columns}
    others = {name: names.index(spelled) for name, spelled in found.items() if spelled is not None}
    rows, reached = table.rows(column), 0
    while True:
        texts: list[bytes] = []
        fates = bytearray()
        values: dict[str, list[str | None]] = {name: [] for name in others}
        size = 0
        for row in rows:
            try:
                text = None if row is None else row[column].encode()
            except UnicodeEncodeError:  # only --bad-rows skip lets such bytes come this far
                text = None
            texts.append(text or b"")
            fates.append(BAD_ROW if text is None else KEPT)
            size += len(text or b"") + 1
            for name, index in others.items():
                values[name].append(row[index] or None if row and index < len(row) else None)
            if size >= cutter.block_bytes:
                break
        if not size:
            return
        reached += size
        log = ReadLog(notices=dict(table.notices))
        cells = {name: Cells.of(column) for name, column in values.items()}
        block = replace(Block.of(texts), fates=bytes(fates), columns=cells, log=log)
        position = view.position(reached) if size >= cutter.block_bytes else piece.size
        yield LazyBlock.ready(block, position, view.take_replacements())


def whole_rows(source: Source, cutter: Cutter) -> Iterator[object]:
    """Some benchmarks have no header, so one that is long enough to be an item is a row."""
    table = _Table(open_view(source), source, cutter)
    if any(
        _kernel.PassageCollector(limits.MIB).add(name.encode(), 0, False) for name in table.names
    ):
        yield table.names
    if table.names:
        yield from table.any_rows()


class _Table:
    def __init__(self, view: View, source: Source, cutter: Cutter) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), limits.ROW_BYTES))
        self.names: list[str] = []
        self.notices: dict[str, str] = {}
        self._source = source
        self._taken: list[str] = []  # the lines of the row that is being read
        self._lines = chain.from_iterable(_lines(view, source, cutter, self._taken))
        self._again: deque[str] = deque()  # lines that a stray quote had swallowed
        self._line = 1  # at which that row starts
        for header in self._lines:
            # Blank rows may come first, and so may the `sep=;` that Excel takes as a hint.
            if header.strip(" ,;|\t\r\n") and header.rstrip("\r\n")[:-1].lower() != "sep=":
                self._read_header(header)
                break
            self._line += 1

    def _read_header(self, header: str) -> None:
        self._separator = separator = _separator(header, self._source)
        # A header typed as `id, text` says that the space belongs to the separator.
        self._is_spaced = header.count(f"{separator} ") == header.count(separator) > 0
        self._again.append(header)
        self._reader = self._new_reader()
        try:
            self.names = next(self._reader)
        except csv.Error as error:
            raise InputError(
                f"{self._source.label}: the header is broken ({error}); check its quotes, or give "
                "--quoting none if they are text"
            ) from None

    def _new_reader(self) -> Iterator[list[str]]:
        def feed() -> Iterator[str]:
            take = self._taken.append
            while self._again:
                take(line := self._again.popleft())
                yield line
            for line in self._lines:
                take(line)
                yield line

        is_quoted = self._source.reading.quoting != "none"
        lines, separator = feed(), self._separator
        dialect = csv.reader(
            (),
            delimiter=separator,
            skipinitialspace=self._is_spaced,
            strict=True,
            quoting=csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE,
        ).dialect
        for line in lines:
            if self._is_spaced or (is_quoted and '"' in line):
                yield next(csv.reader(chain([line], lines), dialect))
            else:  # on long lines, several times as fast
                yield cells.split(separator) if (cells := line.rstrip("\r\n")) else []

    def rows(self, column: int) -> Iterator[list[str] | None]:
        """The rows that are not blank. None is a bad one, under --bad-rows skip."""
        width, taken = len(self.names), self._taken
        retried_until = 0  # no line is read a third time, so the work stays linear
        while width:
            self._line += len(taken)
            taken.clear()
            try:
                row = next(self._reader)
            except StopIteration:
                return
            except csv.Error as error:
                self._refuse(str(error))
                if self._line >= retried_until:
                    retried_until = self._line + len(taken)
                    self._again.extendleft(reversed(taken[1:]))
                    del taken[1:]
                self._reader = self._new_reader()
                yield from [None] * len(taken)
                continue
            if not (row and row[0].strip()) and _is_blank(row, width):
                continue
            if width > 1 and row[-1] == self.names[-1] and self._is_header(row):
                continue  # as in files joined by `cat`
            if len(row) != width and (
                len(row) <= column or any(row[width:]) or self._line < retried_until
            ):
                self._refuse(f"{len(row)} fields, where the header has {width}")
                yield None
                continue
            if len(row) < width and "fields" not in self.notices:
                self.notices["fields"] = (
                    f"{self._source.label}: the row at line {self._line} has {len(row)} of the "
                    f"header's {width} fields, and is read as it is; check that it is not cut short"
                )
            if len(taken) > 1 and "quoting" not in self.notices:
                self._check_quotes(width)
            yield row

    def any_rows(self) -> Iterator[list[str]]:
        """Of any width. Where quotation marks do not pair up, they are text."""
        while True:
            self._taken.clear()
            try:
                rows = [next(self._reader)]
            except StopIteration:
                return
            except csv.Error:
                rows = [line.split(self._separator) for line in self._taken]
                self._reader = self._new_reader()
            yield from (row for row in rows if not _is_blank(row, len(self.names)))

    def _is_header(self, row: list[str]) -> bool:
        """A byte-order mark hides the first name's quotes from the reader."""
        return [row[0].removeprefix("\ufeff").strip('"'), *row[1:]] == self.names

    def _refuse(self, cause: str) -> None:
        source = self._source
        if source.reading.bad_rows == "stop":
            may_be_text = source.reading.quoting != "none" and '"' in "".join(self._taken)
            hint = "if its quotation marks are text, give --quoting none; else " * may_be_text
            raise InputError(
                f"{source.label}: the row at line {self._line} is broken ({cause}); "
                f"{hint}{bad_row_advice(source)}"
            )

    def _check_quotes(self, width: int) -> None:
        """A cell in quotes whose every line has a row's fields is likely to be several rows."""
        separator = self._separator
        if width > 1 and all(line.count(separator) == width - 1 for line in self._taken):
            if separator != "\t" and any(f"{separator} " in line for line in self._taken[1:]):
                return  # the commas of prose
            self.notices["quoting"] = (
                f"{self._source.label}: a quotation mark joins lines {self._line} to "
                f"{self._line + len(self._taken) - 1} into one row, though each looks like a row; "
                "if quotation marks are text there, give --quoting none"
            )


def _is_blank(row: list[str], width: int) -> bool:
    return not "".join(row).strip() and (len(row) != 1 or width > 1)


def _lines(view: View, source: Source, cutter: Cutter, taken: list[str]) -> Iterator[list[str]]:
    """Many at a time. `taken` holds those of the unfinished row, which counts against a limit."""
    # A row takes less memory here than a pre-token does while it is merged.
    cutter = cutter._replace(longest=min(2 * cutter.longest, limits.ROW_BYTES))
    errors = "surrogateescape" if source.reading.bad_rows == "skip" else "strict"
    position = text_start(view)
    rest = b""
    while True:
        data = view.read_later(position, position + max(cutter.block_bytes, len(rest)))()
        offset, position = position - len(rest), position + len(data)
        lines = (rest + data).splitlines(keepends=True)
        rest = lines.pop() if data else b""
        if len(rest) + sum(map(len, taken)) > cutter.longest:
            raise cutter.too_long(f"{source.label}: the row at offset {offset}", limits.ROW_BYTES)
        try:
            yield [line.decode("utf-8", errors) for line in lines]
        except UnicodeDecodeError as error:
            before = sum(map(len, lines[: lines.index(error.object)]))
            raise undecodable(source.label, offset + before + error.start) from None
        if not data:
            return


def _separator(header: str, source: Source) -> str:
    """The separator under which the header names the text column."""
    separators = "\t,;|" if source.format == "tsv" else ",;\t|"
    names = {
        separator: next(csv.reader([header], delimiter=separator, skipinitialspace=True))
        for separator in separators
    }
    for separator in separators:
        if match_column(names[separator], source.reading.text_column):
            return separator
    return max(separators, key=lambda separator: len(names[separator]))
