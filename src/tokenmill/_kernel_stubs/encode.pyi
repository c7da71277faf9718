from collections.abc import Sequence
from typing import TypeAlias

from tokenmill._kernel_stubs.buffers import Buffer, Parts, Table
from tokenmill._kernel_stubs.split import Joins, Splitter

NO_ID: int

# The ids; each document's end (uint64); the decoded text with its documents' ends, if it is not the
# block's; and the documents that were changed.
Encoded: TypeAlias = tuple[memoryview, bytes, tuple[bytes, bytes] | None, list[int]]

class UnknownByte(Exception):
    """Its message is the byte's value."""

class UnknownId(Exception):
    """Its message is the id's position."""

class Encoder16:
    def __init__(
        self,
        table: Table,
        is_ordinary: Buffer,
        byte_fallback: Sequence[int],
        whole_words: bool,
        cache_bytes: int,
        /,
    ) -> None: ...
    def learn(self, words: Buffer, tokens: Buffer, /) -> None:
        """Fills the cache from the `train` that made these merges."""
    def encode(
        self,
        splitter: Splitter,
        joins: Joins | None,
        block: Parts,
        opening: int,
        closing: int,
        /,
    ) -> Encoded:
        """`opening` goes before each document and `closing` after each row, unless it is NO_ID."""
    def encode_words(self, joins: Joins | None, word_list: Buffer, /) -> bytes: ...
    @staticmethod
    def to_lists(ids: Buffer, ends: Buffer, numbers: list[int], /) -> list[list[int]]: ...

class Encoder32(Encoder16): ...

class Decoder:
    def __init__(self, table: Table, /) -> None: ...
    def decode(
        self,
        ids: Buffer,
        id_bytes: int,
        framing: tuple[int, int, bool, bool, bool],
        is_listed: Buffer | None,
        /,
    ) -> tuple[bytes, bytes, bytes]:
        """The text, its rows' ends (uint64), and the listed tokens' places.

        `framing` is the opening id, the closing id, as rows, continues, and strips the prefix.
        """
