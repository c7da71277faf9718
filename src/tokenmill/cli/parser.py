"""The argument parser: the list of commands, a short and a full help, and suggestions."""

import argparse
from collections.abc import Collection, Iterable, Sequence
from importlib import import_module
from typing import Any, NoReturn

from tokenmill import __version__
from tokenmill.errors import InputError

COMMANDS = {
    "build": "turn text into a verified dataset folder",
    "train": "train a tokenizer",
    "encode": "encode text into a token array",
    "decode": "turn a token array back into text",
    "verify": "check a dataset against HF tokenizers and its manifest",
    "publish": "publish a dataset to the Hugging Face Hub, in one commit",
    "stats": "compare vocabulary sizes from one training run",
    "show": "show how a text is tokenized, or a document and its origin",
    "find": "find the documents of a dataset that hold a phrase",
    "diff": "say how two tokenizers, or two datasets, differ",
    "export": "write a tokenizer in another tool's format",
    "completion": "print a shell's completion script",
}


class _Store(argparse.Action):
    """Like argparse's own, but remembers the flags that were given more than once."""

    def __call__(
        self, parser: Any, args: argparse.Namespace, value: Any, flag: str | None = None
    ) -> None:
        times = vars(args).setdefault("times_given", {})
        name = self.option_strings[-1] if self.option_strings else self.dest
        times[name] = times.get(name, 0) + 1
        setattr(args, self.dest, value)


class _Help(argparse.Action):
    """`--help` prints every flag, and `-h` only those that stand under no heading."""

    def __call__(
        self, parser: Any, args: argparse.Namespace, value: Any, flag: str | None = None
    ) -> None:
        if flag == "-h" and parser._action_groups[2:]:
            del parser._action_groups[2:]  # the first two hold the arguments and the common flags
            parser.epilog = f"`{parser.prog} --help` lists every flag."
        parser.print_help()
        parser.exit()


class _Formatter(argparse.RawDescriptionHelpFormatter):
    def add_usage(
        self, usage: str | None, actions: Iterable[argparse.Action], *rest: Any, **more: Any
    ) -> None:
        """Only what must be given. The rest is listed below."""
        needed = [action for action in actions if action.required or not action.option_strings]
        others = argparse.Action(["options"], "", nargs=0)
        super().add_usage(usage, [others, *needed] if needed else needed, *rest, **more)


class Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # Abbreviations are off because a new flag would break the scripts that use them.
        super().__init__(allow_abbrev=False, add_help=False, formatter_class=_Formatter, **settings)
        self.register("action", None, _Store)
        self.add_argument(
            "-h",
            "--help",
            action=_Help,
            nargs=0,
            help="show the common flags (-h), or all (--help)",
        )

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see `{self.prog} --help`)")

    def refuse(self, unknown: Sequence[str]) -> NoReturn:
        import difflib

        flags = [flag for action in self._actions for flag in action.option_strings]
        typed = next((word for word in unknown if word.startswith("-")), "").partition("=")[0]
        close = difflib.get_close_matches(typed.lower(), flags, n=1, cutoff=0.7)
        hint = f"; did you mean {close[0]}?" if close else ""
        self.error(f"unrecognized arguments: {' '.join(unknown)}{hint}")


def make_parsers(wanted: Collection[str]) -> tuple[Parser, dict[str, Parser]]:
    """The main parser, and those of the `wanted` commands. Other commands are only listed."""
    parser = Parser(
        prog="tokenmill",
        description="Raw text in, a verified Hugging Face dataset of BPE token arrays out.",
        epilog="Try it: tokenmill build demo -o demo",
    )
    parser.add_argument("--version", action="version", version=f"tokenmill {__version__}")
    subparsers = parser.add_subparsers(
        dest="command", metavar="COMMAND", required=True, prog="tokenmill"
    )
    commands = {}
    for name, summary in COMMANDS.items():
        command = subparsers.add_parser(name, help=summary)
        if name in wanted:
            module = import_module(f"tokenmill.cli.{name}")
            command.description = module.__doc__
            module.configure(command)
            output = command.add_argument_group("messages")
            output.add_argument("-q", "--quiet", action="store_true", help="print errors only")
            output.add_argument("--json", action="store_true", help="print the result as JSON")
            command.set_defaults(run=module.run)
            commands[name] = command
    return parser, commands


def parse(argv: Sequence[str]) -> argparse.Namespace:
    parser, commands = make_parsers(argv[:1])
    args, unknown = parser.parse_known_args(argv)
    if unknown:
        commands.get(args.command, parser).refuse(unknown)
    return args


def repeated_flags(args: argparse.Namespace) -> list[str]:
    return [flag for flag, times in getattr(args, "times_given", {}).items() if times > 1]
