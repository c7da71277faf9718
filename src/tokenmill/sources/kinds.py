"""What a file holds: by --input-format, by its name, and by its first bytes."""

import codecs
import json
import re
from functools import cache
from typing import Any, NamedTuple

from tokenmill.errors import InputError
from tokenmill.sources.content import File, read_start
from tokenmill.sources.source import Reading

HEAD_BYTES = 1 << 16
ARCHIVES = ("tar", "zip")
COLUMNAR = ("parquet", "arrow")
BINARY = "binary"

_COMPRESSIONS = {
    "gz": "gzip",
    "gzip": "gzip",
    "zst": "zstd",
    "zstd": "zstd",
    "xz": "xz",
    "bz2": "bzip2",
    "bzip2": "bzip2",
}
_COMPRESSED_TARS = {"tgz": "gzip", "tzst": "zstd", "txz": "xz", "tbz": "bzip2", "tbz2": "bzip2"}
_FORMATS = {
    "txt": "text",
    "md": "text",
    "jsonl": "jsonl",
    "ndjson": "jsonl",
    "json": "json",
    "csv": "csv",
    "tsv": "tsv",
    "parquet": "parquet",
    "pq": "parquet",
    "arrow": "arrow",
    "arrows": "arrow",
    "feather": "arrow",
    "tar": "tar",
    "zip": "zip",
}
_UNREAD_ENDINGS = re.compile(
    "pdf|epub|docx?|xlsx?|pptx?|od[tsp]|lz4|lzma|lzo?|br|sz|snappy|7z|rar|orc|avro|sqlite3?|db"
    "|np[yz]|pkl|pickle|pt|safetensors|h5|tfrecords?|png|jpe?g|gif|webp|mp[34]|wav|flac|pyc|so"
)
_UNREAD_MARKS = ("lz4", "lzo", "lz", "Z", "7z", "rar", "pdf", "sqlite", "elf", "png", "jpg", "gif")
_OWN_MARKS = {"parquet": (b"PAR1\x15",), "arrow": (b"ARROW1\0\0", b"\xff\xff\xff\xff")}
_PRINTABLE = bytes([*b"\t\n\v\f\r\x1b", *range(0x20, 0x100)])
_LFS_POINTER = re.compile(rb"version https://git-lfs\S+\s+oid sha256:\w+\s+size \d+\s*")
_WIDE_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_ARRAY_OF_OBJECTS = re.compile(r'\[\s*\{\s*"')
_OPEN_OBJECT = re.compile(r"\{([^\r\n]*[,{\[])?[ \t]*[\r\n]")  # an indented object's first line


class Kind(NamedTuple):
    format: str
    compression: str | None = None
    resembles: str | None = None  # the format that a text file seems to have, or BINARY

    @property
    def description(self) -> str:
        return ", ".join(filter(None, (self.format, self.compression)))


def by_name(name: str) -> tuple[str | None, str | None, str]:
    """The format and the compression, if the name gives them, and the ending before the latter."""
    _, *endings = name.rpartition("/")[2].lower().rsplit(".", 2)
    ending = endings.pop() if endings else ""
    if ending in _COMPRESSED_TARS:
        return "tar", _COMPRESSED_TARS[ending], ending
    if compression := _COMPRESSIONS.get(ending):
        ending = endings.pop() if endings else ""
    return _FORMATS.get(ending), compression, ending


def expected_kind(name: str, reading: Reading) -> Kind:
    """For a file that is not to be opened."""
    format, compression, _ = by_name(name)
    if format not in ARCHIVES:
        format = reading.input_format or format
    return Kind(format or "text", None if format == "parquet" else compression)


