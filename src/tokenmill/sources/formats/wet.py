"""Common Crawl's WET, read by warcio. Each page is a row, and its headers are the columns."""

import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from warcio.archiveiterator import WARCIterator
from warcio.exceptions import ArchiveLoadFailed

from tokenmill import limits
from tokenmill.errors import InputError
from tokenmill.sources.blobs import positioned_file
from tokenmill.sources.block import Block
from tokenmill.sources.cells import Cells
from tokenmill.sources.cutter import Cutter
from tokenmill.sources.formats.rows import decoded, no_column
from tokenmill.sources.pieces import LazyBlock, Piece, one_range
from tokenmill.sources.source import ReadOptions, Source
from tokenmill.sources.views import open_view

IS_SERIAL = True
piece_ranges = one_range

_RECORD_END = re.compile(rb"\r?\n(\r?\n|\Z)")


class _Page(NamedTuple):
    text: bytes
    headers: dict[str, str]
    reached: int  # in the stored file


def blocks(piece: Piece, cutter: Cutter, columns: Sequence[str]) -> Iterator[LazyBlock]:
    source, pages = piece.source, _pages(piece.source, cutter)
    if (wanted := source.reading.text_columns) != ("text",):
        raise no_column(next(name for name in wanted if name != "text"), ["text"], source)
    first_row = 0
    while held := list(_about(cutter.block_bytes, pages)):
        values = {name: [page.headers.get(_key(name)) for page in held] for name in columns}
        cells = {name: Cells.of(found) for name, found in values.items() if any(found)}
        block = replace(Block.of([page.text for page in held]), columns=cells)
        yield LazyBlock.ready(decoded(block, source, first_row), held[-1].reached)
        first_row += len(held)


def whole_rows(source: Source, cutter: Cutter) -> Iterator[object]:
    return (page.text.decode(errors="replace") for page in _pages(source, cutter))


def _about(size: int, pages: Iterator[_Page]) -> Iterator[_Page]:
    for page in pages:
        yield page
        if (size := size - len(page.text) - 1) <= 0:
            return


def _key(header: str) -> str:
    """`WARC-Target-URI` may also be written `target_uri`."""
    return header.lower().replace("-", "_").removeprefix("warc_")


def _pages(source: Source, cutter: Cutter) -> Iterator[_Page]:
    # A header gives a page's length in stored bytes, so each page is decoded by itself.
    view = open_view(replace(source, reading=ReadOptions(limit=source.reading.limit)))
    file = positioned_file(lambda at, size: view.read_later(at, at + size)(), sys.maxsize)
    records, count = WARCIterator(file, no_record_parse=True), 0

    def damaged(cause: str) -> InputError:
        return InputError(f"{source.label}: record {count} {cause}; fetch the file again")

    try:
        for count, record in enumerate(records, 1):
            if record.rec_type is None or record.length is None:
                raise damaged("has no whole header")
            if record.rec_type not in ("conversion", "warcinfo"):
                raise InputError(
                    f"{source.label} is WARC with {record.rec_type[:20]!r} records, which hold no "
                    "plain text; name the WET file, or extract the text first"
                )
            if record.length > cutter.longest:
                raise cutter.too_long(f"{source.label}: record {count}", limits.ROW_BYTES)
            text = record.raw_stream.read()
            # warcio would pass over a wrong length, or an end that is missing.
            end = file.tell() - records.reader.rem_length()
            if len(text) != record.length or not _RECORD_END.match(view.read(end, end + 4)):
                raise damaged("is cut short, or is not as long as its header says")
            if record.rec_type == "conversion":
                headers = {_key(name): value for name, value in record.rec_headers.headers}
                yield _Page(text, headers, view.position(file.tell()))
    except ArchiveLoadFailed:
        count += 1
        raise damaged("does not start as WARC does") from None
