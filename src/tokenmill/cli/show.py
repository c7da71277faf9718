"""Show how a text is tokenized, a part of a token array, or a document and its origin.

Each token stands above its id, and │ divides the pre-tokens. ␣ is a space, and \\xe2 is a byte
that is only part of a character.

  tokenmill show "Once upon a time" --tokenizer openai-community/gpt2 --steps
  tokenmill show --file story.txt --tokenizer mine --tokenizer openai-community/gpt2
  tokenmill show out --document 7
  tokenmill show out/tokenized/books_train_ids.npy --range 1000:1100
"""

import argparse
import os
import re
import sys
from contextlib import nullcontext
from typing import Any

from tokenmill.cli import flags
from tokenmill.cli.console import Console
from tokenmill.cli.show_document import show_document
from tokenmill.compare.show import Word, encode_words, merge_steps, merge_trees
from tokenmill.compare.side_by_side import TokenizedText, print_tokens
from tokenmill.errors import InputError
from tokenmill.tokenized.npy import NpyFiles
from tokenmill.tokenizer.display import readable
from tokenmill.tokenizer.loader import TOKENIZER_HELP, LoadOptions
from tokenmill.tokenizer.model import Model
from tokenmill.units import counted

_DEFAULT_TOKENS = 100
_MOST_BYTES = 128 << 10  # as much as a command line holds


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "text",
        nargs="?",
        metavar="TEXT",
        help="the text itself, an array of ids as `decode` takes it, or with --document a dataset",
    )
    add("--file", metavar="PATH", help="read the text from a file, or with - from standard input")
    add("--tokenizer", action="append", metavar="TOK", help=f"{TOKENIZER_HELP}; {flags.REPEATS}")
    add("--steps", action="store_true", help="list the merges in the order applied")
    add("--tree", action="store_true", help="draw the tree of merges that built each token")
    add(
        "--range",
        metavar="START:STOP",
        help=f"the tokens of an array to show (default: 0:{_DEFAULT_TOKENS})",
    )
    add("--document", type=int, metavar="N", help="show this document's origin and text")
    add("--corpus", metavar="NAME", help="the document's corpus, if there are several")
    add(
        "--split",
        metavar="NAME",
        help="the document's split (default: train), or the pre-tokenizer for a file that "
        "names none",
    )
    flags.add(parser, LoadOptions, without=["tokenizer", "split", "chat_template"])
    parser.get_default("option_names").append("split")


def run(args: argparse.Namespace, console: Console) -> None:
    if (args.text is None) == (args.file is None):
        raise InputError("give either the text itself or --file")
    if args.document is not None:
        if args.text is None or args.range or args.tokenizer or args.steps or args.tree:
            raise InputError("--document takes a dataset, and only --corpus and --split beside it")
        show_document(args.text, args.document, args.corpus, args.split, console)
        return
    if args.corpus is not None:
        raise InputError("--corpus goes with --document")
    if args.file is not None and args.range is not None:
        raise InputError("--range is for an array, which is named without --file")
    is_array = args.range is not None or (
        args.file is None
        and args.text.endswith(".npy")
        and (not args.tokenizer or os.path.exists(args.text))
    )
    shown = [_array(args, console)] if is_array else _texts(args, console)
    if not console.as_json and not console.quiet:
        print_tokens(shown)
    results = [_result(each, args, is_array) for each in shown]
    if len(shown) == 1:
        console.result(*results[0])
        return
    lines, data = [], []
    for each, ((summary, *details), facts) in zip(shown, results, strict=True):
        lines += [f"{each.name}: {summary}", *details, *[""] * bool(details)]
        data.append({"tokenizer": each.name, **facts})
    console.result(lines, {"tokenizers": data})


def _texts(args: argparse.Namespace, console: Console) -> list[TokenizedText]:
    if not args.tokenizer:
        raise InputError("give the tokenizer for this text with --tokenizer, or an array's --range")
    if args.file is None and (args.text == "-" or os.path.isfile(args.text)):
        console.notice(f"{args.text!r} is shown as text; --file reads a file or standard input")
    text = args.text if args.file is None else _read(args.file)
    models = {name: flags.load_model(args, name) for name in args.tokenizer}
    return [TokenizedText(name, model, encode_words(text, model)) for name, model in models.items()]


def _read(path: str) -> str:
    with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
        content = file.read(_MOST_BYTES + 1)
    if len(content) > _MOST_BYTES:
        raise InputError(
            f"{path} is past the limit of {_MOST_BYTES >> 10} KiB that can be shown; give a part "
            "of it, or encode it and show a --range of the array"
        )
    return content.decode("utf-8-sig", "surrogateescape")


def _array(args: argparse.Namespace, console: Console) -> TokenizedText:
    from tokenmill.dataset.lookup import find_array

    if args.steps:
        raise InputError("--steps follows the encoding of a text; for an array, use --tree")
    *others, name = args.tokenizer or [None]
    if others:
        console.notice("an array has one --tokenizer, and was given several; the last one counts")
    array, own_model = find_array(args.text, console)
    model = own_model() if name is None else flags.load_model(args, name)
    return TokenizedText("", model, [Word(_ids_in_range(array, args.text, args.range, model), [])])


def _result(
    shown: TokenizedText, args: argparse.Namespace, is_array: bool
) -> tuple[list[str], dict[str, Any]]:
    _, model, words = shown
    ids = [i for word in words for i in word.ids]
    size = sum(len(model.vocab[i]) for i in ids)
    lines = [f"{counted(len(ids), 'token')}, {counted(size, 'byte')}"]
    data: dict[str, Any] = {"ids": ids, "tokens": [readable(model.vocab[i]) for i in ids]}
    if not is_array:
        data["pre_tokens"] = [word.ids for word in words]
    if args.steps:
        data["steps"] = [word.ranks for word in words]
        lines += merge_steps(words, model)
    if args.tree:
        data["tree"] = list(merge_trees(ids, model))
        lines += data["tree"]
    return lines, data


def _ids_in_range(array: NpyFiles, name: str, span: str | None, model: Model) -> list[int]:
    bounds = re.fullmatch(r"([0-9]{0,18}):([0-9]{0,18})", re.sub("[,_]", "", span or ":"))
    if bounds is None:
        raise InputError(f"--range takes START:STOP, such as 1000:1100, not {span!r}")
    start = int(bounds[1] or 0)
    stop = int(bounds[2] or start + _DEFAULT_TOKENS)
    if start >= min(stop, len(array)):
        raise InputError(f"{start}:{stop} holds no token of {name}, which has {len(array):,}")
    ids: list[int] = array.array(start, min(stop, len(array))).tolist()
    for at, i in enumerate(ids, start):
        if i not in model.vocab:
            raise InputError(f"{name}: id {i} at position {at} is not one of this tokenizer's")
    return ids
