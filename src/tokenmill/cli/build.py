"""Train tokenizers, encode the train and valid splits, verify them and write the card.
A rerun redoes only the steps whose inputs changed, and goes on where a killed run stopped.

  tokenmill build demo -o demo
  tokenmill build --train train.txt --valid valid.txt --name stories --vocab-size 10000 -o out
  tokenmill build recipe.toml -o out --publish USER/REPO
"""

import argparse
import re
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tokenmill.cli import options
from tokenmill.cli.console import Console
from tokenmill.errors import InputError
from tokenmill.tokenized.formats import FORMATS
from tokenmill.units import counted, format_size

if TYPE_CHECKING:
    from tokenmill.build.pipeline import Outcome
    from tokenmill.build.recipe import Recipe


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "recipe",
        nargs="?",
        metavar="RECIPE",
        help="a TOML file, or a bundled name: demo, cs336; flags override its keys",
    )
    add("-o", "--output", type=Path, required=True, metavar="DIR")
    add(
        "--only",
        action="append",
        default=[],
        metavar="NAME",
        help="build just this corpus; repeats",
    )
    checks = parser.add_mutually_exclusive_group()
    checks.add_argument("--no-verify", action="store_true", help="skip the verification")
    checks.add_argument("--full", action="store_true", help=options.FULL_HELP)
    add("--publish", metavar="USER/REPO", help="then publish the dataset to the Hub")
    add("--private", action="store_true", help="with --publish: make a new repo private")

    add = parser.add_argument_group("corpus").add_argument
    add(
        "--train", action="extend", nargs="+", metavar="SRC", help=f"{options.SOURCE_HELP}; repeats"
    )
    add("--valid", action="extend", nargs="+", metavar="SRC", help="the validation text; repeats")
    add(
        "--holdout",
        type=float,
        metavar="FRACTION",
        help="without --valid, the share of documents held out (default: 0.005)",
    )
    add("--name", help="the corpus's name in file names (default: from the first source)")
    add("--vocab-size", type=int, metavar="N", help=options.VOCAB_SIZE_HELP)
    add("--tokenizer", metavar="TOK", help=f"instead of training: {options.TOKENIZER_HELP}")
    add(
        "--format",
        action="append",
        type=str.lower,
        choices=FORMATS,
        help="also write this trainer's format; repeats",
    )
    add("--shard-tokens", type=options.size, metavar="N", help=options.SHARD_HELP)
    add("--title", help="the card's title")
    add("--license", metavar="ID", help="the dataset's licence, as the Hub names it")
    options.add_spelling(parser)
    options.add_tokenizer_options(parser)
    options.add_training(parser)
    options.add_reading(parser)
    options.add_runtime(parser)


def run(args: argparse.Namespace, console: Console) -> None:
    from tokenmill.build.pipeline import build
    from tokenmill.build.workspace import open_workspace

    recipe = _recipe(args)
    options.runtime_in(Path(), args, console)  # a wrong flag is refused before anything is made
    if args.publish:
        from tokenmill.build.publish import check_access

        if args.no_verify:
            raise InputError("an unverified dataset cannot be published; drop --no-verify")
        check_access(args.publish, private=args.private)
    elif args.private:
        raise InputError("--private goes with --publish")

    with open_workspace(args.output) as space:
        runtime = options.runtime_in(space.scratch, args, console)
        outcome = build(
            recipe, space, runtime, only=args.only, verify=not args.no_verify, full=args.full
        )
    if outcome.reused:
        console.notice(f"reused: {', '.join(outcome.reused)}")
    lines, data = _summary(outcome, args.output, console)
    if args.publish:
        from tokenmill.cli.publish import publish_folder

        more, data["publish"] = publish_folder(
            args.output, args.publish, console, private=args.private
        )
        lines += more
    console.result(lines, data)


def _recipe(args: argparse.Namespace) -> "Recipe":
    from tokenmill.build.recipe import CorpusRecipe, from_table, read_recipe

    flags = options.given(args, "title", *(key.name for key in fields(CorpusRecipe)))
    if args.recipe is None:
        if not args.train:
            raise InputError("give a recipe (try `demo`), or --train with --vocab-size")
        guess = re.sub(r"\W+", "-", Path(args.train[0]).name.partition(".")[0]).strip("-")[:100]
        name = guess or "corpus" if args.name is None else args.name
        return from_table({"corpus": {name: {}}}, flags, Path())
    if options.given(args, "train", "valid", "name", "tokenizer"):
        raise InputError(
            "a recipe names its own corpora; drop it, or drop --train, --valid, --name and "
            "--tokenizer"
        )
    return read_recipe(args.recipe, flags)


def _summary(
    outcome: "Outcome", output: Path, console: Console
) -> tuple[list[str], dict[str, Any]]:
    manifest = outcome.manifest
    state = "verified against HF tokenizers" if manifest.verified else "not verified"
    lines = [
        f"Built {output} in {console.elapsed:.1f} s, {state}."
        if outcome.changed
        else f"{output} is up to date, and {state}."
    ]
    rows = [
        (folder + "/", record.vocab_size, "entries")
        for folder, record in manifest.tokenizers.items()
    ]
    arrays = []
    for name, split, array in manifest.arrays():
        size = format_size(sum(manifest.files[path].bytes for path in array.ids))
        shards = f" in {len(array.ids)} shards" if len(array.ids) > 1 else ""
        rows.append(
            (
                array.ids[0],
                array.tokens,
                f"tokens, {counted(array.documents, 'document')}, {size}{shards}",
            )
        )
        arrays.append(
            {
                "corpus": name,
                "split": split,
                "files": array.ids,
                "tokens": array.tokens,
                "documents": array.documents,
            }
        )
    left, right = max(len(row[0]) for row in rows), max(len(f"{row[1]:,}") for row in rows)
    lines += [f"  {path:<{left}}  {count:>{right},} {what}" for path, count, what in rows]
    return lines, {
        "output": str(output),
        "verified": manifest.verified,
        "changed": outcome.changed,
        "reused": outcome.reused,
        "arrays": arrays,
        "seconds": console.seconds,
    }
