"""Write a tokenizer in another tool's format. An export that would change an id is refused.

hf           a folder for AutoTokenizer and `tokenizers` (or tokenizer.json alone: -o FILE.json)
gpt2         a folder with vocab.json and merges.txt
tiktoken     a file of ranks, and beside it FILE.json with the pattern and the special tokens
minbpe       a .model file
llmc         llm.c's gpt2_tokenizer.bin, with which it prints samples
token-bytes  a .npy table of each token's length in bytes, for bits-per-byte losses

tokenmill export out/tokenizer/books --format tiktoken -o books.tiktoken
"""

import argparse
from pathlib import Path

from tokenmill.cli import flags
from tokenmill.cli.console import Console
from tokenmill.tokenizer.exports import FORMATS, export
from tokenmill.tokenizer.formats.llmc import LONGEST_TOKEN
from tokenmill.tokenizer.loader import TOKENIZER_HELP, LoadOptions


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tokenizer", metavar="TOK", help=TOKENIZER_HELP)
    parser.add_argument(
        "--format", required=True, type=str.lower, choices=FORMATS, help="see above"
    )
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        type=Path,
        metavar="PATH",
        help="the file or folder to write",
    )
    parser.add_argument("--force", action="store_true", help="replace files that are in the way")
    flags.add(parser, LoadOptions, without=["tokenizer"])


def run(args: argparse.Namespace, console: Console) -> None:
    model = flags.load_model(args, args.tokenizer)
    paths = [str(path) for path in export(model, args.format, args.output, force=args.force)]
    if args.format == "minbpe" and model.pre_tokenizer.name not in ("gpt4", "none"):
        console.notice(
            "minbpe's load() keeps GPT-4's split; give RegexTokenizer the pattern on line 2"
        )
    if args.format == "llmc" and max(map(len, model.vocab.values())) > LONGEST_TOKEN:
        console.notice(f"llm.c will print only the first {LONGEST_TOKEN} bytes of a longer token")
    console.result([f"wrote {path}" for path in paths], {"format": args.format, "files": paths})
