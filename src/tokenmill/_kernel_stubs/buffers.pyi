from array import array
from typing import TypeAlias

Buffer: TypeAlias = bytes | bytearray | memoryview | array[int]
Table: TypeAlias = tuple[bytes, bytes, bytes]  # a TokenTable
