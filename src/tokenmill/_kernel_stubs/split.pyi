import enum
from collections.abc import Sequence

from tokenmill._kernel_stubs.buffers import Buffer, Table

UNICODE_VERSION: str
NORMALIZATION_VERSION: str

class Text:
    """Documents, back to back."""
    def __init__(
        self,
        text: Buffer,
        ends: Buffer | None = None,
        continues: bool = False,
        sees_specials: bool | None = None,
        cuts: Buffer | None = None,
        known: Buffer | None = None,
    ) -> None:
        """With `ends` (uint64), special tokens stay text, unless `sees_specials` says otherwise.

        Without them, the end-of-text token ends each document. `continues` says that the text
        starts inside one. `cuts` (uint32) are the ends of a custom split's pre-tokens. `known`
        places added tokens: each one's start, stop, id and whether it ends a document (uint32).
        """

class Frame:
    """The ids around each document. `closing` is added only to a text that has `ends`."""
    def __init__(self, opening: Sequence[int] = (), closing: int | None = None) -> None: ...

class AddedToken:
    def __init__(
        self,
        text: bytes,
        id: int,
        ends_document: bool = False,
        lstrip: bool = False,
        rstrip: bool = False,
        single_word: bool = False,
        special: bool = True,
        normalized: bool = False,
        decoded: bytes | None = None,
    ) -> None:
        """The flags are HF's. `decoded` is what it decodes to, if that is not `text`."""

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
        tokens: Sequence[AddedToken],
        backend: int,
        /,
        normalizer: Normalizer | None = None,
        joins: Joins | None = None,
    ) -> None: ...
    @property
    def context(self) -> int:
        """The bytes that the two searches need around their range, unless the text ends there."""
    def find_break(self, text: Buffer, start: int, stop: int, /) -> int | None:
        """The first position in the range that follows an end-of-text token."""
    def find_cut(
        self, text: Buffer, start: int, stop: int, /, sees_specials: bool = True
    ) -> int | None:
        """The first position in the range at which a cut changes no pre-token."""
    def passages(self, text: Text, /) -> list[tuple[int, int]]:
        """The rows, or the raw text between added tokens."""
    def prepared(self, text: Text, /) -> tuple[bytes, list[tuple[int, int]]]:
        """The normalised text, and the parts of it that are to be split."""
