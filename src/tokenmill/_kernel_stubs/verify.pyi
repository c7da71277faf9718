from tokenmill._kernel_stubs.buffers import Buffer, Parts, Table
from tokenmill._kernel_stubs.split import Joins, Splitter

class Walker16:
    def __init__(self, table: Table, matched_only: list[int], memory: int, /) -> None: ...
    def walk(
        self,
        splitter: Splitter,
        joins: Joins | None,
        block: Parts,
        opening: int,
        closing: int,
        ids: Buffer,
        /,
    ) -> tuple[bytes, bytes, bytes] | None:
        """None if the ids do not fit the split of the block, which is their text.

        Otherwise each document's end (uint64); the ids of each pre-token that no call has listed
        yet, with a gap of one id after them; and the gaps' places (uint64).
        """

class Walker32(Walker16): ...
