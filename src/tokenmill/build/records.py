"""Runs the planned steps of a tokenizer or a corpus, and describes the result for the manifest."""

import os

from msgspec import structs

from tokenmill.build.plan import CorpusPlan, GroupPlan
from tokenmill.build.recipe import PartRecipe, stored_options, without_folders
from tokenmill.build.runner import Runner
from tokenmill.build.workspace import Workspace
from tokenmill.corpus.rules import TRAIN, VALID
from tokenmill.corpus.splits import check_shares
from tokenmill.dataset.manifest import CorpusRecord
from tokenmill.errors import InputError
from tokenmill.options import off_default
from tokenmill.runtime.progress import Reporter
from tokenmill.runtime.resources import Runtime
from tokenmill.sources.record import SourceRecord
from tokenmill.tokenized.encoding import check_space
from tokenmill.tokenized.record import ArrayRecord
from tokenmill.tokenizer.loading import Loading
from tokenmill.training.record import TokenizerRecord, describe


def check_apart(group: GroupPlan, space: Workspace) -> None:
    inside = os.path.join(os.path.abspath(space.output), "")
    corpora = (corpus for planned in group.corpora.values() for corpus in planned.corpora.values())
    for source in (source for corpus in corpora for source in corpus.sources):
        if any(file.blob.name.startswith(inside) for file in source.files):
            raise InputError(
                f"the source {source.label} lies inside the output folder; keep the two apart"
            )


def build_tokenizer(
    group: GroupPlan, space: Workspace, runner: Runner, runtime: Runtime
) -> TokenizerRecord:
    how = group.corpora[group.name].recipe.tokenizer
    if isinstance(how, Loading):
        record = structs.replace(
            runner.result(group.tokenizer).record, origin=without_folders(how.tokenizer)
        )
    else:
        if not runner.reuse(group.tokenizer):  # before the long work, then
            sizes = [p.corpora[TRAIN].size for p in group.corpora.values() if p.corpora]
            check_space(space.output, sum(sizes), 4 if how.vocab_size > 1 << 16 else 2)
        record = runner.result(group.tokenizer).record
        record = structs.replace(record, training=stored_options(record.training or {}))

    folder = f"tokenizer/{group.name}"
    earlier = space.previous and space.previous.tokenizers.get(folder)
    if earlier and _ids_of(earlier) != _ids_of(record):
        if record.extension and _ids_of(earlier) == _ids_of(describe(group.base)):
            return record  # it is the earlier one that was extended, so its ids stay
        advice = "" if isinstance(how, Loading) else "; --tokenizer-train keeps it as text is added"
        runtime.reporter.notice(
            f"{folder} is replaced, so every id has changed, and a model trained on the earlier "
            f"arrays no longer matches{advice}"
        )
    return record


def _ids_of(tokenizer: TokenizerRecord) -> object:
    return (
        tokenizer.merges_digest,
        tokenizer.special_tokens,
        tokenizer.split_pattern,
        tokenizer.changes,
    )


def build_corpus(name: str, planned: CorpusPlan, runner: Runner, runtime: Runtime) -> CorpusRecord:
    recipe = planned.recipe
    read = {split: runner.result(step).record for split, step in planned.arrays.items()}
    mixed = [runner.result(step).record for step in planned.mixed.values()]
    exports = {format: runner.result(step).record for format, step in planned.exports.items()}
    account = planned.selection and planned.selection.account
    accounted = runner.result(account).record if account else None

    # No key holds a source's name, which may have changed while its content has not.
    sources = {split: corpus.records(runtime) for split, corpus in planned.corpora.items()}
    made = {
        split: array for each in (*read.values(), *mixed) for split, array in each.by_split.items()
    }
    arrays = {}
    for split in sorted(made, key=lambda split: (split != TRAIN, split != VALID, split)):
        origin = split if split in sources else TRAIN
        is_whole = not (
            made[split].shuffle
            or made[split].changed
            or accounted
            or (origin == TRAIN and recipe.splits.fractions)
        )
        arrays[split] = structs.replace(
            made[split], sources=_listed(sources.get(origin, []), is_whole)
        )
    _check_sizes(name, planned, arrays, runtime.reporter)

    selection = stored_options(off_default(recipe.filters))
    if recipe.splits.fractions.keys() - {VALID}:
        selection["fractions"] = recipe.splits.fractions
    return CorpusRecord(
        arrays,
        read[TRAIN].holdout if read else None,
        off_default(recipe.reading) if read else {},
        exports,
        recipe.credit,
        recipe.checks.expect,
        selection=selection if read else {},
        account=accounted,
        read_counts={split: each.read_counts for split, each in read.items() if each.read_counts},
        part_of=recipe.mixture if isinstance(recipe, PartRecipe) else None,
        sources=[] if TRAIN in arrays else _listed(sources[TRAIN], is_whole=False),
    )


def _listed(sources: list[SourceRecord], is_whole: bool) -> list[SourceRecord]:
    """An array decodes to a source's very bytes only if it holds all of it, unchanged, in order."""
    return sources if is_whole else [structs.replace(s, verbatim=False) for s in sources]


def _check_sizes(
    name: str, planned: CorpusPlan, arrays: dict[str, ArrayRecord], reporter: Reporter
) -> None:
    if planned.corpora and TRAIN in arrays:
        sizes = {split: array.text_bytes for split, array in arrays.items()}
        check_shares(name, planned.recipe.splits.fractions, sizes, reporter)
    shuffle = arrays[TRAIN].shuffle if TRAIN in arrays else None
    for part, taken in shuffle.parts.items() if shuffle else ():
        if taken.tokens > taken.available_tokens:
            reporter.notice(
                f"{part} is too small for its share of {name}, so it is repeated: "
                f"{taken.tokens / taken.available_tokens:,.2f} epochs"
            )
