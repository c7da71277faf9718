import enum
from collections.abc import Sequence

from tokenmill._kernel_stubs.buffers import Buffer
from tokenmill._kernel_stubs.fates import _Documents

MOST_JSON_COLUMNS: int

class BadRow(Exception):
    offset: int

class ParsedRows:
    text: bytes  # of the first column
    ends: bytes  # uint64
    fates: bytes  # as a `Block` has them
    replacements: int
    values: list[bytes | None]  # for each further column that some row has, JSON with commas

def json_rows(
    json: Buffer,
    bounds: Buffer | None,
    columns: Sequence[bytes],
    deepest: int,
    may_lack: bool,
    replaces: bool,
    skips: bool,
    whole: bool = False,
) -> ParsedRows:
    """Reads JSON Lines or, given `bounds` by `json_outline`, the rows there."""

class JsonState(enum.Enum):
    outside = 0
    after_bracket = 1
    after_row = 2
    after_comma = 3
    broken = 4

def json_outline(json: Buffer, state: JsonState, /) -> tuple[bytes, int, JsonState]:
    """Each whole row's start and stop (uint64), the bytes used, and the state after those."""

class OddRow:
    index: int
    start: int
    stop: int
    is_broken: bool
    has_needless_quotes: bool

class CsvOutline:
    used: int  # the bytes of whole rows
    rows: int
    odd_rows: list[OddRow]
    def __init__(
        self,
        text: Buffer,
        is_last: bool,
        delimiter: str,
        is_quoted: bool,
        is_spaced: bool,
        width: int,
        header: bytes,
        reasons: str,
    ) -> None: ...

def fold_newlines(documents: _Documents, /) -> tuple[tuple[bytes, bytes], int] | None:
    """The text and the ends with LF for each CRLF and CR, and how many those were, if any."""

def without_final_tokens(rows: _Documents, tokens: Sequence[str], /) -> tuple[bytes, bytes] | None:
    """The text and the ends, or None if no row ends in one of the tokens."""

def empty_documents(documents: _Documents, /) -> bytes:
    """A mask."""

def join_columns(columns: Sequence[_Documents], gap: bytes, /) -> tuple[bytes, bytes]:
    """The text and the ends of rows that hold their cells, with `gap` between those with text."""

def split_lines(text: Buffer, keeps_blank: bool, /) -> tuple[bytes, bytes]:
    """This and the next two give the rows' text, and each row's end in it (uint64)."""

def split_paragraphs(text: Buffer, /) -> tuple[bytes, bytes]: ...
def split_parts(text: Buffer, separator: bytes, /) -> tuple[bytes, bytes]: ...
