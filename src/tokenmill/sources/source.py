"""One file of text, and the options for reading it."""

import codecs
import re
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import msgspec

from tokenmill.errors import InputError
from tokenmill.options import group, option
from tokenmill.sources.blobs import Blob, digest_of
from tokenmill.sources.endings import is_source_code

SOURCE_HELP = (
    "a file, folder, archive or glob: here, in a bucket (s3://, gs://, az://), at a URL, or at "
    "hf://datasets/USER/REPO[@REV]/PATH; - is standard input"
)

_SEPARATOR_NAMES = ("line", "paragraph", "none")
_PYTHON_WORDS = {"True": "true", "False": "false", "None": "null"}
SEPARATOR_BYTES = 1_024  # a search for a cut looks twice as far around it


@group("conversations")
class ChatOptions:
    chat: bool = option(
        default=False,
        help="read the rows as conversations, apply the chat template, and write a loss mask",
    )
    template_option: tuple[str, ...] = option(
        default=(),
        help="a variable of the chat template, such as enable_thinking=false",
        metavar="KEY=VALUE",
        needs="chat",
        example="enable_thinking=false",
    )
    loss: str = option(
        default="assistant",
        help="which tokens are targets: every answer (default), the last one, or all",
        choices=("assistant", "last", "all"),
        needs="chat",
    )

    @property
    def template_variables(self) -> dict[str, Any]:
        """A value is JSON or else, like `date_string=1 May`, a string."""
        variables = {}
        for stated in self.template_option:
            name, is_pair, value = stated.partition("=")
            if not (is_pair and name.strip().isidentifier()):
                raise InputError(f"--template-option takes KEY=VALUE, not {stated!r}")
            try:
                variables[name.strip()] = msgspec.json.decode(_PYTHON_WORDS.get(value, value))
            except (msgspec.DecodeError, UnicodeError):
                variables[name.strip()] = value
        return variables


@group("reading")
class ReadOptions(ChatOptions):
    input_format: str | None = option(
        default=None,
        help="how to read the sources, whatever their names",
        choices=("text", "jsonl", "json", "csv", "tsv", "parquet", "arrow", "wet"),
    )
    column: tuple[str, ...] | None = option(
        default=None,
        help="the rows' text column (default: text); meta.body is a nested one, and several are "
        "joined by a blank line",
        metavar="NAME",
        is_automatic=True,
    )
    separator: str | None = option(
        default=None,
        help="cut text into documents at each line, each paragraph or this string; under none, "
        "each file is one document",
        metavar="line|paragraph|none|STRING",
        is_automatic=True,
        example="line",
    )
    specials: str | None = option(
        default=None,
        help="whether a special token's spelling in a document is that token (default: parse in "
        "text files, text in rows and source code)",
        choices=("parse", "text"),
        is_automatic=True,
    )
    quoting: str | None = option(
        default=None,
        help="whether quotation marks in CSV and TSV enclose cells (standard) or are text (none); "
        "by default they enclose, and TSV that leaves a doubt is refused",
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
    newlines: str | None = option(
        default=None,
        help="whether CRLF and CR become LF (default: lf in text, CSV and TSV files, else keep)",
        choices=("keep", "lf"),
    )
    limit: int | None = option(
        default=None,
        help="take only each source's first documents, up to this many bytes",
        metavar="SIZE",
        is_size=True,
    )

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding)
        except (LookupError, ValueError):
            raise InputError(f"--encoding {self.encoding!r} is no text encoding") from None
        if self.template_option:
            _ = self.template_variables  # fails now, before any text is read
        if self.chat and len(self.column or ()) > 2:
            raise InputError("--chat takes a --column of messages, or a prompt's and its answer's")
        if self.separator is not None:
            try:
                size = len(self.separator.encode())
            except UnicodeError:
                size = 0
            if not 0 < size <= SEPARATOR_BYTES:
                raise InputError(
                    f"--separator takes line, paragraph, none, or a text of 1 to {SEPARATOR_BYTES} "
                    "bytes"
                )
            _refuse_near_miss(self.separator)

    @property
    def cuts_rows(self) -> bool:
        """Whether a text file is read as rows."""
        return self.separator not in (None, "none")

    @property
    def separator_string(self) -> str | None:
        return None if self.separator in _SEPARATOR_NAMES else self.separator

    def parses_specials(self, name: str, format: str) -> bool:
        if self.specials is not None:
            return self.specials == "parse"
        return format == "text" and self.separator is None and not is_source_code(name)

    @property
    def text_columns(self) -> tuple[str, ...]:
        return self.column or ("text",)

    @cached_property
    def is_utf8(self) -> bool:
        return codecs.lookup(self.encoding).name in ("utf-8", "utf-8-sig")

    @property
    def transcodes(self) -> bool:
        return not self.is_utf8 or self.errors != "strict"


