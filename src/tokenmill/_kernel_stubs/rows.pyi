import enum
from collections.abc import Sequence

from tokenmill._kernel_stubs.buffers import Buffer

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
    folds_crlf: bool,
    replaces: bool,
    skips: bool,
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

def split_lines(text: Buffer, keeps_blank: bool, /) -> tuple[bytes, bytes]:
    """This and the next two give the rows' text, and each row's end in it (uint64)."""

def split_paragraphs(text: Buffer, /) -> tuple[bytes, bytes]: ...
def split_parts(text: Buffer, separator: bytes, /) -> tuple[bytes, bytes]: ...
