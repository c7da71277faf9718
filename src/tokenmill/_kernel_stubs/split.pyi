import enum
from collections.abc import Sequence
from typing import TypeAlias

from tokenmill._kernel_stubs.buffers import Buffer, Parts, Table

UNICODE_VERSION: str
NORMALIZATION_VERSION: str

# What is matched, the id, strips left, ends a document, strips right, single word, special,
# normalised, and what it decodes to if that differs.
Token: TypeAlias = tuple[bytes, int, bool, bool, bool, bool, bool, bool, bytes]

class InvalidUtf8(Exception): ...

class Pattern(enum.Enum):
    gpt2 = 0
    digits = 1
    falcon = 2
    cl100k = 3
    gpt4 = 4
    nanochat = 5
    qwen2 = 6
    qwen35 = 7
    o200k = 8
    tekken = 9
    superbpe = 10
    deepseek = 11
    superwords = 12
    spaces = 13
    none = 14
    custom = 15

class NormalForm(enum.Enum):
    NFC = 0
    NFKC = 1
    NFD = 2
    NFKD = 3

class Metaspace(enum.Enum):
    never = 0
    early = 1
    late = 2

class Prefix(enum.Enum):
    never = 0
    always = 1
    missing = 2
    first = 3

def backends() -> list[str]:
    """The SIMD back ends that this CPU can run, the fastest first."""

def char_class(code_point: int, /) -> str: ...
def is_word_character(code_point: int, /) -> bool: ...
def punctuation_ranges() -> list[tuple[int, int]]: ...
def normalization_knows(code_point: int, /) -> bool: ...

class Normalizer:
    def __init__(
        self,
        form: NormalForm | None,
        metaspace: Metaspace,
        prefix: Prefix,
        strips_prefix: bool,
        removes_extra_spaces: bool,
        /,
    ) -> None: ...

class Joins:
    """The places that some ordinary token lies across."""
    def __init__(self, table: Table, is_ordinary: Buffer, /) -> None: ...

class Splitter:
    def __init__(
        self,
        pattern: Pattern,
        tokens: Sequence[Token | tuple[bytes, int, bool]],
        backend: int,
        /,
        normalizer: Normalizer | None = None,
        joins: Joins | None = None,
    ) -> None:
        """A token of three parts is special, and if it is the first it ends documents."""
    @property
    def context(self) -> int:
        """The bytes that the two searches need around their range, unless the text ends there."""
    def find_break(self, text: Buffer, start: int, stop: int, /) -> int | None:
        """The first position in the range that follows an end-of-text token."""
    def find_cut(self, text: Buffer, start: int, stop: int, /) -> int | None:
        """The first position in the range at which a cut changes no pre-token."""
    def passages(self, block: Parts, /) -> list[tuple[int, int]]:
        """The rows, or the raw text between added tokens."""
    def prepared(self, block: Parts, /) -> tuple[bytes, list[tuple[int, int]]]:
        """The normalised text, and the parts of it that are to be split."""
