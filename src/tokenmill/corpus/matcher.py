"""The stage that needs all documents: it fingerprints blocks, and then compares them."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Protocol

from tokenmill.corpus.table import Column, ColumnFile, Table
from tokenmill.runtime.resources import Runtime

NO_MATCH = 2**64 - 1


class Matches(NamedTuple):
    """For each training document, the rank of a held-out or earlier one that is like it.

    A document's rank is its number, plus the kernel's TRAINING_RANK if it is not held out.
    """

    kind: str  # as `--dedup` names it
    ranks: ColumnFile
    reason: str
    held_out_reason: str


class Fingerprints(Protocol):
    """Reads documents, for one thread."""

    def add_documents(self, text: bytes, spans: Column) -> None:
        """Whole ones, each by its start and stop."""

    def add(self, text: bytes) -> None:
        """More of a long document."""

    def end_document(self) -> None: ...

    def take(self) -> Mapping[str, Column]:
        """The matcher's columns, for the documents since the last call."""


class Matcher(Protocol):
    """It must be picklable, for Dask's workers."""

    @property
    def columns(self) -> Mapping[str, Any]:
        """The type of each column that it adds to the table of documents."""

    def fingerprints(self) -> Fingerprints: ...

    def match(self, table: Table, runtime: Runtime) -> Iterator[Matches]:
        """The surest kind of match first."""
