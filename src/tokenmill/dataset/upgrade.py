"""Brings the manifest of an earlier format up to date. No other code knows those formats."""

from contextlib import suppress
from typing import Any


def upgrade(tree: dict[str, Any]) -> None:
    """Changes a parsed manifest in place, but for its `format_version`.

    Format 2 only added keys to format 1, so the two are read alike.
    """
    if tree.get("format_version") not in (1, 2):
        return
    tree.pop("steps", None)  # The results of steps now lie in `.tokenmill/`.
    # What has the wrong shape is left as it is, and the check of types then names it.
    with suppress(AttributeError, KeyError, TypeError):
        for corpus in tree["corpora"].values():
            if mixture := corpus.pop("part_of", None):
                corpus["part_of"] = [mixture]
            if (holdout := corpus["holdout"]) and holdout["tail"]:
                holdout["tail"] = {}  # It was given in blocks, which say nothing of the sources.
            for array in corpus["arrays"].values():
                array.pop("pieces", None)
