from collections.abc import Callable, Sequence

from msgspec import Raw

from tokenmill._kernel_stubs.buffers import Buffer, Table

class BadVocabulary(Exception):
    """Its message is a sentence with {} in it, a newline, and the text that goes there."""

def read_hf_vocabulary(
    vocab: Raw, merges: Raw, added: Sequence[str], is_character_level: bool, id_limit: int, /
) -> tuple[Table, list[int], list[bool], list[int]]:
    """The table, each added token's id and whether it is ordinary too, and the fallback's ids."""

def recover_merges(table: Table, ranks: Buffer, is_character_level: bool, /) -> tuple[bytes, bool]:
    """From each id's rank (uint32): the merges, and whether some token is made by none."""

def append_merges(table: Table, lefts: Sequence[int], rights: Sequence[int], /) -> Table: ...
def single_byte_ids(table: Table, /) -> list[int]: ...
def write_vocab(
    write: Callable[[bytes], object],
    alphabet: Sequence[bytes],
    table: Table,
    literals: dict[int, str],
    /,
) -> None:
    """The members of a JSON object, one on each line. Tokens are spelled, but for the literals."""

def write_merges(
    write: Callable[[bytes], object],
    alphabet: Sequence[bytes],
    table: Table,
    within: str,
    between: str,
    /,
) -> None:
    """Spells both parts of each merge. The separators are written as they are."""
