"""The stage that needs all documents: it fingerprints blocks, and then compares them."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Protocol

from tokenmill.corpus.table import ColumnFile, Table
from tokenmill.runtime.resources import Runtime
from tokenmill.tokenizer.documents import Documents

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
    """Writes a matcher's columns of the table, for one thread."""

    def add_documents(
        self, documents: Documents, described: bytes, first: int, row: int, /
    ) -> None:
        """Whole ones from `first` on, each with its row of DOCUMENT, to the rows from `row`."""

    def add(self, text: bytes, /) -> None:
        """More of a long document."""

    def end_document(self, row: int, /) -> None: ...


class Matcher(Protocol):
    """It must be picklable, for Dask's workers."""

    @property
    def columns(self) -> Mapping[str, Any]:
        """The type of each column that it adds to the table of documents."""

    def fingerprints(self, table: Table) -> Fingerprints: ...

    def match(self, table: Table, runtime: Runtime) -> Iterator[Matches]:
        """The surest kind of match first."""
