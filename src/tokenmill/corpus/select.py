"""Gives every document a fate: a split, or a reason to be in none.

Where nothing is dropped, a look at the first block usually settles it. Otherwise one pass puts all
documents through the filters and fingerprints them, the matcher compares them, and later passes
follow the listing that this leaves.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Self

from tokenmill.corpus import reasons
from tokenmill.corpus.contamination import find_benchmarks, read_benchmarks
from tokenmill.corpus.corpus import Corpus
from tokenmill.corpus.filters import Filters
from tokenmill.corpus.reader import Reader
from tokenmill.corpus.record import Account
from tokenmill.corpus.sample import Sample
from tokenmill.corpus.selection import Selection, SplitText, with_fates
from tokenmill.corpus.splits import TRAIN, VALID
from tokenmill.corpus.stages import Filter
from tokenmill.corpus.tail import find_tail, without_blanks
from tokenmill.errors import InputError
from tokenmill.runtime.record import Record
from tokenmill.runtime.resources import Runtime
from tokenmill.sources.block import FIRST_REASON, SKIP_REASONS, Block
from tokenmill.sources.checks import refuse_absent_separator, refuse_spelled_specials
from tokenmill.sources.cutter import Boundaries
from tokenmill.tokenizer.coder import Coder
from tokenmill.tokenizer.model import Model

_FIRST_BLOCKS = 4


@dataclass(frozen=True)
class SelectRequest:
    """What is asked of one corpus's documents."""

    corpora: dict[str, Corpus]  # by each split that has sources of its own
    fractions: dict[str, float] = field(default_factory=dict)  # of those held out of `train`
    filters: Filters = field(default_factory=Filters)
    benchmarks: Corpus | None = None
    # Text for the tokenizer alone has no tail held out, and plain text there needs no columns.
    is_for_tokenizer: bool = False

    @classmethod
    def of(
        cls,
        corpora: Mapping[str, Corpus],
        fractions: Mapping[str, float],
        filters: Filters,
        folder: Path,
        runtime: Runtime,
        *,
        is_for_tokenizer: bool = False,
    ) -> Self:
        """Finds the benchmarks, whose relative paths start at `folder`, but reads nothing."""
        specs = filters.decontaminate
        benchmarks = find_benchmarks(specs, folder, runtime) if specs else None
        shares = dict(fractions) if TRAIN in corpora else {}
        if is_for_tokenizer:  # Every sample of a corpus then has the same tokenizer.
            filters = replace(filters, sample=None)
        # The benchmarks are known by their content, and not by their paths.
        return cls(
            dict(corpora), shares, replace(filters, decontaminate=()), benchmarks, is_for_tokenizer
        )

    @property
    def drops(self) -> bool:
        """Whether the user has asked for documents to be dropped."""
        return any((self.benchmarks, self.filters.sample, self.dedups, *first_filters(self)))

    @property
    def dedups(self) -> bool:
        return self.filters.dedup in ("exact", "near")

    def only(self, split: str) -> Self:
        fractions = self.fractions if split == TRAIN else {}
        return replace(self, corpora={split: self.corpora[split]}, fractions=fractions)


class SelectResult(Record, frozen=True):
    by_split: dict[str, Selection]  # for each split that has sources of its own
    account: Account | None = None  # only where documents could be dropped


def first_filters(request: SelectRequest) -> Iterator[Filter]:
    """Those that see every document, before any is held out."""
    if conditions := request.filters.conditions:
        from tokenmill.corpus.where import Where

        yield Where(conditions, spares_plain_text=request.is_for_tokenizer)


def _training_filters(request: SelectRequest, model: Model, runtime: Runtime) -> Iterator[Filter]:
    """Those that see what the holdouts leave for training."""
    if request.benchmarks:
        yield read_benchmarks(request.benchmarks, model.separator, runtime)
    if request.filters.sample:
        yield Sample(request.filters.sample)


