"""How two datasets differ, from their manifests, recipes and tokenizers. No array is read."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from tokenmill import limits, options
from tokenmill.compare.differences import other_differences
from tokenmill.corpus.splits import TRAIN, Splits
from tokenmill.dataset.dataset import Dataset
from tokenmill.runtime import files
from tokenmill.sources.record import SourceRecord
from tokenmill.sources.source import ReadOptions
from tokenmill.tokenizer.display import readable_merge
from tokenmill.tokenizer.model import END_OF_TEXT, Model, first_difference
from tokenmill.training.settings import TrainOptions

_RECIPE = "build/recipe.toml"


@dataclass(frozen=True)
class Difference:
    topic: str  # corpora, settings, sources, counts, arrays or tokenizers
    corpus: str | None  # None for the dataset as a whole
    text: str


def dataset_differences(a: Dataset, b: Dataset) -> Iterator[Difference]:
    recipes = [files.read_toml(d.locate(_RECIPE)) for d in (a, b)]
    tables_a, tables_b = (recipe.pop("corpus", {}) for recipe in recipes)
    for text in _changed_values(*map(_flattened, recipes)):
        yield Difference("settings", None, text)

    names_a, names_b = list(a.manifest.corpora), list(b.manifest.corpora)
    pairs = [(name, name) for name in names_a if name in names_b]
    if not pairs and len(names_a) == len(names_b) == 1:
        pairs = [(names_a[0], names_b[0])]  # a lone corpus is named after its first source
    for side, names, others in (("A", names_a, names_b), ("B", names_b, names_a)):
        for name in names:
            if name not in others:
                yield Difference("corpora", name, f"only in {side}")

    for name_a, name_b in pairs:
        settings = _flattened(tables_a.get(name_a, {})), _flattened(tables_b.get(name_b, {}))
        topics = {
            "settings": _changed_values(_stated(*settings), _stated(*settings[::-1])),
            "sources": _changed_sources(_sources(a, name_a), _sources(b, name_b)),
            "counts": _changed_values(_counts(a, name_a), _counts(b, name_b)),
            "arrays": _changed_arrays(_array_hashes(a, name_a), _array_hashes(b, name_b)),
            "tokenizers": _changed_tokenizer(_model(a, name_a), _model(b, name_b)),
        }
        for topic, texts in topics.items():
            yield from (Difference(topic, name_a, text) for text in texts)


def _flattened(table: Mapping[str, Any], prefix: str = "") -> dict[str, object]:
    values: dict[str, object] = {}
    for key, value in table.items():
        is_table = isinstance(value, Mapping)
        values |= _flattened(value, f"{prefix}{key}.") if is_table else {prefix + key: value}
    return values


def _stated(table: dict[str, object], other: dict[str, object]) -> dict[str, object]:
    """Without the defaults that the other table lacks, as a recipe of release 0.2 lacks all."""
    groups = Splits(), TrainOptions(vocab_size=limits.VOCAB_SIZE), ReadOptions()
    defaults = {key: value for each in groups for key, value in options.settings(each).items()}
    defaults |= {"vocab_size": None, "special_token": [END_OF_TEXT]}
    return {
        key: value
        for key, value in table.items()
        if key in other or value not in (options.AUTO, defaults.get(key))
    }


def _changed_values(a: Mapping[str, object], b: Mapping[str, object]) -> Iterator[str]:
    for key in {**a, **b}:
        if a.get(key) != b.get(key):
            yield f"{key}: {_shown(a.get(key))} in A, {_shown(b.get(key))} in B"


def _shown(value: object) -> str:
    return "absent" if value is None else f"{value:,}" if type(value) is int else repr(value)


def _sources(dataset: Dataset, name: str) -> dict[str, SourceRecord]:
    corpus = dataset.corpus(name)
    by_split = [(TRAIN, corpus.sources), *((s, a.sources) for s, a in corpus.arrays.items())]
    return {f"{source.name} ({split})": source for split, listed in by_split for source in listed}


def _changed_sources(a: dict[str, SourceRecord], b: dict[str, SourceRecord]) -> Iterator[str]:
    for name in a | b:
        if name not in a or name not in b:
            yield f"{name}: only in {'A' if name in a else 'B'}"
        elif a[name].xxh128 != b[name].xxh128:
            yield f"{name}: other content, {a[name].bytes:,} bytes in A, {b[name].bytes:,} in B"


def _counts(dataset: Dataset, name: str) -> dict[str, int]:
    corpus = dataset.corpus(name)
    counts: dict[str, int] = {}
    for split, array in corpus.arrays.items():
        counts |= {f"{split} tokens": array.tokens, f"{split} documents": array.documents}
    if corpus.account:
        counts["documents read"] = corpus.account.read
        counts |= {f"dropped ({why})": n for why, n in corpus.account.dropped.items() if n}
    return counts


def _array_hashes(dataset: Dataset, name: str) -> dict[str, list[str]]:
    records = dataset.manifest.files
    return {
        split: [records[path].sha256 for path in (*array.ids, array.offsets)]
        for split, array in dataset.corpus(name).arrays.items()
    }


def _changed_arrays(a: dict[str, list[str]], b: dict[str, list[str]]) -> Iterator[str]:
    return (f"{split}: the files differ" for split in a if split in b and a[split] != b[split])


def _model(dataset: Dataset, name: str) -> Model:
    return dataset.model(dataset.manifest.tokenizer_of(dataset.corpus(name)))


def _changed_tokenizer(a: Model, b: Model) -> Iterator[str]:
    if a.size != b.size:
        yield f"entries: {a.size:,} in A, {b.size:,} in B"
    at = first_difference(a.merges, b.merges)
    if at is not None and at < min(len(a.merges), len(b.merges)):
        in_a, in_b = readable_merge(a.merges[at]), readable_merge(b.merges[at])
        yield f"they part at merge {at}: {in_a} in A, {in_b} in B"
    elif at is not None:
        yield f"the first {at:,} merges are the same, and then one of them ends"
    yield from other_differences(a, b)
