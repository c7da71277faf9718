"""What reading passed over, replaced or added."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from tokenmill.units import counted

ALARMING_SHARE = 0.01  # of the rows skipped, or of the bytes replaced
# The counts that a summary and a manifest state, each with its noun and its phrase.
_PHRASES = {
    "null_rows": ("row", "passed over {} whose text is null or empty"),
    "skipped_rows": ("row", "skipped {} that could not be read"),
    "replacements": ("place", "put U+FFFD for malformed text in {}"),
    "line_ends": ("line end", "changed {} to LF"),
    "spelled_specials": ("conversation", "kept a special token's spelling as text in {}"),
    "omitted_reasoning": ("conversation", "the chat template leaves out reasoning in {}"),
    "omitted_tools": ("conversation", "the chat template leaves out the list of tools in {}"),
    "seams": ("conversation", "a token joins a prompt and its answer, and is a target, in {}"),
}


@dataclass(frozen=True)
class ReadLog:
    """The logs of blocks add up to that of their corpus.

    Beside the stated counts, it has `documents` and `text_bytes` for all that was met, `open_ends`
    for text files that end in no separator, `added_ends` for those that were given one, and `edits`
    for other changes to a file's text.
    """

    counts: Mapping[str, int] = field(default_factory=dict)
    notices: Mapping[str, str] = field(default_factory=dict)  # by subject; the first one is kept

    @classmethod
    def of(cls, **counts: int) -> "ReadLog":
        return cls({key: count for key, count in counts.items() if count})

    def __getitem__(self, key: str) -> int:
        return self.counts.get(key, 0)

    def __add__(self, other: "ReadLog") -> "ReadLog":
        counts = dict(self.counts)
        for key, count in other.counts.items():
            counts[key] = counts.get(key, 0) + count
        return ReadLog(counts, {**other.notices, **self.notices})

    @property
    def stated(self) -> dict[str, int]:
        return {key: self[key] for key in _PHRASES if self[key]}

    @property
    def changed_text(self) -> bool:
        return bool(self["edits"] or self.stated)

    def summary(self, label: str) -> list[str]:
        """The notices for a whole corpus."""
        said = [*self.notices.values(), *(f"{label}: {phrase}" for phrase in phrases(self.stated))]
        if (share := self["skipped_rows"] / max(self["documents"], 1)) > ALARMING_SHARE:
            said.append(
                f"WARNING: {share:.1%} of the rows of {label} were skipped. So many usually mean "
                "the wrong format; check --input-format, --column and --quoting"
            )
        # A replacement stands for one byte or so, and takes three.
        replaced = self["replacements"]
        share = replaced / max(self["text_bytes"] - 2 * replaced, replaced, 1)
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
