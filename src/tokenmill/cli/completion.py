"""Print the script with which a shell completes commands and flags.

source <(tokenmill completion bash)
tokenmill completion zsh > ~/.zfunc/_tokenmill
"""

import argparse

import shtab

from tokenmill.cli.console import Console
from tokenmill.cli.parser import COMMANDS, make_parsers


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=shtab.SUPPORTED_SHELLS)


def run(args: argparse.Namespace, console: Console) -> None:
    parser, commands = make_parsers(COMMANDS)
    for action in (action for command in commands.values() for action in command._actions):
        if action.nargs != 0 and not action.choices:
            vars(action)["complete"] = shtab.FILE
    print(shtab.complete(parser, args.shell))
