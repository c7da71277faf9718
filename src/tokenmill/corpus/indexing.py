"""Gives a fate to every document of corpora from which some may be dropped.

One pass reads all their text. Copies are then found among the fingerprints, and each split's
sources get a listing, which later passes follow.
"""

from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from tokenmill.corpus.accounting import Accountant, ScannedText, Tally
from tokenmill.corpus.contamination import Items, read_items
from tokenmill.corpus.duplicates import EXACT, NEAR, find_copies
from tokenmill.corpus.filters import RowFilter
from tokenmill.corpus.holdout import hold_out
from tokenmill.corpus.indexed import Indexed, Listed
from tokenmill.corpus.request import Request
from tokenmill.corpus.rules import TRAIN, Selection
from tokenmill.corpus.scanning import scan
from tokenmill.corpus.table import concatenate
from tokenmill.runtime.resources import Runtime
from tokenmill.sources.cutting import Boundaries


def index_documents(
    requests: Mapping[str, Request],
    boundaries: Callable[[], Boundaries],
    runtime: Runtime,
    locate: Callable[[str], Path],
    *,
    is_mixture: bool = False,
    names_dropped: bool = True,
) -> dict[str, Indexed]:
    """In a mixture, exact copies of held-out documents go even from a corpus without `dedup`.

    `locate` gives the place for each file that the result names. Without `names_dropped`, the
    file of dropped documents is not written.
    """
    levels = {request.dedup for request in requests.values()}
    finds_exact, finds_near = is_mixture or any(levels), "near" in levels
    columns = ("segments", *["hashes"] * finds_exact, *["signatures"] * finds_near)
    texts = [
        _scan(name, split, request, columns, boundaries, runtime)
        for name, request in requests.items()
        for split in request.corpora
    ]

    table = concatenate([task.table for text in texts for task in text.tasks])
    exact = find_copies(table, EXACT, runtime) if finds_exact else None
    near = find_copies(table, NEAR, runtime, exact) if finds_near else None

    accountant, results = Accountant(texts, table["segments"], exact, near), {}
    for name in requests:
        by_split, tally, account = {}, Tally(), f"{name}/dropped.parquet"
        with ExitStack() as stack:
            note = None
            if names_dropped:
                from tokenmill.corpus.dropped import DroppedWriter

                file = stack.enter_context(locate(account).open("wb"))
                note = stack.enter_context(closing(DroppedWriter(file, accountant.names))).add
            for text in (text for text in texts if text.name == name):
                held, split = text.shares, text.shares.split
                with locate(path := f"{name}/{split}.listing").open("wb") as listing:
                    blocks, digests = accountant.settle(text, listing, tally, note)
                by_split[split] = Listed(path, blocks, digests, held.holdout, held.fractions)
        results[name] = Indexed(by_split, tally.read, tally.by_reason, account)
    for column in (*table.values(), exact, near):
        if column is not None:
            column.path.unlink()
    return results


def _scan(
    name: str,
    split: str,
    request: Request,
    columns: tuple[str, ...],
    boundaries: Callable[[], Boundaries],
    runtime: Runtime,
) -> ScannedText:
    corpus, selection = request.corpora[split], Selection(split=split)
    items: Items | None = None
    if split == TRAIN:
        cuts = boundaries()
        if request.benchmarks:
            items = read_items(request.benchmarks, (cuts.end_of_text or b"").decode(), runtime)
        selection = hold_out(
            corpus, request.fractions, cuts, runtime, request.conditions, request.takes_tail
        )
    passages = items.passages if items else None
    job = partial(scan, selection, request.conditions, passages, columns, boundaries)
    with corpus.open_pass(runtime, f"index {name} {split}") as text_pass:
        tasks = [task for task, _ in text_pass.run(job)]
    if not tasks:
        raise corpus.empty()
    row_filter = RowFilter(request.conditions)
    for task in tasks:
        row_filter.learn_from(task.row_filter)
    row_filter.check(corpus, runtime.reporter)
    needed = selection.splits if request.takes_tail else [split]
    return ScannedText(name, corpus, selection, needed, request.dedup, items, tasks)
