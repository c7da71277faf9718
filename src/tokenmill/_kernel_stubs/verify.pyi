from tokenmill._kernel_stubs.buffers import Buffer, Table
from tokenmill._kernel_stubs.split import Frame, Joins, Splitter, Text

class Walker16:
    def __init__(self, table: Table, matched_only: list[int], memory: int, /) -> None: ...
    def walk(
        self,
        splitter: Splitter,
        joins: Joins | None,
        text: Text,
        frame: Frame,
        ids: Buffer,
        /,
    ) -> tuple[bytes, bytes, bytes] | None:
        """None if the ids do not fit the split of the block, which is their text.

        Otherwise each document's end (uint64); the ids of each pre-token that no call has listed
        yet, with a gap of one id after them; and the gaps' places (uint64).
        """

class Walker32(Walker16): ...
