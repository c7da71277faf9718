"""Check a dataset against HF tokenizers and against its own manifest. It needs no sources, and
writes nothing. Exits with 1 if a check fails.

  tokenmill verify out
  tokenmill verify hf://datasets/USER/REPO --full
  tokenmill verify out --retrain --train train.txt
"""

import argparse
from dataclasses import asdict
from pathlib import Path

from tokenmill.cli import options
from tokenmill.cli.console import Console
from tokenmill.errors import InputError, VerificationError


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("dataset", metavar="DIR", help="a built folder, or hf://datasets/USER/REPO[@REVISION]")
    add("--full", action="store_true", help=options.FULL_HELP)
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
    options.add_runtime(parser, cluster=False)


def run(args: argparse.Namespace, console: Console) -> None:
    from tokenmill.manifest import NewerFormatError
    from tokenmill.tokenized.loading import open_dataset
    from tokenmill.verify.checks import verify

    if (args.train or args.only) and not args.retrain:
        raise InputError("--train and --only go with --retrain")
    is_folder = Path(args.dataset).is_dir()
    try:
        dataset = open_dataset(
            args.dataset if args.dataset.startswith("hf://") else Path(args.dataset),
            reporter=console,
        )
    except InputError as error:
        if is_folder and not isinstance(error, NewerFormatError):
            raise VerificationError(str(error)) from None
        raise
    report = verify(dataset, options.runtime_in(Path(), args, console), full=args.full)
    if args.retrain:
        from tokenmill.build.retraining import check_merges

        with options.runtime(args, console) as runtime:
            check_merges(dataset, args.train, args.only, report, runtime)

    lines = [f"ok  {check.subject}: {check.detail}" for check in report.checked]
    lines += [f"not checked: {gap}" for gap in report.not_checked]
    console.result(
        [*lines, f"{args.dataset} passed, in {console.elapsed:.1f} s."],
        asdict(report) | {"seconds": console.seconds},
    )
