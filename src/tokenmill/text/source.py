"""One file of text, and the options for reading it."""

import codecs
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import BinaryIO

from tokenmill.errors import InputError, TokenmillError
from tokenmill.options import group, option

HUB_PREFIX = "hf://"
SOURCE_HELP = "a file, folder or glob, - for standard input, or hf://datasets/USER/REPO[@REV]/PATH"

COMPRESSIONS = {".gz": "gzip", ".gzip": "gzip", ".zst": "zstd", ".zstd": "zstd", ".xz": "xz"}
ROW_FORMATS = {
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".csv": "csv",
    ".tsv": "csv",
    ".parquet": "parquet",
    ".pq": "parquet",
}


@group("reading")
class Reading:
    column: str = option(
        default="text",
        help="the text column of JSONL, CSV or Parquet (default: text)",
        metavar="NAME",
    )
    encoding: str = option(
        default="utf-8", help="the sources' encoding (default: utf-8)", metavar="NAME"
    )
    errors: str = option(
        default="strict",
        help="stop at undecodable bytes (default), or put U+FFFD there",
        choices=("strict", "replace"),
    )
    newlines: str = option(default="keep", help="lf folds CRLF into LF", choices=("keep", "lf"))
    limit: int | None = option(
        default=None,
        help="take only a source's first documents, up to this many bytes",
        metavar="SIZE",
        is_size=True,
    )

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding)
        except (LookupError, ValueError):
            raise InputError(f"--encoding {self.encoding!r} is no text encoding") from None

    @property
    def transcodes(self) -> bool:
        is_utf8 = codecs.lookup(self.encoding).name in ("utf-8", "utf-8-sig")
        return not is_utf8 or self.errors != "strict" or self.newlines != "keep"


def file_kind(name: str) -> tuple[str, str | None]:
    """A file's format (text, jsonl, csv or parquet) and its compression, by its name."""
    path = PurePath(name.lower())
    compression = COMPRESSIONS.get(path.suffix)
    suffix = PurePath(path.stem).suffix if compression else path.suffix
    return ROW_FORMATS.get(suffix, "text"), compression


@dataclass(frozen=True)
class RemoteFile:
    """A file on the Hub, not fetched yet."""

    name: str  # hf://datasets/USER/REPO@COMMIT/PATH
    revision: str
    size: int
    download: Callable[[], Path]  # the whole file, checked, in the cache
    open: Callable[[], BinaryIO]  # a seekable stream that fetches only what is read


@dataclass(frozen=True)
class Source:
    # A path is absolute, so that a worker on another machine finds it. A file that is still on
    # the Hub is only ever read once, for its first bytes.
    content: Path | RemoteFile
    name: str  # for the manifest: it holds no folder above the one that the user named
    label: str  # for messages
    format: str
    compression: str | None
    reading: Reading
    revision: str | None = None
    stamp: tuple[int, ...] = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "stamp", _stamp(self.content))

    @property
    def size(self) -> int:
        return self.stamp[0]

    @property
    def has_rows(self) -> bool:
        return self.format != "text"

    @property
    def is_plain(self) -> bool:
        """Whether any byte range of it can be read as it stands."""
        return isinstance(self.content, Path) and not (self.compression or self.reading.transcodes)

    def open(self) -> BinaryIO:
        if isinstance(self.content, RemoteFile):
            return self.content.open()
        try:
            return self.content.open("rb")
        except FileNotFoundError:
            raise self.changed() from None

    def fingerprint(self) -> str:
        import xxhash

        digest = xxhash.xxh3_128()
        with self.open() as file:
            while data := file.read(1 << 20):
                digest.update(data)
        self.check_unchanged()
        return digest.hexdigest()

    def changed(self) -> TokenmillError:
        return TokenmillError(f"{self.label} changed during the run; rerun once it is at rest")

    def check_unchanged(self) -> None:
        try:
            if _stamp(self.content) != self.stamp:
                raise self.changed()
        except FileNotFoundError:
            raise self.changed() from None


def _stamp(content: Path | RemoteFile) -> tuple[int, ...]:
    if isinstance(content, RemoteFile):
        return (content.size,)
    status = os.stat(content)
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns
