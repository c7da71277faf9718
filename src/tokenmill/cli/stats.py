"""Compare vocabulary sizes from one training run, on held-out text.

Writes stats.md, stats.json, stats.html (the report with a token explorer, in one file) and a
tokenizer for each size. Existing tokenizers can join the comparison, or stand alone.

examples:
  tokenmill stats --train train.txt --valid valid.txt --vocab-sizes 2048,8192,32768 -o stats
  tokenmill stats --valid valid.txt --tokenizer mine --tokenizer openai-community/gpt2 -o stats
"""

import argparse
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from tokenmill import options
from tokenmill.cli import flags
from tokenmill.cli.console import Console
from tokenmill.errors import InputError
from tokenmill.runtime.resources import Runtime, open_runtime
from tokenmill.selection.splits import Splits
from tokenmill.stats.settings import Settings
from tokenmill.text.source import Reading
from tokenmill.tokenizer.loading import TOKENIZER_HELP, Loading
from tokenmill.tokenizer.training.settings import Training

if TYPE_CHECKING:
    from tokenmill.stats.figures import Comparison


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--vocab-sizes", type=_sizes, default=[], metavar="N,N,...", help="the sizes to train")
    add("--tokenizer", action="append", metavar="TOK", help=f"repeats; {TOKENIZER_HELP}")
    add("-o", "--output", type=Path, required=True, metavar="DIR", help="the folder to write")
    add("--force", action="store_true", help="replace files that tokenmill did not write")
    add("--naive", action="store_true", help="project the time of a plain-Python trainer")
    groups = (Splits, Settings, Training, Loading, Reading, Runtime)
    flags.add(parser, *groups, without=["vocab_size", "tokenizer"])


def run(args: argparse.Namespace, console: Console) -> None:
    from tokenmill.stats import report
    from tokenmill.stats.candidates import Texts
    from tokenmill.stats.comparison import Request, compare

    if not args.vocab_sizes and not args.tokenizer:
        raise InputError("there is nothing to compare; give --vocab-sizes, --tokenizer or both")
    values = flags.given(args)
    splits, reading = options.make(Splits, values), options.make(Reading, values)
    if not splits.sources:
        raise InputError("there is no text to measure on; give --train, --valid or both")
    report.check_destination(args.output, args.vocab_sizes, force=args.force)
    request = Request.of(args.vocab_sizes, args.tokenizer or [], values, args.naive)
    with open_runtime(values, console, args.output) as runtime:
        texts = Texts.find(splits, reading, request.specials[0], runtime)
        comparison, groups = compare(texts, request, runtime)
        with console.stage("report"):
            report.write_report(comparison, groups, args.output, force=args.force)
    for note in comparison.notes:
        console.notice(note)
    written = [str(args.output / name) for name in report.REPORTS]
    console.result(
        [*_table(comparison), "", "wrote " + ", ".join(written)],
        {**asdict(comparison), "files": written, "seconds": console.seconds},
    )


def _sizes(text: str) -> list[int]:
    try:
        return sorted({int(size) for size in text.split(",") if size.strip()})
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a list such as 2048,8192") from None


def _table(comparison: "Comparison") -> list[str]:
    from tokenmill.card.templating import number, percent

    rows = [("vocabulary", "reached", "bytes/token", "fertility", "length", "embedding", "dead")]
    rows += [
        (
            row.name,
            number(row.actual_size),
            number(row.bytes_per_token, 3),
            number(row.fertility, 3),
            percent(row.inflation),
            percent(row.embedding_share),
            percent(row.train.dead_share if comparison.train else row.dead_share),
        )
        for row in comparison.sizes
    ]
    first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
    return ["  ".join([name.ljust(first), *map(str.rjust, cells, others)]) for name, *cells in rows]
