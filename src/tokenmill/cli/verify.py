"""Check a dataset against HF tokenizers and against its own manifest. It needs no sources, and
writes nothing. Exits with 1 if a check fails.

  tokenmill verify out
  tokenmill verify USER/REPO --full
  tokenmill verify out --retrain --train train.txt
"""

import argparse
from dataclasses import asdict

from tokenmill.api import verify_dataset
from tokenmill.cli import flags
from tokenmill.cli.console import Console
from tokenmill.runtime.resources import Runtime


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("dataset", metavar="DATASET", help="a built folder, or USER/REPO[@REVISION] on the Hub")
    add("--full", action="store_true", help=flags.FULL_HELP)
    add(
        "--retrain",
        action="store_true",
        help="also retrain with an independent trainer, and compare merge by merge",
    )
    add(
        "--train",
        action="extend",
        nargs="+",
        metavar="SRC",
        help="with --retrain: the training sources (default: the recipe's, from the current "
        "folder)",
    )
    add("--only", metavar="NAME", help="with --retrain: the corpus to retrain")
    flags.add(parser, Runtime, without=["scheduler"])


def run(args: argparse.Namespace, console: Console) -> None:
    report = verify_dataset(
        args.dataset,
        full=args.full,
        retrain=args.retrain,
        train=args.train,
        only=args.only,
        progress=console,
        **flags.given(args),
    )
    lines = [f"ok  {check.subject}: {check.detail}" for check in report.checked]
    lines += [f"not checked: {gap}" for gap in report.not_checked]
    console.result(
        [*lines, f"{args.dataset} passed, in {console.elapsed:.1f} s."],
        asdict(report) | {"seconds": console.seconds},
    )
