"""From a corpus and its options to the selection of each split's sources."""

from collections.abc import Callable, Mapping
from pathlib import Path

from tokenmill.errors import InputError
from tokenmill.runtime.resources import Runtime
from tokenmill.selection.filters import Filters
from tokenmill.selection.holdout import by_shares, hold_out
from tokenmill.selection.rules import TRAIN, Selection
from tokenmill.text.corpus import Corpus
from tokenmill.text.cutting import Boundaries


def select_documents(
    corpora: Mapping[str, Corpus],
    fractions: Mapping[str, float],
    filters: Filters,
    boundaries: Callable[[], Boundaries],
    runtime: Runtime,
    folder: Path = Path(),
    *,
    takes_tail: bool = True,
) -> dict[str, Selection]:
    """For each split that has sources. The selections last as long as the runtime's scratch."""
    if filters != Filters():
        raise InputError("documents cannot be dropped yet")
    selections = {split: Selection(split=split) for split in corpora}
    if TRAIN in corpora and fractions:
        selections[TRAIN] = (
            hold_out(corpora[TRAIN], fractions, boundaries(), runtime)
            if takes_tail
            else by_shares(fractions)
        )
    return selections
