"""The step that describes, for the manifest, what the corpora's steps have made."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from msgspec import structs

from tokenmill import _kernel
from tokenmill.build.kept_corpora import KeptCorpora
from tokenmill.build.recipe import Recipe
from tokenmill.build.step import Context, Step, StepResult, step
from tokenmill.build.steps import Arrays
from tokenmill.build.tables import CorpusRecipe
from tokenmill.corpus.corpus import Corpus
from tokenmill.corpus.record import Account
from tokenmill.corpus.splits import TRAIN, VALID, check_shares
from tokenmill.dataset.manifest import FORMAT_VERSION, CorpusRecord, Manifest
from tokenmill.options import off_default
from tokenmill.runtime.progress import Reporter
from tokenmill.runtime.resources import Runtime
from tokenmill.sources.record import SourceRecord
from tokenmill.tokenized.record import ArrayRecord, ChatRecord, PackingRecord
from tokenmill.tokenizer.loader import LoadOptions
from tokenmill.training.record import TokenizerRecord


@dataclass
class CorpusPlan:
    """Which steps make the files of one corpus."""

    table: CorpusRecipe
    texts: dict[str, Corpus] = field(default_factory=dict)  # by each split that has sources
    account: Step[Account | None] | None = None
    file_names: Step[str] | None = None
    encoded: dict[str, Step[Arrays]] = field(default_factory=dict)  # by the split that each reads
    arranged: dict[str, Step[Arrays]] = field(default_factory=dict)  # by the split that each writes
    exports: dict[str, Step[dict[str, list[str]]]] = field(default_factory=dict)  # by format
    packed: Step[dict[str, PackingRecord]] | None = None

    @property
    def arrays(self) -> list[Step[Arrays]]:
        return [*self.arranged.values(), *self.encoded.values()]


@step()
def describe_contents(
    context: Context,
    *,
    recipe: Recipe,
    tokenizers: Mapping[str, Step[TokenizerRecord]],
    corpora: Mapping[str, CorpusPlan],
    kept: KeptCorpora,
) -> StepResult[Manifest]:
    """The manifest, though with only the kept corpora's files. In memory are the new tokenizers.

    No step's key holds the name of a source or a tokenizer, so the names are filled in here.
    """
    described, models = dict(kept.tokenizers), {}
    for name, tokenizer in tokenizers.items():
        described[f"tokenizer/{name}"] = _tokenizer(recipe, name, tokenizer.record)
        if model := tokenizer.result.in_memory:
            models[f"tokenizer/{name}"], tokenizer.result.in_memory = model, None
    records = kept.corpora | {
        name: _corpus(recipe, name, planned, context.runtime) for name, planned in corpora.items()
    }
    manifest = Manifest(
        FORMAT_VERSION,
        _kernel.UNICODE_VERSION,
        recipe.about,
        verified=False,
        tokenizers=dict(sorted(described.items())),
        corpora={name: records[name] for name in recipe.corpora if name in records},
        files=kept.files,
    )
    return StepResult(manifest, in_memory=models)


def _tokenizer(recipe: Recipe, name: str, record: TokenizerRecord) -> TokenizerRecord:
    table = recipe.corpora[name]
    if isinstance(table.tokenizer, LoadOptions):
        origin = recipe.paths.saved("tokenizer", table.tokenizer.tokenizer)
        return structs.replace(record, origin=origin)
    named = {"extend": recipe.paths.saved("extend", table.tokenizer.extend)}
    if own_text := recipe.paths.saved("tokenizer_train", table.splits.tokenizer_train):
        named["tokenizer_train"] = ", ".join(own_text)
    return structs.replace(record, training=(record.training or {}) | named)


def _corpus(recipe: Recipe, name: str, planned: CorpusPlan, runtime: Runtime) -> CorpusRecord:
    table = planned.table
    read = {split: each.record for split, each in planned.encoded.items()}
    arranged = [each.record for each in planned.arranged.values()]
    account = planned.account.record if planned.account else None

    sources = {
        split: [
            structs.replace(source, verbatim=False) if i in read[split].edited_sources else source
            for i, source in enumerate(text.records(runtime))
        ]
        for split, text in planned.texts.items()
    }
    made = {
        split: array
        for each in (*read.values(), *arranged)
        for split, array in each.by_split.items()
    }
    arrays = {}
    for split in sorted(made, key=lambda split: (split != TRAIN, split != VALID, split)):
        origin = split if split in sources else TRAIN
        is_whole = not (
            made[split].shuffle
            or made[split].changed
            or account
            or (origin == TRAIN and table.splits.fractions)
        )
        arrays[split] = structs.replace(
            made[split],
            sources=_listed(sources.get(origin, []), is_whole),
            packing=planned.packed.record[split] if planned.packed else None,
        )
    _check_sizes(name, planned, arrays, runtime.reporter)

    selection: dict[str, Any] = {
        key: recipe.paths.saved(key, value) for key, value in off_default(table.filters).items()
    }
    if table.splits.fractions.keys() - {VALID}:
        selection["fractions"] = table.splits.fractions
    return CorpusRecord(
        arrays,
        read[TRAIN].holdout if read else None,
        off_default(table.reading) if read else {},
        {format: each.record for format, each in planned.exports.items()},
        table.credit,
        table.checks.expect,
        selection=selection if read else {},
        account=account,
        read_counts={split: each.read_counts for split, each in read.items() if each.read_counts},
        chat=_chat([each.chat for each in read.values() if each.chat]),
        part_of=list(table.part_of),
        file_names=planned.file_names.record if planned.file_names else None,
        sources=[] if TRAIN in arrays else _listed(sources[TRAIN], is_whole=False),
    )


def _chat(records: list[ChatRecord]) -> ChatRecord | None:
    """One for all the splits, which differ only in their conversations."""
    kept = {split: array for record in records for split, array in record.conversations.items()}
    return structs.replace(records[0], conversations=kept) if records else None


def _listed(sources: list[SourceRecord], is_whole: bool) -> list[SourceRecord]:
    """An array decodes to a source's very bytes only if it holds all of it, unchanged, in order."""
    return sources if is_whole else [structs.replace(s, verbatim=False) for s in sources]


def _check_sizes(
    name: str, planned: CorpusPlan, arrays: dict[str, ArrayRecord], reporter: Reporter
) -> None:
    if planned.texts and TRAIN in arrays:
        sizes = {split: array.text_bytes for split, array in arrays.items()}
        check_shares(name, planned.table.splits.fractions, sizes, reporter)
    shuffle = arrays[TRAIN].shuffle if TRAIN in arrays else None
    for part, taken in shuffle.parts.items() if shuffle else ():
        if taken.tokens > taken.available_tokens:
            reporter.notice(
                f"{part} is too small for its share of {name}, so it is repeated: "
                f"{taken.tokens / taken.available_tokens:,.2f} epochs"
            )
