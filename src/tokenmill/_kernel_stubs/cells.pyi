import enum

from tokenmill._kernel_stubs.buffers import Buffer

class CellKind(enum.Enum):
    scalars = 0
    lists = 1
    objects = 2

class CellLayout:
    """The buffers of one of Arrow's large arrays."""

    validity: bytes
    offsets: bytes
    def __len__(self) -> int: ...

class CellRun:
    kind: CellKind
    strings: CellLayout  # in the text
    lists: CellLayout  # in the strings

def json_cells(values: Buffer, deepest: int, /) -> tuple[bytes, list[CellRun]]:
    """Of sound JSON values with commas between them: their text, and the runs of one kind."""
