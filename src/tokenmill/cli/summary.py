"""What `build` prints when it has ended."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from tokenmill.api import BuiltDataset
from tokenmill.cli.console import Console
from tokenmill.dataset.manifest import Manifest
from tokenmill.sources.log import phrases
from tokenmill.tokenizer.display import frame_phrase
from tokenmill.units import counted, format_size


def summarize(
    built: BuiltDataset, output: Path, console: Console
) -> tuple[list[str], dict[str, Any]]:
    """As lines, and as the data for --json."""
    manifest = built.manifest
    state = "verified against HF tokenizers" if manifest.verified else "not verified"
    lines = [
        f"Built {output} in {console.elapsed:.1f} s, {state}."
        if built.changed
        else f"{output} is up to date, and {state}."
    ]
    rows = list(_rows(manifest))
    left, right = max(len(row[0]) for row in rows), max(len(f"{row[1]:,}") for row in rows)
    lines += [f"  {path:<{left}}  {count:>{right},} {what}" for path, count, what in rows]
    read_counts = {name: c.read_counts for name, c in manifest.corpora.items() if c.read_counts}
    lines += [
        f"  {name}, {split}: {phrase}"
        for name, by_split in read_counts.items()
        for split, stated in by_split.items()
        for phrase in phrases(stated)
    ]
    extensions = {folder: t.extension for folder, t in manifest.tokenizers.items() if t.extension}
    lines += [f"  {folder}/: {each.summary}" for folder, each in extensions.items()]
    lines += [
        f"  {name}, {key}: {value}"
        for name, corpus in manifest.corpora.items()
        for key in ("where", "decontaminate")
        for value in corpus.listed(key)
    ]
    replaced = {folder: str(copy) for folder, copy in built.replaced_tokenizers.items()}
    lines += [f"  The earlier {folder}/ is kept in {copy}" for folder, copy in replaced.items()]
    arrays = [
        {
            "corpus": name,
            "split": split,
            "files": array.ids,
            "tokens": array.tokens,
            "documents": array.documents,
            **({"mask": array.mask, "targets": array.targets} if array.mask else {}),
            **({"packing": msgspec.to_builtins(array.packing)} if array.packing else {}),
        }
        for name, split, array in manifest.arrays()
    ]
    return lines, {
        "output": str(output),
        "verified": manifest.verified,
        "changed": built.changed,
        "reused": built.reused,
        "arrays": arrays,
        "read_counts": read_counts,
        "selection": {name: c.selection for name, c in manifest.corpora.items() if c.selection},
        "replaced_tokenizers": replaced,
        **({"extensions": msgspec.to_builtins(extensions)} if extensions else {}),
        "seconds": console.seconds,
    }


def _rows(manifest: Manifest) -> Iterator[tuple[str, int, str]]:
    """A path, a count, and what is counted."""

    def size(paths: list[str], noun: str) -> str:
        total = format_size(sum(manifest.files[path].bytes for path in paths))
        return f"{total} in {len(paths):,} {noun}" if len(paths) > 1 else total

    for folder, tokenizer in manifest.tokenizers.items():
        frame = frame_phrase(tokenizer.special_tokens, tokenizer.bos, tokenizer.eos)
        if all(array.mask for *_, array in manifest.arrays() if array.tokenizer == folder):
            frame = "examples are as its chat template writes them"
        yield f"{folder}/", tokenizer.vocab_size, f"entries; {frame}"
    for _, _, array in manifest.arrays():
        documents = counted(array.documents, "document")
        yield array.ids[0], array.tokens, f"tokens, {documents}, {size(array.ids, 'shards')}"
        if array.mask and array.targets:
            yield (
                array.mask[0],
                array.targets,
                f"of them are targets ({array.targets / array.tokens:.0%})",
            )
        if packing := array.packing:
            yield packing.file, packing.tokens, f"tokens in {packing.summary}"
            if packing.too_long_file:
                yield packing.too_long_file, packing.too_long, "listed as too long"
    for corpus in manifest.corpora.values():
        for format, by_split in corpus.exports.items():
            for split, paths in by_split.items():
                array = corpus.arrays[split]
                tokens = (array.packing if array.packing and format == "parquet" else array).tokens
                yield paths[0], tokens, f"tokens as {format}, {size(paths, 'files')}"
        if account := corpus.account:
            reasons = ", ".join(f"{n:,} {why}" for why, n in account.dropped.items() if n)
            what = f"of {counted(account.read, 'document')} dropped"
            yield account.file, sum(account.dropped.values()), what + (reasons and f": {reasons}")