def needs_all_splits(requests: Mapping[str, SelectRequest], is_mixture: bool) -> bool:
    """Whether all documents must be indexed together, and accounted for."""
    return _compares_parts(requests, is_mixture) or any(each.drops for each in requests.values())


def _compares_parts(requests: Mapping[str, SelectRequest], is_mixture: bool) -> bool:
    """What one part of a mixture holds out may stand in another part's training text."""
    return is_mixture and any(len(each.corpora) > 1 or each.fractions for each in requests.values())


def select(
    requests: Mapping[str, SelectRequest],
    model: Model,
    runtime: Runtime,
    folder: Path,
    *,
    is_mixture: bool = False,
    lists_dropped: bool = True,
) -> dict[str, SelectResult]:
    """For one corpus, or a mixture's parts in order. It writes its files into `folder`."""
    boundaries = Boundaries.of(Coder(model))
    compares_all = _compares_parts(requests, is_mixture)
    texts = []
    for name, request in requests.items():
        first, dedup = list(first_filters(request)), request.filters.dedup
        for split, corpus in request.corpora.items():
            refuse_spelled_specials(corpus.sources, boundaries, runtime)
            for stage in first:
                stage.check_sources(corpus.sources, boundaries, runtime)
            selection, last = Selection(split), []
            if split == TRAIN:
                refuse_absent_separator(corpus.sources)
                _refuse_single_text(request, boundaries, runtime)
                selection = _hold_out(request, first, boundaries, runtime)
                last = list(_training_filters(request, model, runtime))
            # Named splits stay as they are given, unless duplicates are sought.
            is_compared = split == TRAIN or compares_all or request.dedups
            guards = dedup is None and (compares_all or _may_leak(corpus, selection))
            matching = "held-out" if guards else None if dedup == "none" else dedup
            needed = [split] if request.is_for_tokenizer else selection.splits
            texts.append(
                SplitText(name, corpus, selection, first, last, matching, is_compared, needed)
            )

    is_asked = needs_all_splits(requests, is_mixture)
    unlisted = {
        name: SelectResult({t.selection.split: t.selection for t in texts if t.name == name})
        for name in requests
    }
    if not is_asked and not any(text.matching for text in texts):
        return unlisted
    from tokenmill.corpus.ledger import settle

    compared = texts if is_asked else [text for text in texts if text.is_compared]
    settled = settle(compared, model, runtime, folder, lists_dropped)
    causes = {cause for _, account in settled.values() for cause in account.dropped}
    if not is_asked and causes <= set(SKIP_REASONS):
        return unlisted
    return {
        name: SelectResult(unlisted[name].by_split | by_split, account)
        for name, (by_split, account) in settled.items()
    }


def select_documents(
    corpora: Mapping[str, Corpus],
    fractions: Mapping[str, float],
    filters: Filters,
    model: Model,
    runtime: Runtime,
    folder: Path = Path(),
    *,
    is_for_tokenizer: bool = False,
) -> dict[str, Selection]:
    """`select` outside a build. The selections last as long as the runtime's scratch."""
    request = SelectRequest.of(
        corpora, fractions, filters, folder, runtime, is_for_tokenizer=is_for_tokenizer
    )
    if selection := _filtered_as_read(request, model, runtime):
        return {TRAIN: selection}
    place = runtime.scratch_file("")
    selected = select({"text": request}, model, runtime, place, lists_dropped=False)["text"]
    if (account := selected.account) and account.dropped:
        runtime.reporter.notice(reasons.summary(account.read, account.dropped))
    return selected.by_split


