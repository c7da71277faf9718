"""Train a byte-level BPE tokenizer, and save it as vocab.json, merges.json, merges.txt,
tokenizer.json and tokenizer_config.json.

  tokenmill train corpus.txt --vocab-size 10000 -o my-tokenizer
"""

import argparse
from pathlib import Path

from tokenmill.cli import options
from tokenmill.cli.console import Console
from tokenmill.units import format_size


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sources", nargs="+", metavar="SRC", help=options.SOURCE_HELP)
    parser.add_argument(
        "--vocab-size", type=int, required=True, metavar="N", help=options.VOCAB_SIZE_HELP
    )
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")
    parser.add_argument(
        "--force", action="store_true", help="replace files that tokenmill did not write"
    )
    options.add_tokenizer_options(parser)
    options.add_training(parser)
    options.add_reading(parser)
    options.add_runtime(parser)


def run(args: argparse.Namespace, console: Console) -> None:
    from tokenmill.text.corpus import Corpus
    from tokenmill.text.sources import resolve
    from tokenmill.tokenizer import saving
    from tokenmill.tokenizer.training import train

    training = options.training(args, args.vocab_size)
    saving.check_destination(args.output, force=args.force)
    with options.runtime(args, console, args.output) as runtime:
        corpus = Corpus(
            resolve(
                args.sources, options.reading(args), runtime, end_of_text=training.special_tokens[0]
            )
        )
        model = train(corpus, training, runtime).model
        with console.stage("save", 1, "tokenizer"):
            saving.save(model, args.output, force=args.force)
    console.result(
        [
            f"Trained {model.size:,} tokens ({len(model.merges):,} merges) on "
            f"{format_size(corpus.size)} in {console.elapsed:.1f} s: {args.output}"
        ],
        {
            "output": str(args.output),
            "vocab_size": model.size,
            "merges": len(model.merges),
            "seconds": console.seconds,
        },
    )
