from array import array
from typing import TypeAlias

Buffer: TypeAlias = bytes | bytearray | memoryview | array[int]
# The text; for rows, each one's end (uint64); for a custom split, each pre-token's end (uint32).
# Perhaps also: whether the text starts inside a passage; whether special tokens are matched (None:
# unless it is rows); and added tokens that a Decoder has listed.
Parts: TypeAlias = (
    tuple[Buffer, Buffer | None, Buffer | None]
    | tuple[Buffer, Buffer | None, Buffer | None, bool, bool | None, Buffer | None]
)
Table: TypeAlias = tuple[bytes, bytes, bytes]  # a TokenTable
