"""One file of text, and the options for reading it."""

import codecs
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import BinaryIO

from tokenmill.errors import InputError, TokenmillError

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


@dataclass(frozen=True)
class Reading:
    column: str = "text"
    encoding: str = "utf-8"
    errors: str = "strict"  # or "replace"
    newlines: str = "keep"  # or "lf"
    limit: int | None = None  # bytes of text from each source that the user names

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding)
        except (LookupError, ValueError):
            raise InputError(f"--encoding {self.encoding!r} is no text encoding") from None
        if self.errors not in ("strict", "replace"):
            raise InputError(f"--errors takes strict or replace, not {self.errors!r}")
        if self.newlines not in ("keep", "lf"):
            raise InputError(f"--newlines takes keep or lf, not {self.newlines!r}")

    @property
    def transcodes(self) -> bool:
        is_utf8 = codecs.lookup(self.encoding).name in ("utf-8", "utf-8-sig")
        return not is_utf8 or self.errors != "strict"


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
    path: Path  # absolute, so that a worker on another machine finds it
    name: str  # for the manifest: it holds no folder above the one that the user named
    label: str  # for messages
    format: str
    compression: str | None
    reading: Reading
    revision: str | None = None
    stamp: tuple[int, ...] = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "stamp", _stamp(self.path))

    @property
    def size(self) -> int:
        return self.stamp[0]

    @property
    def has_rows(self) -> bool:
        return self.format != "text"

    def check_unchanged(self) -> None:
        if not self.path.exists() or _stamp(self.path) != self.stamp:
            raise TokenmillError(f"{self.label} changed during the run; rerun once it is at rest")


def _stamp(path: Path) -> tuple[int, ...]:
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns
