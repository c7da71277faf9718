"""From corpora and their options to the selection of each split's sources, without a build."""

from collections.abc import Callable, Mapping
from pathlib import Path

from tokenmill.corpus.corpus import Corpus
from tokenmill.corpus.filters import Filters
from tokenmill.corpus.holdout import hold_out
from tokenmill.corpus.reasons import summary
from tokenmill.corpus.request import Request
from tokenmill.corpus.rules import TRAIN, Selection
from tokenmill.runtime.resources import Runtime
from tokenmill.sources.cutting import Boundaries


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
        return _by_index(request, boundaries, runtime)
    selections = {split: Selection(split=split) for split in corpora}
    if request.fractions:
        selections[TRAIN] = hold_out(
            corpora[TRAIN], fractions, boundaries(), runtime, takes_tail=takes_tail
        )
    return selections


def _by_index(
    request: Request, boundaries: Callable[[], Boundaries], runtime: Runtime
) -> dict[str, Selection]:
    from tokenmill.corpus.indexing import index_documents

    folder = runtime.scratch_file("")
    (folder / "text").mkdir(parents=True)
    requests = {"text": request}
    found = index_documents(requests, boundaries, runtime, folder.joinpath, names_dropped=False)[
        "text"
    ]
    if found.dropped:
        runtime.reporter.notice(summary(found.read, found.dropped))
    listings = found.by_split.items()
    return {split: listed.selection(split, folder / listed.file) for split, listed in listings}