def identify(file: File, reading: Reading) -> tuple[Kind, bytes]:
    """The file's kind, and its first HEAD_BYTES once it is decompressed."""
    format, compression, ending = by_name(file.name)
    head = read_start(file.content, None, HEAD_BYTES, file.label)
    if not head:
        return Kind("empty"), head
    if head.startswith(b"version https://git-lfs") and _LFS_POINTER.fullmatch(head):
        raise InputError(
            f"{file.label} is a Git LFS pointer, not the file itself; fetch that with "
            "`git lfs pull`"
        )
    is_binary = _is_binary(head)
    marked = _by_first_bytes(head) if is_binary else None
    if marked:  # `a.parquet.gzip` is a Parquet file, compressed within
        compression = _COMPRESSIONS.get(marked)
    if compression:
        head = read_start(file.content, compression, HEAD_BYTES, file.label)
        is_binary = _is_binary(head)
        marked = _by_first_bytes(head) if is_binary else None

    if (is_binary or ending == "pdf") and not reading.input_format:
        marked = ending if _UNREAD_ENDINGS.fullmatch(ending) else marked
    if marked and marked not in (*ARCHIVES, *COLUMNAR):
        what = "compressed twice" if marked in _COMPRESSIONS else f"a .{marked} file"
        raise InputError(
            f"{file.label} is {what}, which tokenmill does not read; unpack or convert it to "
            "text, JSONL, CSV or Parquet, or name the other files by a glob"
        )
    format = marked or format
    if format not in ARCHIVES:
        format = reading.input_format or format
    if format in (*ARCHIVES, *COLUMNAR):
        return Kind(str(format), compression), head
    if reading.is_utf8 and (is_binary or head[:1] >= b"\xfe"):
        _refuse_wide_text(head, file.label)
    format, resembles = _text_format(format, head, reading)
    if is_binary and format == "text" and reading.is_utf8 and not reading.input_format:
        is_mostly_text = 20 * len(head.translate(None, _PRINTABLE)) < len(head)
        resembles = resembles if is_mostly_text else BINARY
    return Kind(format, compression, resembles), head


def _is_binary(head: bytes) -> bool:
    """Text may start with the letters that mark a format, but has no control characters."""
    return bool(head[:2048].translate(None, _PRINTABLE))


def _by_first_bytes(head: bytes) -> str | None:
    import filetype  # type: ignore[import-untyped]

    found = filetype.match(head[:8192], _matchers())
    return str(found.extension) if found else None


@cache
def _matchers() -> list[Any]:
    import filetype

    class Marked(filetype.Type):  # type: ignore[misc]
        def match(self, head: bytearray) -> bool:
            return head.startswith(_OWN_MARKS[self.extension])

    known = {kind.extension: kind for kind in filetype.types}
    endings = ("tar", "zip", "gz", "zst", "xz", "bz2", *_UNREAD_MARKS)
    return [*(known[ending] for ending in endings), *(Marked("", name) for name in _OWN_MARKS)]


def _refuse_wide_text(head: bytes, label: str) -> None:
    """Without its mark, UTF-16 shows by NULs in every other byte: each line end has one."""
    encoding = next((name for mark, name in _WIDE_MARKS.items() if head.startswith(mark)), None)
    for name, high, low in (("utf-16-le", 1, 0), ("utf-16-be", 0, 1)):
        nuls, line_end = head[high::2].count(0), "\n".encode(name)
        if encoding is None and nuls >= 4 and nuls > 10 * head[low::2].count(0):
            is_mostly_latin = 2 * nuls > 0.7 * len(head)
            if is_mostly_latin or head.count(line_end) >= max(head.count(b"\n") // 2, 1):
                encoding = name
    if encoding:
        raise InputError(
            f"{label} is {encoding[:6].upper()} text, not UTF-8; give --encoding {encoding}"
        )


def _text_format(named: str | None, head: bytes, reading: Reading) -> tuple[str, str | None]:
    """The format of a file that is not binary, and any other that it resembles."""
    if named in ("csv", "tsv") or reading.input_format == "text":
        return str(named), None
    if reading.is_utf8 and head[:64].lstrip(b" \t\r\n\xef\xbb\xbf")[:1] not in b"{[":
        return "jsonl" if named == "json" else named or "text", None
    try:
        text = head.decode(reading.encoding, "replace").lstrip("\ufeff \t\r\n")
    except UnicodeError:  # reading it will say why
        text = ""
    if named == "json":
        return "json" if text.startswith("[") or _OPEN_OBJECT.match(text) else "jsonl", None
    seen = "json" if _ARRAY_OF_OBJECTS.match(text) else None
    if named == "jsonl":
        return seen or "jsonl", None
    if _opens_with_row(text, is_whole=len(head) < HEAD_BYTES):
        seen = "jsonl"
    if seen and named is None and reading.column is not None:
        return seen, None
    return "text", seen


def _opens_with_row(text: str, *, is_whole: bool) -> bool:
    line, *rest = re.split("[\r\n]", text, maxsplit=1)
    if not (rest or is_whole):
        return bool(re.match(r'\{\s*"[^"]*"\s*:', line))
    try:
        return isinstance(json.loads(line), dict)
    except (ValueError, RecursionError):
        return False
