from array import array
from typing import TypeAlias

Buffer: TypeAlias = bytes | bytearray | memoryview | array[int]
# The text; for rows, each one's end (uint64); for a custom split, each pre-token's end (uint32).
Parts: TypeAlias = tuple[Buffer, Buffer | None, Buffer | None]