def _refuse_near_miss(separator: str) -> None:
    """As a string, `lines` would cut the word "airlines"."""
    word = separator.strip().lower()
    for name in _SEPARATOR_NAMES if separator not in _SEPARATOR_NAMES else ():
        if re.fullmatch(rf"(new[-_ ]?)?{name}s?", word) or (word[3:] and name.startswith(word)):
            raise InputError(f"--separator {separator!r} would cut words; did you mean {name!r}?")


class Stop(NamedTuple):
    """Where --limit ends a source."""

    text_bytes: int
    documents: int | None  # None is all of them, and 0 the first `text_bytes` of the first one
    version: Hashable = None  # the blob's, where more is read of it than its hash covers


class SmallText(NamedTuple):
    """The decompressed bytes of a file that is small enough for a bundle."""

    size: int
    digest: int


class Bundle(NamedTuple):
    """Small files that are read as one source, in blocks of whole files."""

    files: list["Source"]
    blocks: list[tuple[int, int, int]]  # each one's number of files, their size and their hash


@dataclass(frozen=True, slots=True)
class Source:
    """A blob and how to read it. The blob of a bundle is that of its first file."""

    blob: Blob
    name: str  # for the manifest
    label: str  # for messages
    format: str
    compression: str | None
    reading: ReadOptions
    revision: str | None = None  # the Hub's commit, or a server's ETag
    partitions: tuple[tuple[str, str | None], ...] = ()  # columns that its folders' names give
    small: SmallText | None = None
    bundle: Bundle | None = None
    stop: Stop | None = None
    digest: str | None = None  # its fingerprint, where that is known

    @property
    def files(self) -> list["Source"]:
        return self.bundle.files if self.bundle else [self]

    @property
    def size(self) -> int:
        if self.bundle:
            return sum(size for _, size, _ in self.bundle.blocks)
        return self.stop.text_bytes if self.stop else self.blob.size

    @property
    def has_rows(self) -> bool:
        return self.format != "text" or self.reading.cuts_rows

    @property
    def is_chat(self) -> bool:
        """Whether its rows are conversations. Its format then gives each as an object of JSON."""
        return self.reading.chat and self.format not in ("text", "lines", "wet")

    @property
    def parses_specials(self) -> bool:
        return self.reading.parses_specials(self.blob.name, self.format)

    @property
    def folds_newlines(self) -> bool:
        """By default only where the line ends are those of the program that saved the file."""
        is_typed = self.format in ("text", "lines", "csv", "tsv")
        return self.reading.newlines == "lf" if self.reading.newlines else is_typed

    @property
    def is_plain(self) -> bool:
        """Whether any byte range of it can be read cheaply, as it stands."""
        reading, blob = self.reading, self.blob
        if self.compression or reading.transcodes or self.bundle or self.stop:
            return False
        return blob.is_seekable and not (blob.is_remote and reading.limit)

    @property
    def is_verbatim(self) -> bool:
        """Whether its tokens decode to the stored bytes, unless its ReadLog tells of a change."""
        return self.is_plain and self.parses_specials and not self.has_rows

    def fingerprint(self) -> str:
        def digest() -> bytes:
            with self.blob.open() as file:
                return digest_of(file).encode()

        found = self.digest or self.blob.remembered("xxh128", digest).decode()
        self.blob.check_unchanged()
        return found
