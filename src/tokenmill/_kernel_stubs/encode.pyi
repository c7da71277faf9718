from collections.abc import Sequence

from tokenmill._kernel_stubs.buffers import Buffer, Table
from tokenmill._kernel_stubs.split import Frame, Joins, Splitter, Text

NO_ID: int

class Encoded:
    ids: memoryview
    document_ends: bytes  # uint64, in the ids
    decoded: bytes | None  # what the ids decode to, if that is not the text
    decoded_ends: bytes  # uint64, in `decoded`
    changed: list[int]  # the documents that do not decode to themselves, by index

class Decoded:
    text: bytes
    document_ends: bytes  # uint64
    known: bytes  # the places of the listed tokens, as `Text` takes them

class UnknownByte(Exception):
    byte: int

class UnknownId(Exception):
    position: int

def exclusive_seconds() -> float:
    """For how long, so far, one thread has kept all others from a shared table of words."""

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
    def encode(
        self,
        splitter: Splitter,
        joins: Joins | None,
        text: Text,
        frame: Frame,
        /,
    ) -> Encoded: ...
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
        frame: Frame,
        /,
        as_rows: bool = False,
        continues: bool = False,
        strips_prefix: bool = False,
        is_listed: Buffer | None = None,
    ) -> Decoded:
        """Drops each document's opening and, `as_rows`, its closing.

        `is_listed` is by id: 1 to list the token in `known`, and 2 if it also ends a document.
        """
