"""Publish a built dataset to the Hugging Face Hub, in one commit.

Run it again to republish: only changed files are uploaded, files that the dataset no longer has
are removed, and an unchanged build makes no commit. Log in first, with `hf auth login` or HF_TOKEN.

example:
  tokenmill publish out USER/REPO --tag v1
"""

import argparse
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from tokenmill.api import publish_dataset
from tokenmill.cli.console import Console
from tokenmill.units import format_size

if TYPE_CHECKING:
    from tokenmill.build.publish import Changes, Publication


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="DIR", help="a folder that `tokenmill build` finished")
    add("repo_id", metavar="USER/REPO", help="the dataset repository; made if it is absent")
    add_visibility_flags(parser)
    add("--revision", metavar="BRANCH", help="the branch; made if it is absent (default: main)")
    add("--tag", metavar="NAME", help="tag the commit; an existing tag is never moved")
    add("--message", metavar="TEXT", help="the commit's message")
    add("--dry-run", action="store_true", help="print the plan, and change nothing")
    add("--force", action="store_true", help="replace another corpus, licence or written card")


def add_visibility_flags(parser: argparse._ActionsContainer) -> None:
    add = parser.add_argument
    add("--public", action="store_true", help="make a new repository public (default: private)")
    add("--private", action="store_true", help="refuse to publish to a public repository")


def run(args: argparse.Namespace, console: Console) -> None:
    done = publish_dataset(
        args.folder,
        args.repo_id,
        public=args.public,
        private=args.private,
        revision=args.revision,
        tag=args.tag,
        message=args.message,
        dry_run=args.dry_run,
        force=args.force,
        progress=console,
    )
    console.result(publication_lines(done), asdict(done))


def publication_lines(done: "Publication") -> list[str]:
    lines = [f"plan for {done.repo_id}, branch {done.branch}:", *_plan_lines(done.plan)]
    if not done.url:
        lines.append("dry run: nothing was changed")
    elif done.plan.is_empty:
        lines.append(f"already up to date, so no commit was made: {done.url}")
    else:
        lines.append(f"published {done.url}")
    return [*lines, _visibility_line(done)]


def _visibility_line(done: "Publication") -> str:
    now, other = ("private", "public") if done.private else ("public", "private")
    flag = "--public applies only to a new one; " if done.private else ""
    return f"the repository is {now} ({flag}make it {other} under Settings on its page)"


def _plan_lines(plan: "Changes") -> list[str]:
    return [
        *(f"  warning {warning}" for warning in plan.warnings),
        *(f"  add     {name} ({format_size(size)})" for name, size in plan.added.items()),
        *(f"  update  {name} ({format_size(size)})" for name, size in plan.changed.items()),
        *(f"  remove  {name}" for name in plan.removed),
        *([f"  keep    {plan.unchanged} unchanged"] if plan.unchanged else []),
    ]
