"""What reading passed over or replaced."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass

from tokenmill.sources.block import NULL, Block
from tokenmill.units import counted

ALARMING_SHARE = 0.01  # of the rows skipped, or of the bytes replaced
_PHRASES = {
    "null_rows": ("row", "passed over {} whose text is null"),
    "skipped_rows": ("row", "skipped {} that could not be read"),
    "replacements": ("place", "put U+FFFD for malformed text in {}"),
}


@dataclass(frozen=True)
class ReadCounts:
    null_rows: int = 0
    skipped_rows: int = 0
    replacements: int = 0
    rows: int = 0  # all that were met, those two kinds among them
    text_bytes: int = 0

    @classmethod
    def of(cls, block: Block) -> "ReadCounts":
        nulls = sum(reason == NULL for _, reason in block.passed_over)
        rows = 0 if block.row_ends is None else len(block) + len(block.passed_over)
        return cls(nulls, len(block.passed_over) - nulls, block.replacements, rows, len(block.text))

    @property
    def numbers(self) -> tuple[int, ...]:
        return self.null_rows, self.skipped_rows, self.replacements, self.rows, self.text_bytes

    def __add__(self, other: "ReadCounts") -> "ReadCounts":
        return ReadCounts(*map(operator.add, self.numbers, other.numbers))

    def __sub__(self, other: "ReadCounts") -> "ReadCounts":
        return ReadCounts(*map(operator.sub, self.numbers, other.numbers))

    @property
    def stated(self) -> dict[str, int]:
        """As a manifest and a summary give them: only those that are above zero."""
        return {key: count for key in _PHRASES if (count := getattr(self, key))}

    def notices(self, label: str) -> list[str]:
        said = [f"{label}: {phrase}" for phrase in phrases(self.stated)]
        if (share := self.skipped_rows / max(self.rows, 1)) > ALARMING_SHARE:
            said.append(
                f"WARNING: {share:.1%} of the rows of {label} were skipped. So many usually mean "
                "the wrong format; check --input-format, --column and --quoting"
            )
        # A replacement stands for one byte or so, and takes three.
        share = self.replacements / max(
            self.text_bytes - 2 * self.replacements, self.replacements, 1
        )
        if share > ALARMING_SHARE:
            said.append(
                f"WARNING: {share:.1%} of the text of {label} was replaced. So much usually means "
                "the wrong format; check --encoding and --input-format"
            )
        return said


def phrases(stated: Mapping[str, int]) -> list[str]:
    return [
        phrase.format(counted(stated[key], noun))
        for key, (noun, phrase) in _PHRASES.items()
        if key in stated
    ]
