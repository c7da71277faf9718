from collections.abc import Sequence

from tokenmill._kernel_stubs.buffers import Buffer
from tokenmill._kernel_stubs.split import Splitter, Text

class Counter:
    @property
    def needed_bytes(self) -> int: ...
    def add_text(self, splitter: Splitter, text: Text, /) -> None: ...
    def add_list(self, word_list: Buffer, /) -> None: ...
    def drain(self, parts: int, min_count: int, /) -> tuple[memoryview, list[int]]:
        """Empties the table into word lists, partitioned by a stable hash, and their bounds.

        Within a list, words stand in order of first appearance.
        """

def pack_words(counts: Sequence[tuple[bytes, int]], /) -> bytes: ...
def unpack_words(word_list: Buffer, /) -> list[tuple[bytes, int]]: ...
def symbols_by_count(word_list: Buffer, /) -> dict[int, int]:
    """For each count, the trainer's symbols for the words that have it."""