def _filtered_as_read(request: SelectRequest, model: Model, runtime: Runtime) -> Selection | None:
    """Conditions alone need no pass of their own on rows, each of which lies in one block.

    The first blocks must show that some text is kept. If not, only the pass can say why.
    """
    if request.fractions or request.dedups or list(request.corpora) != [TRAIN]:
        return None
    corpus, filters = request.corpora[TRAIN], list(first_filters(request))
    has_rows = all(source.has_rows for source in corpus.sources)
    if len(filters) != 1 or request.benchmarks or request.filters.sample or not has_rows:
        return None
    selection, boundaries = Selection(row_filter=filters[0]), Boundaries.of(Coder(model))
    filters[0].check_sources(corpus.sources, boundaries, runtime)
    reader = Reader(corpus.pieces(runtime), runtime)
    with closing(reader.blocks(boundaries, columns=selection.columns)) as blocks:
        first = map(selection.filtered, islice(blocks, _FIRST_BLOCKS))
        return None if _empty_splits(first, selection) else selection


def _refuse_single_text(request: SelectRequest, boundaries: Boundaries, runtime: Runtime) -> None:
    """Shuffling, mixing and dropping go by whole documents, so they need more than one."""
    corpus = request.corpora[TRAIN]
    source, *others = corpus.sources
    if (
        others
        or source.bundle
        or source.has_rows
        or source.reading.separator
        or request.is_for_tokenizer
    ):
        return
    if corpus.is_reordered or request.dedups or request.benchmarks or request.filters.sample:
        documents = 0
        for block in Reader(corpus.pieces(runtime), runtime).blocks(boundaries):
            if (documents := documents + len(block) - block.continues) > 1:
                return
        if documents:
            raise InputError(
                f"{source.label} is a single document, and only whole documents are shuffled, "
                "mixed or dropped; cut it with --separator paragraph, line or STRING, or keep it "
                "whole with --separator none"
            )


def _may_leak(corpus: Corpus, selection: Selection) -> bool:
    """Hashes keep equal documents together, but only if all are hashed in one way."""
    kinds = {source.has_rows for source in corpus.sources}
    return bool(selection.tail or (selection.fractions and len(kinds) > 1))


def _hold_out(
    request: SelectRequest, first: Sequence[Filter], boundaries: Boundaries, runtime: Runtime
) -> Selection:
    """By hash or, where that leaves training or validation no text, by the text's tail."""
    corpus, fractions = request.corpora[TRAIN], request.fractions
    selection = Selection(TRAIN, fractions)
    if not fractions or request.is_for_tokenizer:
        return selection

    def blocks(first_piece: int) -> Iterator[Block]:
        reader = Reader(corpus.pieces(runtime)[first_piece:], runtime)
        columns = [column for stage in first for column in stage.columns]
        for block in reader.blocks(boundaries, keeps_documents=True, columns=columns):
            with block.decoding():
                yield with_fates(block, [(stage, FIRST_REASON) for stage in first])

    empty = _empty_splits(blocks(0), selection)
    if empty == selection.splits:
        if first:
            return selection  # the pass that applies the filters says why nothing is left
        raise corpus.empty()
    if VALID in fractions and (TRAIN in empty or VALID in empty):
        if (tail := find_tail(corpus, blocks, fractions[VALID], boundaries, runtime)) is None:
            what = "what --where keeps of " if first else ""
            raise InputError(
                f"{what}{corpus.sources[0].label} is too short to hold any of it out; "
                "give --valid, or --holdout 0 for no validation split"
            )
        runtime.reporter.notice(
            f"too few documents to hold out {100 * fractions[VALID]:g}% of them; the text's tail "
            "is held out instead"
        )
        selection = Selection(TRAIN, fractions, tail)
        empty = _empty_splits(blocks(0), selection) if len(fractions) > 1 else []
    if empty:
        raise InputError(
            f"{corpus.sources[0].label} has too few documents for the shares in `splits`: "
            f"{empty[0]} gets none; change the shares, or give the split its own sources"
        )
    return selection


def _empty_splits(blocks: Iterator[Block], selection: Selection) -> list[str]:
    """It reads only until every split has some text, which is usually the first block."""
    empty = selection.splits
    for block in blocks:
        parts = selection.divide(without_blanks(block))
        if not (empty := [split for split in empty if not parts[split].text]):
            break
    return empty
