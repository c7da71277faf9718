"""Flags, made from the declarations of options."""

import argparse
from collections.abc import Callable, Collection
from dataclasses import Field
from functools import partial
from typing import Any, get_args, get_origin

from tokenmill import options
from tokenmill.errors import InputError
from tokenmill.tokenizer.model import Model

REPEATS = "may be repeated"
FULL_HELP = "have HF tokenizers encode every document, not a sample"


def add(
    parser: argparse.ArgumentParser,
    *groups: type,
    common: Collection[str] = (),
    required: Collection[str] = (),
    without: Collection[str] = (),
) -> None:
    """Adds the groups' options, each under its group's heading. `given` reads them back.

    Those that are `common` or `required` open the help instead, and are all that `-h` shows.
    """
    headings: dict[str, Any] = {"": parser}
    keys = {
        name: key
        for name, key in options.keys_of(*groups).items()
        if key.metadata["is_flag"] and name not in without
    }
    for name, key in keys.items():
        title = "" if name in common or name in required else options.TITLES[name]
        if title not in headings:
            headings[title] = parser.add_argument_group(title)
        flag = "--" + name.replace("_", "-")
        headings[title].add_argument(flag, required=name in required, **_parsing(key))
    parser.set_defaults(option_names=list(keys))


def given(args: argparse.Namespace) -> dict[str, Any]:
    """Those of the options that the user set. Defaults live with their declarations."""
    return {name: value for name in args.option_names if (value := getattr(args, name)) is not None}


def load_model(args: argparse.Namespace, location: str) -> Model:
    from tokenmill.tokenizer.loader import LoadOptions

    return options.make(LoadOptions, given(args), tokenizer=location).load()


def _parsing(key: Field[Any]) -> dict[str, Any]:
    declared, kind = key.metadata, options.value_type(key)
    if kind is bool:
        return {"action": "store_true", "default": None, "help": declared["help"]}
    parsing = {name: declared[name] for name in ("help", "metavar", "choices")}
    if declared["choices"] and declared["is_automatic"]:
        parsing["choices"] = [*declared["choices"], options.AUTO]
    if get_origin(kind) is tuple:
        kind, parsing["help"] = get_args(kind)[0], f"{declared['help']}; {REPEATS}"
        is_source = declared["metavar"] == "SRC"  # so that a shell's glob can follow the flag
        parsing |= {"action": "extend", "nargs": "+"} if is_source else {"action": "append"}
    parsing["type"] = str.lower if declared["choices"] else kind
    if declared["parse"]:
        parsing["type"] = partial(_number, declared["parse"])
    return parsing


def _number(parse: Callable[[str], int], text: str) -> int:
    try:
        return parse(text)
    except InputError as error:
        raise argparse.ArgumentTypeError(error.message) from None
