import enum
from collections.abc import Sequence

from tokenmill._kernel_stubs.buffers import Buffer, Parts

UNICODE_VERSION: str

class InvalidUtf8(Exception): ...

class Pattern(enum.Enum):
    gpt2 = 0
    digits = 1
    cl100k = 2
    gpt4 = 3
    nanochat = 4
    o200k = 5
    none = 6
    custom = 7

def backends() -> list[str]:
    """The SIMD back ends that this CPU can run, the fastest first."""

def char_class(code_point: int, /) -> str: ...

class Splitter:
    def __init__(
        self, pattern: Pattern, specials: Sequence[tuple[bytes, int, bool]], backend: int, /
    ) -> None:
        """Each special is (text, id, strips left); the first is end-of-text."""
    @property
    def context(self) -> int:
        """The bytes that the two searches need around their range, unless the text ends there."""
    def find_break(self, text: Buffer, start: int, stop: int, /) -> int | None:
        """The first position in the range that follows an end-of-text token."""
    def find_cut(self, text: Buffer, start: int, stop: int, /) -> int | None:
        """The first position in the range at which a cut changes no pre-token."""
    def passages(self, block: Parts, /) -> list[tuple[int, int]]:
        """The rows, or the stretches between special tokens."""
