"""Measures a dataset's arrays, and writes the statistics, plots and previews under `card/`."""

from pathlib import Path

import msgspec
import numpy as np

from tokenmill.card import plots, preview, records
from tokenmill.card.leakage import leaked_documents
from tokenmill.card.measures import MeasuredArray, percentile, ratio, token_table, usage
from tokenmill.card.records import CardStats, CorpusStats, SplitStats
from tokenmill.runtime.resources import Runtime
from tokenmill.selection.rules import TRAIN, VALID
from tokenmill.tokenized.dataset import Dataset

_RARE_BELOW = 100
# Longer splits are sampled, so that the card costs a build about the same at any size.
_FREQUENCY_SAMPLE = 4_000_000  # tokens
_WORD_SAMPLE = 50_000


def write_card_data(dataset: Dataset, folder: Path, runtime: Runtime) -> list[str]:
    """Writes into `folder`/card, and gives the paths, relative to `folder`."""
    (folder / "card").mkdir(parents=True, exist_ok=True)
    corpora = {name: _write_corpus(dataset, name, folder) for name in dataset.manifest.corpora}
    stats = CardStats(corpora, _RARE_BELOW, _WORD_SAMPLE, preview.ROWS, preview.ROW_TOKENS)
    encoded = msgspec.json.encode(stats)
    (folder / records.PATH).write_bytes(msgspec.json.format(encoded, indent=1) + b"\n")
    written = [records.PATH]
    for name, corpus in corpora.items():
        written += [corpus.frequency_plot, corpus.length_plot]
        written += [split.preview for split in corpus.splits.values()]
        if corpus.leaked_documents:
            documents = dataset.corpus(name).arrays[VALID].documents
            runtime.reporter.notice(
                f"{name}: the training split also holds {corpus.leaked_documents:,} of the "
                f"{documents:,} validation documents; the card says so"
            )
    return written


def _write_corpus(dataset: Dataset, name: str, folder: Path) -> CorpusStats:
    arrays = dataset.corpus(name).arrays
    model = dataset.model(arrays[TRAIN].tokenizer)
    table, ids_in_use = token_table(model.vocab), np.array(list(model.vocab))
    splits, stats, frequencies, lengths = {}, {}, {}, {}
    for key in arrays:
        split = splits[key] = MeasuredArray(dataset.array(name, key), table, model.end_of_text)
        frequencies[key] = split.frequencies(_FREQUENCY_SAMPLE)[ids_in_use]
        lengths[key] = split.lengths()
        words, tokens = split.words(_WORD_SAMPLE)
        never_seen, rare, live = usage(frequencies[key], _RARE_BELOW)
        stats[key] = SplitStats(
            median_length=percentile(lengths[key], 50),
            p95_length=percentile(lengths[key], 95),
            longest=max(lengths[key]),
            counted_tokens=int(frequencies[key].sum()),
            never_seen=never_seen,
            rare=rare,
            live=live,
            fertility=ratio(tokens, words),
            fertility_is_sampled=split.array.tokens > _WORD_SAMPLE,
            preview=f"card/{name}_{key}.parquet",
        )
        preview.write_preview(split, folder / stats[key].preview)
    leaked = leaked_documents(splits[TRAIN], splits[VALID]) if VALID in splits else None
    corpus = CorpusStats(stats, leaked, f"card/{name}_frequency.svg", f"card/{name}_lengths.svg")
    (folder / corpus.frequency_plot).write_bytes(plots.frequency_plot(frequencies).encode())
    (folder / corpus.length_plot).write_bytes(plots.length_plot(lengths).encode())
    return corpus
