"""The compiled kernel. Its source, with the reasons for its design, is in `src/kernel`."""

import enum
from array import array
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

Buffer: TypeAlias = bytes | bytearray | memoryview | array[int]
# The text; for rows, each one's end (uint64); for a custom split, each pre-token's end (uint32).
Parts: TypeAlias = tuple[Buffer, Buffer | None, Buffer | None]

UNICODE_VERSION: str
NO_ID: int

class InvalidUtf8(Exception): ...
class OverBudget(Exception): ...

class BadRow(Exception):
    """Its message is the row's offset."""

class UnknownByte(Exception):
    """Its message is the byte's value."""

class UnknownId(Exception):
    """Its message is the id's position."""

class Pattern(enum.Enum):
    gpt2 = 0
    digits = 1
    cl100k = 2
    gpt4 = 3
    nanochat = 4
    o200k = 5
    none = 6
    custom = 7

def backends() -> list[str]:
    """The SIMD back ends that this CPU can run, the fastest first."""

def char_class(code_point: int, /) -> str: ...
def shifted(positions: Buffer, by: int, /) -> bytes:
    """Adds to each uint64."""

def json_rows(
    lines: Buffer, column: bytes, deepest: int, folds_crlf: bool, /
) -> tuple[bytes, bytes]:
    """One column's text from JSON Lines, and each row's end in it (uint64)."""

def write_spelled(
    write: Callable[[bytes], object],
    alphabet: Sequence[str],
    tokens: Iterable[bytes],
    joints: Iterable[bytes],
    /,
) -> None:
    """Spells each token byte by byte. The joints go between the tokens, in turn and as they are."""

class Splitter:
    def __init__(
        self, pattern: Pattern, specials: Sequence[tuple[bytes, int, bool]], backend: int, /
    ) -> None:
        """Each special is (text, id, strips left); the first is end-of-text."""
    @property
    def context(self) -> int:
        """The bytes that the two searches need around their range, unless the text ends there."""
    def find_break(self, text: Buffer, start: int, stop: int, /) -> int | None:
        """The first position in the range that follows an end-of-text token."""
    def find_cut(self, text: Buffer, start: int, stop: int, /) -> int | None:
        """The first position in the range at which a cut changes no pre-token."""
    def passages(self, block: Parts, /) -> list[tuple[int, int]]:
        """The rows, or the stretches between special tokens."""
    def draw(
        self, block: Parts, salt: int, threshold: int, longest: int, skips_first: bool, /
    ) -> list[tuple[int, int]]:
        """The documents whose hash is below `threshold`, as ranges of bytes or of rows."""

class Counter:
    @property
    def needed_bytes(self) -> int: ...
    def add_text(self, splitter: Splitter, block: Parts, /) -> None: ...
    def add_list(self, word_list: Buffer, /) -> None: ...
    def drain(self, parts: int, min_count: int, /) -> tuple[memoryview, list[int]]:
        """Empties the table into word lists, partitioned by a stable hash, and their bounds."""

def pack_words(counts: Sequence[tuple[bytes, int]], /) -> bytes: ...
def unpack_words(word_list: Buffer, /) -> list[tuple[bytes, int]]: ...
def survey(word_list: Buffer, /) -> dict[int, int]:
    """For each count, the trainer's symbols for the words that have it."""

def train(
    word_lists: Iterable[Buffer],
    merges: int,
    ties_by_bytes: bool,
    byte_order: Sequence[int],
    min_frequency: int,
    longest_token: int,
    memory: int,
    keeps_words: bool,
    on_progress: Callable[[int], None],
) -> tuple[list[tuple[int, int, int]], tuple[bytes, bytes]]:
    """Each merge as (left, right, count), whose ids are places in `byte_order`, then 256 + merge;
    and, if they are kept, the merged words and their tokens."""

class Encoder16:
    def __init__(
        self,
        splitter: Splitter,
        byte_ids: Sequence[int],
        merges: Sequence[tuple[int, int, int]],
        whole_words: Sequence[tuple[bytes, int]],
        end_of_text: int,
        cache_bytes: int,
        /,
    ) -> None: ...
    def learn(self, words: Buffer, tokens: Buffer, /) -> None:
        """Fills the cache from the `train` that made these merges."""
    def encode(
        self, block: Parts, lists_novelties: bool, /
    ) -> tuple[memoryview, bytes, list[str], bytes]:
        """The ids, each document's end (uint64), and the words not met before with their ids."""
    def encode_to_list(self, block: Parts, /) -> list[int]: ...

class Encoder32(Encoder16): ...

class Decoder:
    def __init__(self, tokens: Iterable[bytes], /) -> None: ...
    def decode(self, ids: Buffer, id_bytes: int, row_separator: int, /) -> tuple[memoryview, bytes]:
        """The text without the id `row_separator`, and where that stood (uint64)."""
