from collections.abc import Callable, Iterable, Sequence

from tokenmill._kernel_stubs.buffers import Buffer, Parts
from tokenmill._kernel_stubs.split import Splitter

NO_ID: int

class UnknownByte(Exception):
    """Its message is the byte's value."""

class UnknownId(Exception):
    """Its message is the id's position."""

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
        self, block: Parts, lists_new: bool, /
    ) -> tuple[memoryview, bytes, list[str], bytes]:
        """The ids, each document's end (uint64), and the words not met before with their ids."""
    def encode_to_list(self, block: Parts, /) -> list[int]: ...

class Encoder32(Encoder16): ...

class Decoder:
    def __init__(self, tokens: Iterable[bytes], /) -> None: ...
    def decode(self, ids: Buffer, id_bytes: int, row_separator: int, /) -> tuple[bytes, bytes]:
        """The text without the id `row_separator`, and where that stood (uint64)."""

def write_spelled(
    write: Callable[[bytes], object],
    alphabet: Sequence[str],
    tokens: Iterable[bytes],
    joints: Iterable[bytes],
    /,
) -> None:
    """Spells each token byte by byte. The joints go between the tokens, in turn and as they are."""
