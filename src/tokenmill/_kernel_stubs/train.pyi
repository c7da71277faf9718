import enum
from collections.abc import Callable, Iterable, Sequence

from tokenmill._kernel_stubs.buffers import Buffer

class OverBudget(Exception): ...
class TokensOverBudget(Exception): ...

class Ties(enum.Enum):
    greatest_bytes = 0
    smallest_ids = 1
    first_seen = 2

def train(
    word_lists: Iterable[Buffer],
    merges: int,
    ties: Ties,
    byte_order: Sequence[int],
    min_frequency: int,
    longest_token: int,
    memory: int,
    on_progress: Callable[[int], None],
    most_token_bytes: int = ...,
    symbol_bytes: int = 1,
    tokens: Sequence[bytes] = (),
    allows: Callable[[bytes], bool] | None = None,
    threads: int = 1,
) -> tuple[list[int], list[int], list[int], list[int]]:
    """The merges' left ids, right ids, counts and tokens saved.

    Ids are places in `byte_order` or, where the words are ids of `symbol_bytes` 2 or 4, in
    `tokens`. Each merge makes the next id.
    """

def text_bytes(word_list: Buffer, /) -> int:
    """The size of the text that the words were counted in."""

def wide_characters(word_list: Buffer, /) -> dict[bytes, int]:
    """How often that text holds each character of more than one byte."""

def scaled_words(word_list: Buffer, factor: int, /) -> bytes:
    """Each count times `factor` / 2^32, rounded up or down by a hash of the word."""
