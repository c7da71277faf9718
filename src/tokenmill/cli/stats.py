"""Compare vocabulary sizes from one training run, on held-out text.

Writes stats.md, stats.json, stats.html (the report with a token explorer, in one file) and a
tokenizer for each size. Existing tokenizers can join the comparison, or stand alone.

examples:
  tokenmill stats --train train.txt --valid valid.txt --vocab-sizes 2048,8192,32768 -o stats
  tokenmill stats --valid valid.txt --tokenizer mine --tokenizer openai-community/gpt2 -o stats
"""

import argparse
import os
from dataclasses import asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING

from tokenmill.cli import options
from tokenmill.cli.console import Console
from tokenmill.errors import EmptyError, InputError
from tokenmill.runtime import Runtime
from tokenmill.text.source import Source
from tokenmill.tokenizer.model import END_OF_TEXT, Model
from tokenmill.tokenizer.rules import choose_split
from tokenmill.units import printable

if TYPE_CHECKING:
    from tokenmill.card.stats.contenders import Texts
    from tokenmill.card.stats.figures import Comparison


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--train", action="append", metavar="SRC", help=f"repeats; {options.SOURCE_HELP}")
    add("--valid", action="append", metavar="SRC", help="repeats; the text to measure on")
    add(
        "--holdout",
        type=float,
        metavar="FRACTION",
        help="without --valid, the share of documents to measure on (default: 0.005)",
    )
    add("--vocab-sizes", type=_sizes, default=[], metavar="N,N,...", help="the sizes to train")
    add("--tokenizer", action="append", metavar="TOK", help=f"repeats; {options.TOKENIZER_HELP}")
    add("-o", "--output", type=Path, required=True, metavar="DIR", help="the folder to write")
    add("--force", action="store_true", help="replace files that tokenmill did not write")
    add = parser.add_argument_group("figures").add_argument
    add("--d-model", type=int, metavar="N", help="the model's width (default: 384)")
    add("--param-budget", type=options.size, metavar="N", help="all parameters (default: 12.6M)")
    add("--reference-size", type=int, metavar="N", help="for lengths (default: the largest)")
    add("--context-length", type=int, metavar="N", help="tokens in a context (default: 1024)")
    add("--batch-size", type=int, metavar="N", help="contexts in a batch (default: 32)")
    add("--dead-threshold", type=int, metavar="N", help="a rarer token is dead (default: 100)")
    add("--naive", action="store_true", help="project the time of a plain-Python trainer")
    options.add_reading(parser)
    options.add_tokenizer_options(parser)
    options.add_spelling(parser)
    options.add_training(parser)
    options.add_runtime(parser)


def run(args: argparse.Namespace, console: Console) -> None:
    _check_call(args)
    from tokenmill.card.stats import report
    from tokenmill.card.stats.comparison import Plan, compare
    from tokenmill.card.stats.figures import Settings

    report.check_destination(args.output, args.vocab_sizes, force=args.force)
    plan = Plan(
        [options.training(args, size) for size in args.vocab_sizes],
        {name: _load(place, args) for name, place in _named(args.tokenizer or []).items()},
        args.special_token or [END_OF_TEXT],
        Settings(**options.given(args, *(field.name for field in fields(Settings)))),
        args.naive,
    )
    with options.runtime(args, console, args.output) as runtime:
        comparison, families = compare(_texts(args, plan.specials[0], runtime), plan, runtime)
        with console.stage("report"):
            report.write_report(comparison, families, args.output, force=args.force)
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


def _check_call(args: argparse.Namespace) -> None:
    if not args.vocab_sizes and not args.tokenizer:
        raise InputError("there is nothing to compare; give --vocab-sizes, --tokenizer or both")
    if not args.train and not args.valid:
        raise InputError("there is no text to measure on; give --train, --valid or both")
    if args.valid and args.holdout is not None:
        raise InputError("give --valid or --holdout, not both")


def _named(locations: list[str]) -> dict[str, str]:
    """Each location by its label. Absolute paths lose the folders that they share."""
    absolute = [Path(location) for location in locations if os.path.isabs(location)]
    shared = os.path.commonpath([path.parent for path in absolute] or [Path("/")])
    named: dict[str, str] = {}
    for location in dict.fromkeys(locations):
        label = os.path.relpath(location, shared) if os.path.isabs(location) else location
        named[printable(f"{label} (2)" if label in named else label)] = location
    return named


def _load(location: str, args: argparse.Namespace) -> Model:
    """The tokenizer as it is. Where sizes are trained, a split given is theirs alone."""
    from tokenmill.tokenizer.loading import load

    has_split = not args.vocab_sizes and options.given(args, "split", "split_pattern")
    split = choose_split("cs336", args.split, args.split_pattern) if has_split else None
    return load(location, split=split, spelling=args.spelling)


def _texts(args: argparse.Namespace, end_of_text: str, runtime: Runtime) -> "Texts":
    from tokenmill.card.stats.contenders import Texts
    from tokenmill.text.corpus import Corpus
    from tokenmill.text.holdout import DEFAULT_FRACTION
    from tokenmill.text.sources import resolve

    def sources(*specs: str) -> list[Source]:
        return resolve(specs, options.reading(args), runtime, end_of_text=end_of_text)

    train = Corpus(sources(*args.train)) if args.train else None
    if not args.valid:
        return Texts(train, None, DEFAULT_FRACTION if args.holdout is None else args.holdout)
    valid = []
    for spec in args.valid:
        try:
            valid += sources(spec)
        except EmptyError:
            runtime.reporter.notice(f"{spec} is empty")
    return Texts(train, Corpus(valid) if valid else None)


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
