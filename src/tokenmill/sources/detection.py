"""What a file holds. Its first bytes, its name and the flags decide, and must agree.

1. First bytes that mark a compression, an archive or a binary format decide, whatever the name.
2. Otherwise --input-format decides, or else the name's ending.
3. A file whose name gives no format is rows if it starts like rows or --column is given.
4. What would then be read as text, but is rows, markup or binary, is refused.
"""

import codecs
import csv
import json
import re
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

import filetype  # type: ignore[import-untyped]

from tokenmill.sources.blobs import Blob
from tokenmill.sources.compression import decompressed
from tokenmill.sources.endings import (
    ARCHIVES,
    COLUMNAR,
    COMPILED,
    COMPRESSIONS,
    MEDIA,
    SOURCE_CODE,
    UNREAD,
    Endings,
)
from tokenmill.sources.formats.rows import match_column
from tokenmill.sources.source import ReadOptions

HEAD_BYTES = 1 << 16

_UNREAD_MARKS = ("lz4", "lzo", "lz", "Z", "7z", "rar", "pdf", "sqlite", "elf", "png", "jpg", "gif")
_OWN_MARKS = {"parquet": (b"PAR1\x15",), "arrow": (b"ARROW1\0\0", b"\xff\xff\xff\xff")}
_PRINTABLE = bytes([*b"\a\b\t\n\v\f\r\x1b", *range(0x20, 0x100)])
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_LFS_POINTER = re.compile(rb"version https://git-lfs\S+\s+oid sha256:\w+\s+size \d+\s*")
_ARRAY_OF_OBJECTS = re.compile(r'\[\s*\{\s*"')
_OPEN_OBJECT = re.compile(r"\{([^\r\n]*[,{\[])?[ \t]*[\r\n]")  # an indented object's first line
_MARKUP = re.compile(
    r"(?P<WARC>WARC/\d\.\d+\r?\n|filedesc://)|(?P<RTF>\{\\rtf\d)|(?P<PostScript>%!PS)"
    r"|(?P<mbox>From \S+ +\w{3} \w{3} [ \d]\d \d\d:.*\r?\n[\w-]+: )"
    r"|(?P<XML><\?xml\s|<(?i:mediawiki|doc|docs|documents?|corpus|feed|rss|tei|tmx|reuters)[\s>])"
)
_WET_PAGE = re.compile(r"^WARC-Type: conversion\r?$", re.MULTILINE)
_DELIMITERS = ",\t;|"
_SAMPLE_ROWS = 20


class FileKind(NamedTuple):
    format: str  # or "empty", or for what is not read "binary" or the name of a markup
    compression: str | None = None
    encoding: str | None = None  # as a byte-order mark gives it
    refusal: str | None = None  # why it cannot be read, as the rest of a sentence about the file


def expected_kind(name: str, reading: ReadOptions) -> FileKind:
    """By the name and the flags alone, for a file that would have to be fetched."""
    format, compression, _ = Endings.of(name)
    if format not in ARCHIVES:
        format = reading.input_format or format or ("jsonl" if reading.column else "text")
    return FileKind(format, None if format == "parquet" else compression)


def read_head(blob: Blob, compression: str | None, label: str) -> bytes:
    """The first HEAD_BYTES, decompressed. Fewer are the whole."""
    if compression is None:
        return blob.read_at(0, HEAD_BYTES)
    head = b""
    with blob.open() as file:
        for chunk in decompressed(file, compression, label):
            if len(head := head + chunk) >= HEAD_BYTES:
                break
    return head[:HEAD_BYTES]


def detect(blob: Blob, label: str, reading: ReadOptions) -> tuple[FileKind, bytes]:
    """The file's kind and its head. A file that is refused here may yet be left out."""
    named = Endings.of(blob.name)
    head, compression = read_head(blob, None, label), named.compression
    if not head:
        return FileKind("empty"), head
    if _LFS_POINTER.fullmatch(head):
        refusal = "is a Git LFS pointer, not the file itself; fetch that with `git lfs pull`"
        return FileKind(named.format or "text", refusal=refusal), head
    if marked := _by_first_bytes(head):  # `a.parquet.gzip` is a Parquet file, compressed within
        compression = COMPRESSIONS.get(marked)
    if compression:
        head = read_head(blob, compression, label)
        marked = _by_first_bytes(head)

    is_unread = any(named.ending in endings for endings in (UNREAD, MEDIA, COMPILED))
    if is_unread and not reading.input_format and (_has_controls(head) or named.ending == "pdf"):
        marked = named.ending
    if marked and marked not in (*ARCHIVES, *COLUMNAR):
        what = "compressed twice" if marked in COMPRESSIONS else f"a .{marked} file"
        refusal = (
            f"is {what}, which tokenmill does not read; unpack or convert it to text, JSONL, CSV "
            "or Parquet, or name the other files by a glob"
        )
        return FileKind("binary", refusal=refusal), head
    format = marked or named.format
    if format not in ARCHIVES:
        format = reading.input_format or format
    if format in (*ARCHIVES, *COLUMNAR):
        return FileKind(str(format), compression), head

    marks = (name for mark, name in _BYTE_ORDER_MARKS.items() if head.startswith(mark))
    encoding = next(marks, None)
    try:
        text = head.decode(encoding or reading.encoding, "replace").lstrip("\ufeff \t\r\n")
    except UnicodeError:  # reading the file will say why
        text = ""
    is_code = named.ending in SOURCE_CODE and format == "text"
    format, problem = _text_format(format, text, reading, is_code, len(head) < HEAD_BYTES)
    return FileKind(format, compression, encoding, problem), head


