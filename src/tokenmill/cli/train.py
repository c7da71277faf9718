"""Train a byte-level BPE tokenizer, and save it as vocab.json, merges.json, merges.txt,
tokenizer.json and tokenizer_config.json.

  tokenmill train corpus.txt --vocab-size 10000 -o my-tokenizer
  tokenmill train tamil.txt --extend openai-community/gpt2 --vocab-size 54257 -o gpt2-tamil
  tokenmill train corpus.txt --vocab-size 32000 --superword-from 25600 -o superbpe
"""

import argparse
from pathlib import Path

from msgspec import to_builtins

from tokenmill import options
from tokenmill.cli import flags
from tokenmill.cli.console import Console
from tokenmill.corpus.filters import Filters
from tokenmill.runtime.resources import Runtime, open_runtime
from tokenmill.sources.log import phrases
from tokenmill.sources.source import SOURCE_HELP, ReadOptions
from tokenmill.tokenizer import saved_files
from tokenmill.training import merge_counts
from tokenmill.training.settings import TrainOptions
from tokenmill.training.trainer import train_on_sources
from tokenmill.units import format_size


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sources", nargs="+", metavar="SRC", help=SOURCE_HELP)
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="DIR", help="the tokenizer's folder"
    )
    parser.add_argument(
        "--force", action="store_true", help="replace files that tokenmill did not write"
    )
    parser.add_argument(
        "--merge-counts",
        type=Path,
        metavar="FILE",
        help="also write each merge with its pair's count, as tab-separated text",
    )
    common = ("special_token", "split", "like", "extend", "column", "separator")
    flags.add(
        parser, TrainOptions, ReadOptions, Filters, Runtime, common=common, required=["vocab_size"]
    )


def run(args: argparse.Namespace, console: Console) -> None:
    values = flags.given(args)
    training, reading = options.make(TrainOptions, values), options.make(ReadOptions, values)
    saved_files.check_destination(args.output, force=args.force)
    if args.merge_counts:
        merge_counts.check_destination(args.merge_counts, args.output, force=args.force)
    filters = options.make(Filters, values)
    with open_runtime(values, console, args.output) as runtime:
        corpus, trained = train_on_sources(args.sources, reading, filters, training, runtime)
        model = trained.model
        with console.stage("save", 1, "tokenizer"):
            saved_files.save(model, args.output, force=args.force)
            if args.merge_counts:
                merge_counts.write(trained, args.merge_counts)
    console.result(
        [
            f"Trained {model.size:,} tokens ({model.merge_count:,} merges) on "
            f"{format_size(corpus.size)} in {console.elapsed:.1f} s: {args.output}",
            *(f"  {phrase}" for phrase in phrases(corpus.log.stated)),
            *([f"  {trained.extension.summary}"] if trained.extension else []),
        ],
        {
            "output": str(args.output),
            "vocab_size": model.size,
            "merges": model.merge_count,
            **corpus.log.stated,
            **({"extension": to_builtins(trained.extension)} if trained.extension else {}),
            "seconds": console.seconds,
        },
    )
