"""Signs that a text is not being cut into the documents that its owner has in mind."""

from collections.abc import Container
from dataclasses import dataclass, field

from tokenmill.sources.block import Block
from tokenmill.sources.cutting import Boundaries
from tokenmill.sources.pieces import Piece
from tokenmill.sources.source import USUAL_END_OF_TEXT, Source
from tokenmill.units import counted, format_size

LONG_TEXT = 1_000_000  # bytes from which a text is expected to hold a separator
_USUAL = USUAL_END_OF_TEXT.encode()


@dataclass
class Survey:
    """The streams of text in which no document has ended, by their sources' indices."""

    opened: dict[int, str] = field(default_factory=dict)  # the label of each read from its start
    sizes: dict[int, int] = field(default_factory=dict)
    separated: set[int] = field(default_factory=set)

    def note(self, piece: Piece, block: Block, boundaries: Boundaries) -> None:
        index, ending = piece.source_index, boundaries.end_of_text
        if index in self.separated or block.row_ends is not None:
            return
        is_short = block.opens_source and len(block.text) < LONG_TEXT
        if is_short or piece.source.bundle:  # a block is longer, or the last
            return
        follows_ending = not (block.opens_source or block.continues)
        holds_ending = ending and block.text.find(ending, 0, -1) >= 0
        if follows_ending or holds_ending or _has_foreign_endings(block, boundaries):
            self.separated.add(index)
        elif block.opens_source:
            self.opened[index] = piece.source.label
        self.sizes[index] = self.sizes.get(index, 0) + len(block.text)

    def add(self, other: "Survey") -> None:
        self.opened |= other.opened
        self.separated |= other.separated
        self.sizes |= {i: size + self.sizes.get(i, 0) for i, size in other.sizes.items()}

    def notices(self) -> list[str]:
        if not (whole := sorted(self.opened.keys() - self.separated)):
            return []
        more = f" (like {counted(len(whole) - 1, 'more file')})" if whole[1:] else ""
        return [
            f"{self.opened[whole[0]]}{more} holds no separator, so all its "
            f"{format_size(self.sizes[whole[0]])} are one document, with no end-of-text token "
            "within it; if it holds many, give --separator line, paragraph or a string"
        ]


def remarks(
    block: Block, source: Source, boundaries: Boundaries, said: Container[str]
) -> dict[str, str]:
    """A block's notices, by subject. No time is spent on a subject that has been `said`."""
    found, label, text = dict(block.notices), source.label, block.text
    if (
        "crlf" not in said
        and source.reading.newlines == "keep"
        and b"\r" in text
        and b"\r\n" in text
    ):
        found["crlf"] = f"{label} has CRLF line ends, which are kept; --newlines lf folds them"
    if "endings" not in said and block.place.block == 0 and source.format == "text":
        if source.has_rows and text.count(_USUAL) > 1:
            found["endings"] = (
                f"{label} is full of {USUAL_END_OF_TEXT}, which is spelled out as text within "
                f"what --separator cuts; if it ends the documents, give --separator "
                f"'{USUAL_END_OF_TEXT}'"
            )
        elif not source.has_rows and _has_foreign_endings(block, boundaries):
            found["endings"] = (
                f"{label} is full of {USUAL_END_OF_TEXT}, a token that this tokenizer lacks, so it "
                "is spelled out as text and ends no document; to end each with the tokenizer's "
                f"own token, give --separator '{USUAL_END_OF_TEXT}'"
            )
    return found


def _has_foreign_endings(block: Block, boundaries: Boundaries) -> bool:
    if boundaries.end_of_text == _USUAL:
        return False
    is_text = boundaries.splitter.passages((_USUAL, None, None)) == [(0, len(_USUAL))]
    return is_text and block.text.count(_USUAL) > 1
