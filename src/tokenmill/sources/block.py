"""The unit of work for a thread: a few megabytes of documents, as a format has read them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import accumulate, compress
from typing import TYPE_CHECKING, NamedTuple, Self

from tokenmill import _kernel
from tokenmill.errors import InputError
from tokenmill.sources.cells import Cells
from tokenmill.sources.log import ReadLog
from tokenmill.sources.source import Source
from tokenmill.tokenizer.documents import Documents

if TYPE_CHECKING:
    from tokenmill.chat.protocol import RenderedRow
    from tokenmill.tokenizer.model import Model

# A document's fate is one byte. Below FIRST_REASON it is the number of a split, where 0 is the
# one whose sources are being read. From there on, it says why the document is in no split.
KEPT, FIRST_REASON = 0, 128
NULL, BAD_ROW = FIRST_REASON, FIRST_REASON + 1
SKIP_REASONS = ("null", "bad row")  # their names, in that order


def undecodable(label: str, offset: int, encoding: str = "UTF-8") -> InputError:
    return InputError(
        f"{label}: the byte at offset {offset} is not valid {encoding}; name the file's encoding "
        "with --encoding, or allow U+FFFD there with --errors replace"
    )


class FileStart(NamedTuple):
    """Where a file starts in a block that holds several."""

    name: str
    document: int


class Place(NamedTuple):
    """Where a block lies in its corpus. It serves scheduling, and no result depends on it."""

    piece: int = 0
    block: int = 0  # within the piece


@dataclass(frozen=True)
class Block(Documents):
    """A row that could not be read stays as an empty document, so the others keep their rows."""

    fates: bytes = b""  # one for each document; by default, all are KEPT
    columns: Mapping[str, Cells] = field(default_factory=dict)  # those asked for that its rows have
    files: Sequence[FileStart] = ()
    source: Source | None = None  # this and the next are set by the corpus's reader
    place: Place = field(default_factory=Place)
    log: ReadLog = field(default_factory=ReadLog)
    # The hash that holds a document out covers this after its text. For a text file that is the
    # end-of-text token, and changing it would change every user's ids.
    hash_suffix: bytes = b""
    is_divisible: bool = False  # whether a held-out tail may start inside a document
    # After `take`: for each document of the block that was read, how many of these came from it.
    taken: bytes | None = None
    # For conversations: each one's examples. Its text is then what was said, for the filters.
    rendered: "Sequence[RenderedRow] | None" = None
    explain_bad_utf8: Callable[[], InputError] = lambda: InputError("the text is not UTF-8")

    def __post_init__(self) -> None:
        if not self.fates:
            object.__setattr__(self, "fates", bytes(len(self)))

    @classmethod
    def joined(cls, blocks: Sequence["Block"], columns: Sequence[str] = ()) -> "Block":
        """Of blocks that were read in one way, and leave no document open."""
        starts = accumulate((len(block.text) for block in blocks), initial=0)

        def explain_bad_utf8() -> InputError:
            bad = (b for b in blocks for text in b.texts() if first_bad_byte(text) < len(text))
            return next(bad).explain_bad_utf8()

        return replace(
            blocks[0],
            text=b"".join(block.text for block in blocks),
            ends=b"".join(map(_kernel.shifted, (block.ends for block in blocks), starts)),
            fates=b"".join(block.fates for block in blocks),
            columns={
                name: Cells.joined(b.cells(name) for b in blocks)
                for name in columns
                if any(name in block.columns for block in blocks)
            },
            log=sum((b.log for b in blocks if b.log.counts or b.log.notices), ReadLog()),
            explain_bad_utf8=explain_bad_utf8,
        )

    def cells(self, column: str) -> Cells:
        """Nulls, where no row of the block has that column."""
        return self.columns[column] if column in self.columns else Cells.of([None] * len(self))

    def logged(self, **counts: int) -> Self:
        return replace(self, log=self.log + ReadLog.of(**counts)) if any(counts.values()) else self

    @property
    def full_log(self) -> ReadLog:
        """With what its documents themselves show."""
        return self.log + ReadLog.of(
            null_rows=self.fates.count(NULL),
            skipped_rows=self.fates.count(BAD_ROW),
            documents=len(self) - self.continues,
            text_bytes=len(self.text),
        )

    def with_fate(self, mask: bytes, fate: int) -> Self:
        """Gives a fate to those of the masked documents that are still KEPT."""
        return replace(self, fates=_kernel.assign_fate(self.fates, mask, fate))

    def take(self, fate: int = KEPT) -> Self:
        """The documents of one fate, without their columns."""
        if fate == KEPT and self.fates.count(KEPT) == len(self.fates):
            return self
        text, ends = _kernel.take_documents(self, self.fates, fate)
        continues = self.continues and self.fates[0] == fate
        taken = self.fates.translate(bytes(fate) + b"\1" + bytes(255 - fate))
        return replace(
            self,
            text=text,
            ends=ends,
            continues=continues,
            fates=b"",
            columns={},
            taken=taken,
            rendered=self.rendered and list(compress(self.rendered, taken)),
        )

    def to_encode(self, model: "Model") -> Sequence[Documents]:
        """The text that a tokenizer gets."""
        if self.rendered is None:
            return [self]
        from tokenmill.chat.examples import runs_of

        return [run.examples for run in runs_of(self.rendered, model)]

    @property
    def documents_by_row(self) -> bytes:
        """For each document of the block that was read, how many of these begin in it."""
        counts = b"\1" * len(self) if self.taken is None else self.taken
        return b"\0" + counts[1:] if self.continues else counts

    def first(self, documents: int) -> Self:
        """Its first documents, which must have ended."""
        ends = self.ends[: 8 * documents]
        return replace(
            self,
            text=self.text[: int.from_bytes(ends[-8:], "little")],
            ends=ends,
            fates=self.fates[:documents],
            columns={name: cells.first(documents) for name, cells in self.columns.items()},
        )

    def with_spelled_ends(self, separator: bytes) -> Self:
        """Where special tokens are parsed, the text itself must end each document."""
        if self.parses_specials:
            return self
        text, ends = _kernel.spell_ends(self, separator)
        return replace(self, text=text, ends=ends, parses_specials=True, separator=separator)

    def ended(self) -> Self:
        """Ends its open document, unless the tokenizer has no token to end it with."""
        if self.parses_specials and not self.separator:
            return self
        text = self.text + self.separator
        ends = self.ends + len(text).to_bytes(8, "little")
        return replace(self, text=text, ends=ends).logged(added_ends=1)

    @contextmanager
    def decoding(self) -> Iterator[None]:
        """Turns a complaint about UTF-8, from whoever reads the text, into its cause."""
        try:
            yield
        except (_kernel.InvalidUtf8, UnicodeDecodeError):
            raise self.explain_bad_utf8() from None


def first_bad_byte(data: bytes) -> int:
    try:
        data.decode()
    except UnicodeDecodeError as error:
        return error.start
    return len(data)
