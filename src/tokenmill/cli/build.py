"""Train tokenizers, encode the train and valid splits, verify them and write the card.
A rerun redoes only the steps whose inputs changed, and goes on where a killed run stopped.

  tokenmill build corpus.txt --vocab-size 32k
  tokenmill build demo -o demo
  tokenmill build --train train.txt --valid valid.txt --name stories --vocab-size 10000 -o out
  tokenmill build recipe.toml -o out --publish USER/REPO
"""

import argparse
from dataclasses import asdict
from pathlib import Path

from tokenmill.api import BuiltDataset, build_dataset
from tokenmill.build.recipe import name_after
from tokenmill.build.tables import CORPUS_GROUPS
from tokenmill.cli import flags
from tokenmill.cli.console import Console
from tokenmill.cli.publish import add_visibility_flags, publication_lines
from tokenmill.cli.summary import summarize
from tokenmill.dataset.manifest import About
from tokenmill.runtime.resources import Runtime


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "recipe",
        nargs="*",
        metavar="SRC|RECIPE",
        help="the training text, as for --train; or a TOML file or a bundled recipe (demo, cs336, "
        "mixture), whose keys the flags override",
    )
    add("-o", "--output", type=Path, metavar="DIR", help="default: SRC-dataset")
    add("--name", help="the corpus's name in file names (default: from the first source)")
    add(
        "--dry-run",
        action="store_true",
        help="show the sources and first documents, and build nothing",
    )
    add("--publish", metavar="USER/REPO", help="then publish the dataset to the Hub")
    common = ("vocab_size", "tokenizer", "valid", "chat", "column", "separator", "dedup", "format")
    flags.add(parser, *CORPUS_GROUPS, About, Runtime, common=common)
    add = parser.add_argument_group("steps").add_argument
    add(
        "--only",
        action="append",
        default=[],
        metavar="NAME",
        help="build just this corpus; repeats",
    )
    add("--no-verify", action="store_true", help="skip the verification")
    add("--force", action="store_true", help="allow removing a corpus that the folder holds")
    add("--full", action="store_true", help=flags.FULL_HELP)
    add_visibility_flags(parser.add_argument_group("with --publish"))


def run(args: argparse.Namespace, console: Console) -> None:
    output = args.output or Path(
        f"{args.name or name_after([*args.recipe, *(args.train or [''])][0])}-dataset"
    )
    built = build_dataset(
        output,
        args.recipe,
        name=args.name,
        only=args.only,
        no_verify=args.no_verify,
        full=args.full,
        force=args.force,
        publish=args.publish,
        public=args.public,
        private=args.private,
        progress=console,
        dry_run=args.dry_run,
        **flags.given(args),
    )
    if not isinstance(built, BuiltDataset):
        console.result([*built.lines(), "dry run: nothing was built"], asdict(built))
        return
    if built.reused:
        console.notice(f"reused: {', '.join(built.reused)}")
    lines, data = summarize(built, output, console)
    if built.publication:
        lines += publication_lines(built.publication)
        data["publish"] = asdict(built.publication)
    console.result(lines, data)
