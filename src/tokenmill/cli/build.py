"""Train or load a tokenizer, encode the text, verify the ids and write the dataset card.
A rerun redoes only the steps whose inputs changed, and goes on where a killed run stopped.

  tokenmill build corpus.txt --vocab-size 32k
  tokenmill build corpus.txt --tokenizer openai-community/gpt2
  tokenmill build chats.jsonl --chat --tokenizer HuggingFaceTB/SmolLM2-135M-Instruct --pack 2048
  tokenmill build recipe.toml -o out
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

_COMMON = (
    "vocab_size",
    "tokenizer",
    "valid",
    "chat",
    "column",
    "separator",
    "where",
    "dedup",
    "shuffle",
    "pack",
    "format",
)


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "recipe",
        nargs="*",
        metavar="SRC|RECIPE",
        help="the training text, as for --train; or a TOML file or a bundled recipe (demo, cs336, "
        "mixture), whose keys the flags override",
    )
    add(
        "-o",
        "--output",
        type=Path,
        metavar="DIR",
        help="the dataset's folder (default: NAME-dataset)",
    )
    add(
        "--dry-run",
        action="store_true",
        help="show the sources and first documents, and build nothing",
    )
    flags.add(parser, *CORPUS_GROUPS, About, Runtime, common=_COMMON)
    add = parser.add_argument_group("the build").add_argument
    add("--name", help="the corpus's name in file names (default: from the first source)")
    add(
        "--only",
        action="append",
        default=[],
        metavar="NAME",
        help=f"build just this corpus; {flags.REPEATS}",
    )
    add("--no-verify", action="store_true", help="skip the verification")
    add("--force", action="store_true", help="allow removing a corpus that the folder holds")
    add("--full", action="store_true", help=flags.FULL_HELP)
    publishing = parser.add_argument_group("publishing")
    publishing.add_argument(
        "--publish", metavar="USER/REPO", help="then publish the dataset to the Hub"
    )
    add_visibility_flags(publishing)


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