def _has_controls(head: bytes) -> bool:
    return bool(head[:2048].translate(None, _PRINTABLE))


def _by_first_bytes(head: bytes) -> str | None:
    """Text may start with the letters that mark a format, but has no control characters."""
    found = _has_controls(head) and filetype.match(head[:8192], _matchers())
    return str(found.extension) if found else None


@cache
def _matchers() -> list[Any]:
    class Marked(filetype.Type):  # type: ignore[misc]
        def match(self, head: bytearray) -> bool:
            return head.startswith(_OWN_MARKS[self.extension])

    known = {kind.extension: kind for kind in filetype.types}
    endings = ("tar", "zip", "gz", "zst", "xz", "bz2", *_UNREAD_MARKS)
    return [*(known[ending] for ending in endings), *(Marked("", name) for name in _OWN_MARKS)]


def _text_format(
    named: str | None, text: str, reading: ReadOptions, is_code: bool, is_whole: bool
) -> tuple[str, str | None]:
    """The format of a file with no binary mark, and why it is refused, if it is."""
    if reading.input_format == "text":
        return "text", None
    controls = len(text[:8192].encode(errors="replace").translate(None, _PRINTABLE))
    if controls > max(min(len(text), 8192) // 20, 4):  # a tenth of random bytes are controls
        return "binary", (
            "is full of control characters, as a binary file is; convert it or leave it out, give "
            "--encoding utf-16-le if it is UTF-16 without a mark, or else --input-format text"
        )
    if named == "json":
        has_lines = text[:1] != "[" and "\n" in text.rstrip() and not _OPEN_OBJECT.match(text)
        return "jsonl" if has_lines else "json", None
    if named == "jsonl":
        return "json" if _ARRAY_OF_OBJECTS.match(text) else "jsonl", None
    if named in ("csv", "tsv", "wet") or is_code:
        return str(named), None
    if named is None and text.startswith("WARC/") and _WET_PAGE.search(text):
        return "wet", None
    if markup := _MARKUP.match(text):
        return str(markup.lastgroup), (
            f"is {markup.lastgroup}, whose markup would be read as text; extract its documents "
            "first, or give --input-format text if the markup is meant"
        )
    rows = _json_format(text, is_whole) or _table_format(text, reading.text_columns[0])
    if named is None and (rows or reading.column):
        return rows or ("jsonl" if text.startswith("{") else "csv"), None
    if rows:
        return rows, (
            f"is named as text, but holds rows; give --input-format {rows} to read them, or "
            "--input-format text to read it as it stands"
        )
    return "text", None


def _json_format(text: str, is_whole: bool) -> str | None:
    """Every line of the head must be an object, or the whole head must be one JSON value."""
    if not re.match(r'(\[\s*)?\{\s*"', text):
        return None
    *lines, last = text.split("\n")
    lines = [line for line in (*lines, last if is_whole else "") if line.strip()]
    if lines[1:] and all(line.lstrip("\ufeff \t")[:1] == "{" and _is_json(line) for line in lines):
        return "jsonl"
    if lines and not is_whole and _is_json(lines[0]) and _is_json(last, is_whole=False):
        return "jsonl"
    return "json" if _is_json(text, is_whole) else None


def _is_json(text: str, is_whole: bool = True) -> bool:
    """A text that is not whole need only be sound as far as it goes."""
    try:
        json.loads(text.lstrip("\ufeff"), strict=False, parse_int=float)
    except json.JSONDecodeError as error:
        is_at_end = error.msg.startswith("Unterminated string") or error.pos > len(text) - 16
        return is_at_end and not is_whole
    except RecursionError:
        return False
    return True


def _table_format(text: str, column: str) -> str | None:
    """A header must name the text column, and most rows below it must be as wide."""
    if column.casefold() not in text[:4096].casefold():
        return None
    lines = text.splitlines(keepends=True)
    for delimiter in _DELIMITERS:
        try:
            rows = list(islice(filter(None, csv.reader(lines, delimiter=delimiter)), _SAMPLE_ROWS))
        except csv.Error:
            continue
        for above, (header, *below) in enumerate(rows[i:] for i in range(min(len(rows), 4))):
            as_wide = sum(len(row) == len(header) for row in below)
            is_header = match_column(header, column) if header[1:] else header == [column]
            # Below a title there must be more evidence, as prose has commas too.
            is_sure = not above or (len(header) > 1 and as_wide > 2)
            if is_header and is_sure and 2 * as_wide > len(below):
                return "tsv" if delimiter == "\t" else "csv"
    return None
