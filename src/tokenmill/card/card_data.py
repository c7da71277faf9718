"""Measures a dataset's arrays, and writes the statistics, plots and previews under `card/`."""

from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np

from tokenmill.card import plots, preview, records
from tokenmill.card.id_scan import scan
from tokenmill.card.leakage import leaked_documents
from tokenmill.card.markdown import percent
from tokenmill.card.measures import Integers, MeasuredArray, percentile, ratio, token_table, usage
from tokenmill.card.records import HIGH_OVERLAP, SPAN_TOKENS, CardStats, CorpusStats, SplitStats
from tokenmill.corpus.splits import TRAIN, VALID
from tokenmill.dataset.dataset import Dataset
from tokenmill.dataset.manifest import CorpusRecord
from tokenmill.errors import InputError
from tokenmill.runtime.resources import Runtime

_RARE_BELOW = 100
_WORD_SAMPLE = 50_000  # tokens

_Key = tuple[str, str]  # an array's corpus and split


def write_card_data(dataset: Dataset, folder: Path, runtime: Runtime) -> list[str]:
    """Writes into `folder`/card, and gives the paths, relative to `folder`."""
    (folder / "card").mkdir(parents=True, exist_ok=True)
    measures = _Measures(dataset, runtime)
    corpora, written = {}, [records.PATH]
    for name, corpus in dataset.manifest.corpora.items():
        if corpus.arrays:
            corpora[name], paths = _write_corpus(name, corpus, measures, folder)
            written += paths
            _refuse_leaked_splits(name, corpus, corpora[name])
            for notice in _leakage_notices(name, corpus, corpora[name]):
                runtime.reporter.notice(notice)
    stats = CardStats(corpora, _RARE_BELOW, _WORD_SAMPLE, preview.ROWS, preview.ROW_TOKENS)
    encoded = msgspec.json.encode(stats)
    (folder / records.PATH).write_bytes(msgspec.json.format(encoded, indent=1) + b"\n")
    return written


class _Measures:
    """What takes a pass over an array. A held-out one is compared with its training array."""

    def __init__(self, dataset: Dataset, runtime: Runtime) -> None:
        self.arrays: dict[_Key, MeasuredArray] = {}
        self.counts: dict[_Key, Integers] = {}  # of the ids that the vocabulary has
        self.overlaps: dict[_Key, float] = {}
        self.copies: dict[_Key, int] = {}
        built = dataset.manifest
        for folder in built.tokenizers:
            model = dataset.model(folder)
            table, ids_in_use = token_table(model.vocab), np.fromiter(model.vocab, np.int64)
            for token_id in model.opening_ids:
                table[token_id] = b""
            arrays = {
                (name, split): MeasuredArray(dataset.array(name, split), table, model.end_of_text)
                for name, split, record in built.arrays()
                if record.tokenizer == folder
            }
            self.arrays |= arrays
            for key, array in arrays.items():
                held_out = {
                    (name, split): other
                    for (name, split), other in arrays.items()
                    if split != TRAIN and key == ([*built.corpora[name].part_of, name][0], TRAIN)
                }
                self.counts[key] = self._scan(array, held_out, runtime)[ids_in_use]

    def _scan(
        self, array: MeasuredArray, held_out: dict[_Key, MeasuredArray], runtime: Runtime
    ) -> Integers:
        counts, overlaps = scan(
            array.ids,
            len(array.table),
            [other.ids for other in held_out.values()],
            threads=runtime.workers,
            memory=runtime.budget // 2,
        )
        for (key, other), tokens in zip(held_out.items(), overlaps, strict=True):
            self.overlaps[key] = tokens / max(len(other.ids), 1)
            self.copies[key] = leaked_documents(array, other, runtime.workers)
        return counts


def _write_corpus(
    name: str, corpus: CorpusRecord, measures: _Measures, folder: Path
) -> tuple[CorpusStats, list[str]]:
    splits, lengths = {}, {}
    for split in corpus.arrays:
        array, counts = measures.arrays[name, split], measures.counts[name, split]
        lengths[split] = array.lengths()
        words, tokens = array.words(_WORD_SAMPLE)
        never_seen, rare, live = usage(counts, _RARE_BELOW)
        splits[split] = SplitStats(
            median_length=percentile(lengths[split], 50),
            p95_length=percentile(lengths[split], 95),
            longest=max(lengths[split], default=0),
            counted_tokens=int(counts.sum()),
            never_seen=never_seen,
            rare=rare,
            live=live,
            fertility=ratio(tokens, words),
            fertility_is_sampled=array.array.tokens > _WORD_SAMPLE,
            preview=f"card/{name}_{split}.parquet",
            span_overlap=measures.overlaps.get((name, split)),
            copies=measures.copies.get((name, split)),
        )
        preview.write_preview(array, folder / splits[split].preview)

    frequencies = {split: measures.counts[name, split] for split in corpus.arrays}
    drawn = {"frequency": plots.frequency_plot(frequencies), "lengths": plots.length_plot(lengths)}
    shuffle = corpus.arrays[TRAIN].shuffle if TRAIN in corpus.arrays else None
    if shuffle and name not in shuffle.parts:
        drawn["mixture"] = plots.mixture_plot(shuffle.parts)
    paths = {kind: f"card/{name}_{kind}.svg" for kind in drawn}
    for kind, picture in drawn.items():
        (folder / paths[kind]).write_bytes(picture.encode())
    leaked = measures.copies.get((name, VALID))
    stats = CorpusStats(splits, leaked, paths["frequency"], paths["lengths"], paths.get("mixture"))
    return stats, [*paths.values(), *(split.preview for split in splits.values())]


def _refuse_leaked_splits(name: str, corpus: CorpusRecord, stats: CorpusStats) -> None:
    """The loss on a split that is mostly trained on says nothing, unless that is what is wanted."""
    for split, measured in stats.splits.items():
        documents, copies = corpus.arrays[split].documents, measured.copies or 0
        if 2 * copies >= documents and "dedup" not in corpus.selection and not stats.mixture_plot:
            raise InputError(
                f"{name}: {copies:,} of the {documents:,} documents of the {split} split are in "
                "the training split too; drop them from training with --dedup exact, or keep "
                "them there with --dedup none"
            )


def _leakage_notices(name: str, corpus: CorpusRecord, stats: CorpusStats) -> Iterator[str]:
    if stats.mixture_plot:  # its parts say it, and theirs are the settings to change
        return
    remedy = (
        "--decontaminate, given its text (`tokenmill decode` writes that), drops the training "
        "documents that share a passage with it"
    )
    if corpus.selection.get("dedup") != "near":
        remedy = f"--dedup near drops its near copies from training, and {remedy}"
    for split, measured in stats.splits.items():
        if (measured.span_overlap or 0) >= HIGH_OVERLAP:
            yield (
                f"{name}: {percent(measured.span_overlap)} of the {split} split's tokens lie in "
                f"{SPAN_TOKENS}-token spans that the training split also has, so its loss will "
                f"look better than it is; {remedy}"
            )
        elif measured.copies:
            yield (
                f"{name}: the training split also holds {measured.copies:,} of the "
                f"{corpus.arrays[split].documents:,} {'validation' if split == VALID else split} "
                "documents; --dedup exact drops such copies"
            )
