"""Compare vocabulary sizes, splits and superwords on held-out text, and recommend one.

Writes stats.md, stats.json, stats.html (the report with a token explorer, in one file) and each
tokenizer that it trains. Existing tokenizers can join the comparison, or stand alone.

examples:
  tokenmill stats corpus.txt --vocab-sizes 2048,8192,32768
  tokenmill stats corpus.txt --vocab-sizes 32k --split gpt2,o200k --superword-from 24k
  tokenmill stats --valid valid.txt --tokenizer mine --tokenizer openai-community/gpt2 -o stats
"""

import argparse
import textwrap
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from tokenmill import options
from tokenmill.cli import flags
from tokenmill.cli.console import Console
from tokenmill.compare.stats.settings import Settings
from tokenmill.corpus.filters import Filters
from tokenmill.corpus.splits import Splits
from tokenmill.errors import InputError
from tokenmill.runtime.resources import Runtime, open_runtime
from tokenmill.sources.source import ChatOptions, ReadOptions
from tokenmill.tokenizer.loader import TOKENIZER_HELP, LoadOptions
from tokenmill.tokenizer.pretokenizers import PATTERNS, PreTokenizer
from tokenmill.training.settings import TrainOptions
from tokenmill.units import parse_count

if TYPE_CHECKING:
    from tokenmill.compare.stats.figures import Comparison


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", nargs="*", metavar="SRC", help="the training text, as for --train")
    add(
        "--vocab-sizes",
        "--vocab-size",
        type=_sizes,
        default=[],
        metavar="N,...",
        help="the sizes to train",
    )
    add(
        "--split",
        "--splits",
        dest="compared_splits",
        type=_splits,
        action="extend",
        default=[],
        metavar="NAME,...",
        help=f"the pre-tokenizers to train with, of {', '.join(PATTERNS)}",
    )
    add(
        "--superword-from",
        type=_sizes,
        action="extend",
        default=[],
        metavar="N,...",
        help="also train the larger sizes with merges that cross words past N entries",
    )
    add("--tokenizer", action="append", metavar="TOK", help=f"{TOKENIZER_HELP}; {flags.REPEATS}")
    add("-o", "--output", type=Path, default=Path("stats"), metavar="DIR", help="default: stats")
    add("--force", action="store_true", help="replace files that tokenmill did not write")
    groups = (Splits, Settings, TrainOptions, LoadOptions, ReadOptions, Filters, Runtime)
    own = ["vocab_size", "split", "superword_from", "tokenizer"]
    unused = ["test", "tokenizer_train", "chat_template", *options.keys_of(ChatOptions)]
    flags.add(parser, *groups, common=["valid", "d_model", "param_budget"], without=[*own, *unused])
    parser.add_argument_group("report").add_argument(
        "--naive", action="store_true", help="project the time of a plain-Python trainer"
    )


def run(args: argparse.Namespace, console: Console) -> None:
    from tokenmill.compare.stats import report
    from tokenmill.compare.stats.candidates import Texts
    from tokenmill.compare.stats.comparison import compare
    from tokenmill.compare.stats.request import StatsRequest

    if not args.vocab_sizes and not args.tokenizer:
        raise InputError("there is nothing to compare; give --vocab-sizes, --tokenizer or both")
    values = flags.given(args)
    if args.sources:
        if "train" in values:
            raise InputError(f"{args.sources[0]} is a source; put it with the others of --train")
        values["train"] = args.sources
    splits, reading = options.make(Splits, values), options.make(ReadOptions, values)
    if not splits.sources:
        raise InputError("there is no text to measure on; name the training text, --valid or both")
    request = StatsRequest.of(
        values,
        sizes=args.vocab_sizes,
        splits=list(dict.fromkeys(args.compared_splits)),
        superword_starts=sorted(set(args.superword_from)),
        tokenizers=args.tokenizer or [],
        naive=args.naive,
    )
    report.check_destination(args.output, request.folders, force=args.force)
    filters = options.make(Filters, values)
    with open_runtime(values, console, args.output) as runtime:
        texts = Texts.find(splits, reading, filters, request.specials[0], runtime)
        comparison, groups = compare(texts, request, runtime)
        with console.stage("report"):
            report.write_report(comparison, groups, args.output, force=args.force)
    for note in comparison.notes:
        console.notice(note)
    written = [str(args.output / name) for name in report.REPORTS]
    console.result(
        [*_table(comparison), "", "wrote " + ", ".join(written), *_advice(comparison, args.output)],
        {**asdict(comparison), "files": written, "seconds": console.seconds},
    )


def _sizes(text: str) -> list[int]:
    try:
        return sorted({parse_count(size) for size in text.split(",") if size.strip()})
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a list such as 2048,8192") from None


def _splits(text: str) -> list[str]:
    try:
        return [PreTokenizer.named(name.strip()).name for name in text.split(",")]
    except InputError as error:
        raise argparse.ArgumentTypeError(error.message) from None


def _advice(comparison: "Comparison", output: Path) -> list[str]:
    if (advice := comparison.recommendation) is None:
        return []
    saved = f", saved in {output / advice.folder}" if advice.folder else ""
    wrapper = textwrap.TextWrapper(100, "- ", "  ", break_on_hyphens=False)
    reasons = [line for reason in advice.reasons for line in wrapper.wrap(reason)]
    return ["", f"Recommended: {advice.name}{saved}", *reasons]


def _table(comparison: "Comparison") -> list[str]:
    from tokenmill.card.markdown import number, percent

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
