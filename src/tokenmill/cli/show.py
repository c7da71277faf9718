"""Show how a text is tokenized, or a part of a token array.

Each token stands above its id, and │ divides the pre-tokens. ␣ is a space, and \\xe2 is a byte
that is only part of a character.

  tokenmill show "Once upon a time" --tokenizer openai-community/gpt2 --steps
  tokenmill show out/tokenized/books_train_ids.npy --range 1000:1100
"""

import argparse
import os
import re
from typing import Any

from tokenmill.cli import flags
from tokenmill.cli.console import Console
from tokenmill.errors import InputError
from tokenmill.tokenized.npy import NpyFiles
from tokenmill.tokenizer.compare.show import Word, encode_words, merge_steps, merge_trees
from tokenmill.tokenizer.display import readable
from tokenmill.tokenizer.loading import Loading
from tokenmill.tokenizer.model import Model

_COLOURS = [f"black on color({n})" for n in (153, 222, 151, 218, 183)]
_DEFAULT_TOKENS = 100


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("text", metavar="TEXT", help="the text itself, or an array of ids as `decode` takes it")
    add("--steps", action="store_true", help="list the merges in the order applied")
    add("--tree", action="store_true", help="draw the tree of merges that built each token")
    add("--range", metavar="START:STOP", help=f"of an array (default: 0:{_DEFAULT_TOKENS})")
    flags.add(parser, Loading)


def run(args: argparse.Namespace, console: Console) -> None:
    is_named_array = args.text.endswith(".npy") and (
        args.tokenizer is None or os.path.exists(args.text)
    )
    is_array = args.range is not None or is_named_array
    if is_array and args.steps:
        raise InputError("--steps follows the encoding of a text; for an array, use --tree")
    if is_array:
        from tokenmill.tokenized.locating import find_array

        array, own_model = find_array(args.text, console)
        model = own_model() if args.tokenizer is None else flags.load_model(args, args.tokenizer)
        words = [Word(_ids_in_range(array, args.text, args.range, model), [])]
    elif args.tokenizer is None:
        raise InputError("give the tokenizer for this text with --tokenizer, or an array's --range")
    else:
        model = flags.load_model(args, args.tokenizer)
        words = encode_words(args.text, model)
    ids = [i for word in words for i in word.ids]
    size = sum(len(model.vocab[i]) for i in ids)
    lines = [f"{len(ids):,} token{'s' * (len(ids) != 1)}, {size:,} byte{'s' * (size != 1)}"]
    data: dict[str, Any] = {"ids": ids, "tokens": [readable(model.vocab[i]) for i in ids]}
    if not is_array:
        data["pre_tokens"] = [word.ids for word in words]
    if args.steps:
        data["steps"] = [word.ranks for word in words]
        lines += merge_steps(words, model)
    if args.tree:
        data["tree"] = list(merge_trees(ids, model))
        lines += data["tree"]
    if not console.as_json and not console.quiet:
        _print_tokens(words, model)
    console.result(lines, data)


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


def _print_tokens(words: list[Word], model: Model) -> None:
    from rich import cells, console, text

    screen = console.Console(highlight=False)
    rows = [(text.Text(), text.Text())]
    count = 0
    for word in words:
        for place, i in enumerate(word.ids):
            shown = readable(model.vocab[i])
            width = max(cells.cell_len(shown), len(str(i)))
            gap = " " if place else " │ " if count else ""
            if count and rows[-1][1].cell_len + len(gap) + width > screen.width:
                rows.append((text.Text(), text.Text()))
                gap = gap.lstrip()
            top, bottom = rows[-1]
            top.append(gap, "dim").append(shown, _COLOURS[count % len(_COLOURS)])
            top.append(" " * (width - cells.cell_len(shown)))
            bottom.append(gap + str(i).ljust(width), "dim")
            count += 1
    for row in rows if count else ():
        for line in row:
            line.rstrip()
        screen.print(*row, "", sep="\n", soft_wrap=True)
