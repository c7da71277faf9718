"""Why a document may be in no split."""

WHERE = "where"
CONTAMINATED = "contaminated"
EXACT_COPY, NEAR_COPY = "exact copy", "near copy"
HELD_OUT_COPY, HELD_OUT_NEAR_COPY = "exact copy of held-out", "near copy of held-out"

# As the account names each, and as a card words it. The first two are found by the reader.
REASONS = {
    "null": "has no text (null)",
    "bad row": "could not be read",
    WHERE: "fails the filter",
    CONTAMINATED: "overlaps a benchmark item",
    HELD_OUT_COPY: "copy of a held-out document",
    HELD_OUT_NEAR_COPY: "near copy of a held-out document",
    EXACT_COPY: "copy of an earlier document",
    NEAR_COPY: "near copy of an earlier document",
}
