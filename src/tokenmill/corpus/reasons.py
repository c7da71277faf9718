"""Why a document may be in no split."""

from tokenmill.sources.block import SKIP_REASONS

NULL, BAD_ROW = SKIP_REASONS
WHERE = "where: "  # and then the condition that the document fails
CONTAMINATED = "contaminated"
NOT_SAMPLED = "not sampled"
EXACT_COPY, NEAR_COPY = "exact copy", "near copy"
HELD_OUT_COPY, HELD_OUT_NEAR_COPY = "exact copy of held-out", "near copy of held-out"

# As the account names each, and as a card words it.
REASONS = {
    NULL: "has no text (null)",
    BAD_ROW: "could not be read",
    "where": "fails the filter",  # in datasets of release 0.2
    CONTAMINATED: "overlaps a benchmark item",
    NOT_SAMPLED: "not in the sample",
    HELD_OUT_COPY: "copy of a held-out document",
    HELD_OUT_NEAR_COPY: "near copy of a held-out document",
    EXACT_COPY: "copy of an earlier document",
    NEAR_COPY: "near copy of an earlier document",
}


def summary(read: int, dropped: dict[str, int]) -> str:
    causes = ", ".join(f"{reason[:80]}: {count:,}" for reason, count in dropped.items())
    return f"{sum(dropped.values()):,} of {read:,} documents are dropped ({causes})"
