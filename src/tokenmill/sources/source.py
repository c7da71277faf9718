"""One file of text, and the options for reading it."""

import codecs
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, NamedTuple

from tokenmill.errors import InputError, TokenmillError
from tokenmill.options import group, option
from tokenmill.sources.content import (
    Archive,
    Bundle,
    Content,
    changed,
    compressed_archive,
    digest_of,
    open_content,
    path_of,
    stamp_of,
)

HUB_PREFIX = "hf://"
SOURCE_HELP = (
    "a file, folder, archive or glob, - for standard input, or hf://datasets/USER/REPO[@REV]/PATH"
)

USUAL_END_OF_TEXT = "<|endoftext|>"
SEPARATOR_BYTES = 1_024  # a search for a cut looks twice as far around it


@group("reading")
class Reading:
    input_format: str | None = option(
        default=None,
        help="how to read the sources, whatever their names",
        choices=("text", "jsonl", "json", "csv", "tsv", "parquet", "arrow"),
    )
    column: str | None = option(
        default=None,
        help="the rows' text column; meta.body is a nested one (default: text)",
        metavar="NAME",
    )
    separator: str | None = option(
        default=None,
        help="cut text into documents at each line, each paragraph or this string",
        metavar="line|paragraph|STRING",
        example="line",
    )
    quoting: str = option(
        default="standard",
        help="none: in CSV and TSV, a quotation mark is text",
        choices=("standard", "none"),
    )
    bad_rows: str = option(
        default="stop",
        help="stop at a row that cannot be read (default), or skip and count it",
        choices=("stop", "skip"),
    )
    encoding: str = option(
        default="utf-8", help="the sources' encoding (default: utf-8)", metavar="NAME"
    )
    errors: str = option(
        default="strict",
        help="stop at malformed text (default), or put U+FFFD there",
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
        if self.separator is not None:
            try:
                size = len(self.separator.encode())
            except UnicodeError:
                size = 0
            if not 0 < size <= SEPARATOR_BYTES:
                raise InputError(
                    f"--separator takes line, paragraph, or a text of 1 to {SEPARATOR_BYTES} bytes"
                )

    @property
    def text_column(self) -> str:
        return "text" if self.column is None else self.column

    @cached_property
    def is_utf8(self) -> bool:
        return codecs.lookup(self.encoding).name in ("utf-8", "utf-8-sig")

    @property
    def transcodes(self) -> bool:
        return not self.is_utf8 or self.errors != "strict" or self.newlines != "keep"


class Spooled(NamedTuple):
    """What reading the original found. Its copy has a null for each row that was passed over."""

    bad_rows: tuple[int, ...] = ()
    replacements: int = 0


@dataclass(frozen=True)
class Source:
    content: Content | Bundle
    name: str  # for the manifest: it holds no folder above the one that the user named
    label: str  # for messages
    format: str
    compression: str | None
    reading: Reading
    revision: str | None = None
    spooled: Spooled | None = None  # for a copy of part of it, which is decoded already
    digest: str | None = None  # its fingerprint, where that is known
    stamp: tuple[int, ...] = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "stamp", stamp_of(self.content))

    @property
    def size(self) -> int:
        return self.stamp[0]

    @property
    def has_rows(self) -> bool:
        return self.format != "text" or self.reading.separator is not None

    @property
    def transcodes(self) -> bool:
        return self.reading.transcodes and self.spooled is None

    @property
    def is_plain(self) -> bool:
        """Whether any byte range of it can be read as it stands."""
        return isinstance(self.content, Path) and not (self.compression or self.transcodes)

    @property
    def paths(self) -> list[str]:
        """The files on this machine that it is read from."""
        return list(dict.fromkeys(filter(None, map(path_of, self._contents))))

    @property
    def file_count(self) -> int:
        return len(self._contents)

    @property
    def compressed_archive(self) -> Archive | None:
        """The archive that holds it, if that can only be read from its start."""
        content = self.content
        return compressed_archive(
            content.files[0].content if isinstance(content, Bundle) else content
        )

    @property
    def _contents(self) -> list[Content]:
        content = self.content
        return (
            [file.content for file in content.files] if isinstance(content, Bundle) else [content]
        )

    def open(self) -> BinaryIO:
        assert not isinstance(self.content, Bundle)
        try:
            return open_content(self.content)
        except FileNotFoundError:
            raise changed(self.label) from None

    def open_unpacked(self) -> BinaryIO:
        """For a format that is not read from its start."""
        assert not isinstance(self.content, Bundle)
        if self.compression:
            return Archive(self.content, self.compression, self.label).open()
        return self.open()

    def fingerprint(self) -> str:
        if self.digest:
            return self.digest
        with self.open() as file:
            digest = digest_of(file)
        self.check_unchanged()
        return digest

    def changed(self) -> TokenmillError:
        return changed(self.label)

    def check_unchanged(self) -> None:
        try:
            if stamp_of(self.content) != self.stamp:
                raise self.changed()
        except FileNotFoundError:
            raise self.changed() from None
