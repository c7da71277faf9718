from tokenmill._kernel_stubs.buffers import Buffer

SPAN_TOKENS: int
MOST_INDEXED_TOKENS: int

class IdCounts:
    """For one thread at a time."""

    def __init__(self, size: int, /) -> None: ...
    def add(self, ids: Buffer, id_bytes: int, /) -> None: ...
    def counts(self) -> bytes:
        """As uint64: one for each id below `size`, and then one for all that are greater."""

class SpanIndex16:
    """Call `add` for all starts, then `search`, then `found`; each on any number of threads."""

    def __init__(self, ids: Buffer, /) -> None: ...
    def add(self, first: int, last: int, /) -> None: ...
    def search(self, training: Buffer, /) -> None: ...
    def found(self, first: int, last: int, /) -> bytes:
        """The starts (uint32) in that range of the spans that a searched buffer holds too."""

class SpanIndex32(SpanIndex16): ...
