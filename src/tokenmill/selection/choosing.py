"""From corpora and their options to the selection of each split's sources, without a build."""

from collections.abc import Callable, Mapping
from pathlib import Path

from tokenmill.runtime.resources import Runtime
from tokenmill.selection.filters import Filters
from tokenmill.selection.holdout import hold_out
from tokenmill.selection.reasons import summary
from tokenmill.selection.request import Request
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
    request = Request.of(corpora, fractions, filters, folder, runtime, takes_tail=takes_tail)
    if request.drops:
        return select_together({"text": request}, boundaries, runtime, is_mixture=False)["text"]
    selections = {split: Selection(split=split) for split in corpora}
    if request.fractions:
        selections[TRAIN] = hold_out(
            corpora[TRAIN], fractions, boundaries(), runtime, takes_tail=takes_tail
        )
    return selections


def select_together(
    requests: Mapping[str, Request],
    boundaries: Callable[[], Boundaries],
    runtime: Runtime,
    *,
    is_mixture: bool = True,
) -> dict[str, dict[str, Selection]]:
    """For corpora whose copies are sought across them all, as a mixture's parts are."""
    from tokenmill.selection.indexing import index_documents

    folder = runtime.scratch_file("")
    for name in requests:
        (folder / name).mkdir(parents=True)
    results = index_documents(requests, boundaries, runtime, folder.joinpath, is_mixture=is_mixture)
    for result in results.values():
        if result.dropped:
            runtime.reporter.notice(summary(result.read, result.dropped))
    return {
        name: {
            split: listed.selection(split, folder / listed.file)
            for split, listed in result.by_split.items()
        }
        for name, result in results.items()
    }
