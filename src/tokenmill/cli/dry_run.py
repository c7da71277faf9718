"""What `build --dry-run` prints."""

import argparse
from collections.abc import Iterator, Sequence
from typing import Any

from tokenmill.build import dry_run
from tokenmill.build.recipe import choose_recipe
from tokenmill.cli import flags
from tokenmill.cli.console import Console
from tokenmill.options import keys_of
from tokenmill.runtime.resources import Runtime, open_runtime
from tokenmill.sources.source import Source
from tokenmill.units import counted, format_size

_MOST_ROWS = 20


def run(args: argparse.Namespace, console: Console) -> None:
    values = flags.given(args)
    settings = {key: value for key, value in values.items() if key not in keys_of(Runtime)}
    recipe = choose_recipe(args.recipe, args.name, settings)
    with open_runtime(values, console) as runtime:
        previews = list(dry_run.preview(recipe, args.only, runtime))
    lines = [line for preview in previews for line in _lines(preview)]
    console.result([*lines, "dry run: nothing was built"], {"texts": list(map(_data, previews))})


def _data(preview: dry_run.SplitPreview) -> dict[str, Any]:
    return {
        "corpus": preview.corpus,
        "split": preview.split,
        "sources": [
            {"name": s.name, "format": _format(s), "size": s.size, "files": len(s.files)}
            for s in preview.found.sources
        ],
        "left_out": [file._asdict() for file in preview.found.left_out],
        "documents": [document._asdict() for document in preview.documents],
    }


def _lines(preview: dry_run.SplitPreview) -> Iterator[str]:
    sources = preview.found.sources
    files, size = sum(len(each.files) for each in sources), sum(each.size for each in sources)
    yield f"{preview.corpus}, {preview.split}: {counted(files, 'file')}, {format_size(size)}"
    yield from _table("sources", [(s.name, _format(s), format_size(s.size)) for s in sources])
    yield from _table("left out", preview.found.left_out)
    documents = [(d.source, repr(d.text) + "..." * d.is_cut) for d in preview.documents]
    yield from _table("first documents", documents)


def _format(source: Source) -> str:
    return ", ".join(filter(None, (source.format, source.compression)))


def _table(title: str, rows: Sequence[Sequence[str]]) -> Iterator[str]:
    if not rows:
        return
    yield f"  {title}"
    shown = rows[:_MOST_ROWS]
    widths = [max(map(len, column)) for column in zip(*shown, strict=True)]
    for row in shown:
        yield f"    {'  '.join(map(str.ljust, row, widths))}".rstrip()
    if more := len(rows) - len(shown):
        yield f"    and {more:,} more, which --json lists"
