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
from tokenmill.units import counted, format_size

_MOST_ROWS = 20


def run(args: argparse.Namespace, console: Console) -> None:
    values = flags.given(args)
    settings = {key: value for key, value in values.items() if key not in keys_of(Runtime)}
    recipe = choose_recipe(args.recipe, args.name, settings)
    with open_runtime(values, console) as runtime:
        texts = list(dry_run.texts(recipe, args.only, runtime))
    lines = [line for text in texts for line in _lines(text)]
    console.result([*lines, "dry run: nothing was built"], {"texts": list(map(_data, texts))})


def _data(text: dry_run.Text) -> dict[str, Any]:
    lists: dict[str, Any] = text.seen._asdict()
    listed = {key: [item._asdict() for item in items] for key, items in lists.items()}
    return {"corpus": text.corpus, "split": text.split, **listed}


def _lines(text: dry_run.Text) -> Iterator[str]:
    sources, left_out, documents = text.seen
    files, size = sum(each.files for each in sources), sum(each.size for each in sources)
    total = f", {format_size(size)}" if size else ""
    yield f"{text.corpus}, {text.split}: {counted(files, 'file')}{total}"
    yield from _table(
        "sources", [(s.name, s.format, format_size(s.size) if s.size else "") for s in sources]
    )
    yield from _table("left out", left_out)
    yield from _table(
        "first documents", [(d.source, repr(d.text) + "..." * d.is_cut) for d in documents]
    )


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
