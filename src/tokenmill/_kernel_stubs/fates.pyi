from typing import Protocol

from tokenmill._kernel_stubs.split import Splitter

class _Documents(Protocol):
    @property
    def text(self) -> bytes: ...
    @property
    def ends(self) -> bytes: ...
    @property
    def separator(self) -> bytes: ...

def find_documents(splitter: Splitter, text: bytes, separator: bytes, /) -> tuple[bytes, bytes]:
    """The text, with `separator` for each token that ends a document, and those ends (uint64)."""

def take_documents(documents: _Documents, fates: bytes, fate: int, /) -> tuple[bytes, bytes]:
    """The text and the ends of the documents that have that fate."""

def spell_ends(documents: _Documents, separator: bytes, /) -> tuple[bytes, bytes]:
    """The text and the ends, once each ended document ends with `separator`."""

def blank_documents(documents: _Documents, /) -> bytes:
    """A mask of those that hold nothing but ASCII's white space."""

def choose_by_hash(
    documents: _Documents, /, salt: int, threshold: int, longest: int, suffix: bytes
) -> bytes:
    """A mask of those whose hash, with `suffix` after them, is below `threshold`."""

def describe_documents(
    documents: _Documents, fates: bytes, roles: bytes, compares_blanks: bool, /
) -> bytes:
    """Three bytes for each: its fate, the role of that fate, and whether it has text."""

def assign_fate(fates: bytes, mask: bytes, fate: int, /) -> bytes:
    """To each document whose fate is still 0, a mask of 1 gives `fate`, 2 the next, and so on."""
