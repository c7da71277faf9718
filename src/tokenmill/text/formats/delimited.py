"""CSV and TSV."""

import csv
from collections.abc import Iterator
from functools import partial
from itertools import chain

from tokenmill import limits
from tokenmill.errors import InputError
from tokenmill.text.block import BLOCK_BYTES, Block, undecodable
from tokenmill.text.cutting import Cutter
from tokenmill.text.formats.rows import find_column, match_column, row_too_long
from tokenmill.text.pieces import LazyBlock, Piece
from tokenmill.text.source import Source
from tokenmill.text.views import View, open_view, text_start

IS_SERIAL = True


def piece_ranges(source: Source) -> list[tuple[int, int]]:
    """One piece: a line end within quotes cannot be told from one that ends a row."""
    return [(0, source.size)]


def blocks(piece: Piece, cutter: Cutter) -> Iterator[LazyBlock]:
    view = open_view(piece.source)
    rows: list[bytes] = []
    size = reached = 0
    for text in _texts(_lines(view, piece.source), piece.source):
        rows.append(text.encode())
        size += len(rows[-1]) + 1
        if size >= BLOCK_BYTES:
            reached += size
            yield LazyBlock(partial(Block.of_rows, rows), view.position(reached), size)
            rows, size = [], 0
    if rows:
        yield LazyBlock(partial(Block.of_rows, rows), piece.size, size)


def _lines(view: View, source: Source) -> Iterator[str]:
    offset = position = text_start(view)
    rest = b""
    while True:
        data = view.read_later(position, position + max(BLOCK_BYTES, len(rest)))()
        position += len(data)
        lines = (rest + data).splitlines(keepends=True)
        rest = lines.pop() if data else b""
        if len(rest) > limits.ROW_BYTES:
            raise row_too_long(f"{source.label}: the line at offset {position - len(rest)}")
        for line in lines:
            try:
                yield line.decode()
            except UnicodeDecodeError as error:
                raise undecodable(source.label, offset + error.start) from None
            offset += len(line)
        if not data:
            return


def _separator(header: str, source: Source) -> str:
    """The separator under which the header names the text column."""
    separators = "\t,;|" if ".tsv" in source.name.lower() else ",;\t|"
    for separator in separators:
        if match_column(
            next(csv.reader([header], delimiter=separator, skipinitialspace=True)),
            source.reading.column,
        ):
            return separator
    return max(separators, key=header.count)


def _texts(lines: Iterator[str], source: Source) -> Iterator[str]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.ROW_BYTES))
    skipped = 0
    for header in lines:
        # Blank rows may come first, and so may the `sep=;` that Excel takes as a hint.
        if header.strip(" ,;|\t\r\n") and header.rstrip("\r\n")[:-1].lower() != "sep=":
            break
        skipped += 1
    else:
        return
    separator = _separator(header, source)
    # A header typed as `id, text` says that the space belongs to the separator.
    is_spaced = header.count(f"{separator} ") == header.count(separator) > 0
    reader = csv.reader(
        chain([header], lines), delimiter=separator, skipinitialspace=is_spaced, strict=True
    )
    line = skipped + 1
    try:
        names = next(reader)
        column = names.index(find_column(names, source))
        while True:
            line = skipped + reader.line_num + 1
            if (row := next(reader, None)) is None:
                return
            is_blank = not "".join(row).strip() and (len(row) != 1 or len(names) > 1)
            if is_blank:
                continue
            if len(row) <= column or any(row[len(names) :]):
                raise csv.Error(f"{len(row)} fields, where the header has {len(names)}")
            yield row[column]
    except csv.Error as error:
        raise InputError(
            f"{source.label}: the row at line {line} is broken ({error}); check its quotes"
        ) from None
