"""Flags that several commands share."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

from tokenmill.cli.console import Console
from tokenmill.errors import InputError
from tokenmill.runtime import Runtime
from tokenmill.text.source import Reading
from tokenmill.tokenizer.model import END_OF_TEXT, Model
from tokenmill.tokenizer.rules import RULES, Training, choose_split, given_split
from tokenmill.tokenizer.splits import PATTERNS
from tokenmill.units import parse_size
from tokenmill.workdir import work_folder

SOURCE_HELP = "a file, folder or glob, - for standard input, or hf://datasets/USER/REPO[@REV]/PATH"
VOCAB_SIZE_HELP = "bytes, special tokens and merges together"
FULL_HELP = "have HF tokenizers encode every document, not a sample"
SHARD_HELP = "cut each array into numbered shards of this many tokens, such as 100M"
TOKENIZER_HELP = "a tokenizer's folder or file, or a Hub model id"


def size(text: str) -> int:
    try:
        return parse_size(text)
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def given(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Those of the flags that the user set. Defaults live with the classes that take them."""
    return {name: value for name in names if (value := getattr(args, name, None)) is not None}


def add_reading(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading").add_argument
    add("--column", metavar="NAME", help="the text column of JSONL, CSV or Parquet (default: text)")
    add("--encoding", metavar="NAME", help="the sources' encoding (default: utf-8)")
    add(
        "--errors",
        type=str.lower,
        choices=["strict", "replace"],
        help="stop at undecodable bytes (default), or put U+FFFD there",
    )
    add("--newlines", type=str.lower, choices=["keep", "lf"], help="lf folds CRLF into LF")
    add(
        "--limit",
        type=size,
        metavar="SIZE",
        help="take only a source's first documents, up to this many bytes",
    )


def reading(args: argparse.Namespace) -> Reading:
    return Reading(**given(args, *(field.name for field in fields(Reading))))


def add_tokenizer_options(parser: argparse.ArgumentParser) -> None:
    """The flags that training takes, and that fill in what a tokenizer's files leave out."""
    add = parser.add_argument_group("tokenizer").add_argument
    add(
        "--special-token",
        action="append",
        metavar="TEXT",
        help=f"repeats; the first is end-of-text (in training, default: {END_OF_TEXT})",
    )
    add("--split", type=str.lower, choices=PATTERNS, help="how text is cut into pre-tokens")
    add("--split-pattern", metavar="REGEX", help="a split of your own; slower than a named one")


def add_spelling(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--spelling",
        type=str.lower,
        metavar="NAME",
        help="how an ambiguous vocab.json spells bytes: gpt2, hex, base64, latin-1 or ints",
    )


def load_model(location: str, args: argparse.Namespace) -> Model:
    from tokenmill.tokenizer.loading import load

    return load(
        location,
        special_tokens=getattr(args, "special_token", None),
        split=given_split(getattr(args, "split", None), getattr(args, "split_pattern", None)),
        spelling=getattr(args, "spelling", None),
    )


def add_training(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("training").add_argument
    add(
        "--like",
        type=str.lower,
        choices=RULES,
        help="whose tie rule, order of ids and split to follow (default: cs336)",
    )
    add("--min-frequency", type=int, metavar="N", help="merge no pair that is rarer")
    add("--max-token-length", type=int, metavar="BYTES", help="make no token that is longer")
    add("--min-word-count", type=int, metavar="N", help="to save memory, drop rarer pre-tokens")
    add(
        "--train-sample",
        type=float,
        metavar="FRACTION",
        help="to save memory, train on a seeded sample of the documents",
    )


def training(args: argparse.Namespace, vocab_size: int) -> Training:
    return Training(
        vocab_size,
        tuple(args.special_token or [END_OF_TEXT]),
        choose_split(args.like or "cs336", args.split, args.split_pattern),
        **given(
            args, "like", "min_frequency", "max_token_length", "min_word_count", "train_sample"
        ),
    )


def add_runtime(parser: argparse.ArgumentParser, *, cluster: bool = True) -> None:
    add = parser.add_argument_group("resources (none changes the result)").add_argument
    add("--threads", type=int, metavar="N", help="default: the CPUs that the process may use")
    add(
        "--max-memory",
        type=size,
        metavar="SIZE",
        help="such as 512MB (default: three quarters of what the process may use)",
    )
    if cluster:
        add("--scheduler", metavar="ADDRESS", help="count and encode on this Dask cluster")


def runtime_in(scratch: Path, args: argparse.Namespace, console: Console) -> Runtime:
    return Runtime(scratch, reporter=console, **given(args, "threads", "max_memory", "scheduler"))


@contextmanager
def runtime(
    args: argparse.Namespace, console: Console, output: Path | None = None
) -> Iterator[Runtime]:
    """A runtime whose scratch folder lies beside `output`, and is removed afterwards."""
    with work_folder(output) as scratch:
        yield runtime_in(scratch, args, console)
