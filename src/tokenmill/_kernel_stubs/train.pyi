from collections.abc import Callable, Iterable, Sequence

from tokenmill._kernel_stubs.buffers import Buffer

class OverBudget(Exception): ...

def train(
    word_lists: Iterable[Buffer],
    merges: int,
    ties_by_bytes: bool,
    byte_order: Sequence[int],
    min_frequency: int,
    longest_token: int,
    memory: int,
    keeps_words: bool,
    on_progress: Callable[[int], None],
) -> tuple[list[tuple[int, int, int]], tuple[bytes, bytes]]:
    """Each merge as (left, right, count), whose ids are places in `byte_order`, then 256 + merge;
    and, if they are kept, the merged words and their tokens."""
