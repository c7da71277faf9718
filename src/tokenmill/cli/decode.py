"""Turn a token array back into its text, byte for byte.

A dataset's array is decoded with its own tokenizer; any other needs --tokenizer.

  tokenmill decode out/tokenized/books_valid_ids.npy
  tokenmill decode USER/REPO -o train.txt
  tokenmill decode corpus_ids.npy --tokenizer my-tokenizer -o corpus.txt
"""

import argparse
import sys
from pathlib import Path

from tokenmill import options
from tokenmill.cli import flags
from tokenmill.cli.console import Console
from tokenmill.dataset.lookup import find_array
from tokenmill.runtime import files
from tokenmill.runtime.resources import Runtime
from tokenmill.tokenized.decoder import decode
from tokenmill.tokenizer.loader import LoadOptions
from tokenmill.units import format_size

ARRAY_HELP = (
    "a .npy array (for shards, its name without the number); a built folder or USER/REPO, for its "
    "training array; or USER/REPO/tokenized/FILE.npy"
)


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("array", metavar="ARRAY", help=ARRAY_HELP)
    add("-o", "--output", type=Path, metavar="FILE", help="default: standard output")
    add("--force", action="store_true", help="replace a file that has other content")
    flags.add(
        parser, LoadOptions, Runtime, common=["tokenizer"], without=["scheduler", "chat_template"]
    )


def run(args: argparse.Namespace, console: Console) -> None:
    ids, own_model = find_array(args.array, console)
    model = own_model() if args.tokenizer is None else flags.load_model(args, args.tokenizer)
    runtime = options.make(Runtime, flags.given(args), scratch=Path(), reporter=console)
    if args.output is None:
        console.shows_progress &= not sys.stdout.isatty()  # a bar would draw over the text
        decode(ids, model, sys.stdout.buffer, runtime)
        return
    with files.writing(args.output, replace=args.force) as partial, partial.open("wb") as file:
        decode(ids, model, file, runtime)
    size = args.output.stat().st_size
    console.result(
        [f"Decoded {len(ids):,} tokens into {format_size(size)}: {args.output}"],
        {"output": str(args.output), "tokens": len(ids), "bytes": size},
    )
