"""Every file, and what it holds."""

from collections.abc import Iterator

from tokenmill.card import records
from tokenmill.card.markdown import code_cell, table, text
from tokenmill.card.sections.facts import Facts
from tokenmill.dataset import manifest
from tokenmill.verify import report

_EXPORTS = {
    "nanogpt": "for nanoGPT",
    "llmc": "for llm.c and modded-nanogpt",
    "megatron": "for Megatron-LM",
    "parquet": "as rows for `load_dataset`",
}


def files(facts: Facts) -> Iterator[str]:
    yield "## Files"
    yield table(["File", "What it holds", "Size:"], [*_data(facts), *_records(facts)])


def _data(facts: Facts) -> Iterator[list[str]]:
    def row(paths: list[str], content: str) -> list[str]:
        return [_named(paths), content, facts.size(paths)]

    for name in facts.corpora:
        corpus = facts.manifest.corpora[name]
        for split, array in corpus.arrays.items():
            yield row(array.ids, f"The ids of the {text(split)} split, one document after another")
            across = ", counted across the shards" * (len(array.ids) > 1)
            yield row([array.offsets], f"Where each document starts, then the total{across}")
            if array.mask:
                yield row(array.mask, "Whether each of those tokens is a target")
            if packing := array.packing:
                yield row(
                    [packing.file], f"Each segment's row, start and length: {packing.summary}"
                )
                if packing.too_long_file:
                    yield row([packing.too_long_file], "Each example that is too long for a row")
        for format, splits in corpus.exports.items():
            for split, paths in splits.items():
                yield row(paths, f"The {text(split)} split {_EXPORTS.get(format, 'again')}")
    for folder in facts.manifest.tokenizers:
        paths = [path for path in facts.manifest.files if path.startswith(f"{folder}/")]
        content = (
            "The tokenizer: `tokenizer.json` for `tokenizers`, the folder for `AutoTokenizer`, and "
            "the vocabulary and merges by themselves"
        )
        yield [code_cell(f"{folder}/*"), content, facts.size(paths)]
    for corpus in facts.manifest.corpora.values():
        for split, kept in corpus.chat.conversations.items() if corpus.chat else ():
            yield row(kept.ids, f"The conversations of the {text(split)} split, as lines of JSON")
        if corpus.account:
            yield row([corpus.account.file], "Each dropped document's source, row and reason")


def _named(paths: list[str]) -> str:
    """One file; or, by a glob, shards or files that differ only in their endings."""
    if len(paths) == 1:
        return code_cell(paths[0])
    stem, _, ending = paths[0].rpartition(".")
    glob = f"{stem.rpartition('_')[0]}_*.{ending}" if paths[1].endswith(ending) else f"{stem}.*"
    return f"{code_cell(glob)} ({len(paths):,} files)"


def _records(facts: Facts) -> Iterator[list[str]]:
    for path, content in {
        records.PATH: "The figures below",
        "card/*": "The plots below, and the previews",
        "build/origins/*": "The source and the row of each document, for `array.origin`",
        "build/recipe.toml": "The settings that built this",
        manifest.PATH: "Every file's size and SHA-256, and every source's hash",
        report.PATH: "Each check that was made",
    }.items():
        yield [code_cell(path), content, ""]
