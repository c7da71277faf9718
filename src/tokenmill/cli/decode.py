"""Turn a token array back into its text, byte for byte.

tokenmill decode corpus_ids.npy --tokenizer my-tokenizer -o corpus.txt
"""

import argparse
import sys
from pathlib import Path

from tokenmill import files
from tokenmill.cli import options
from tokenmill.cli.console import Console
from tokenmill.units import format_size


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "array",
        type=Path,
        metavar="FILE",
        help="a .npy array; for shards, its name without the number",
    )
    add("--tokenizer", required=True, metavar="TOK", help=options.TOKENIZER_HELP)
    add("-o", "--output", type=Path, metavar="FILE", help="default: standard output")
    add("--force", action="store_true", help="replace a file that has other content")
    options.add_spelling(parser)
    options.add_tokenizer_options(parser)
    options.add_runtime(parser, cluster=False)


def run(args: argparse.Namespace, console: Console) -> None:
    from tokenmill.tokenized.decoding import decode
    from tokenmill.tokenized.npy import TokenFiles

    ids = TokenFiles.named(args.array)
    model = options.load_model(args.tokenizer, args)
    runtime = options.runtime_in(Path(), args, console)
    if args.output is None:
        console.quiet |= sys.stdout.isatty()  # a bar would draw over the text
        decode(ids, model, sys.stdout.buffer, runtime)
        return
    with files.writing(args.output, replace=args.force) as partial, partial.open("wb") as file:
        decode(ids, model, file, runtime)
    size = args.output.stat().st_size
    console.result(
        [f"Decoded {len(ids):,} tokens into {format_size(size)}: {args.output}"],
        {"output": str(args.output), "tokens": len(ids), "bytes": size},
    )
