"""Show how a text is tokenized, or a stretch of a token array.

Each token stands above its id, and │ divides the pre-tokens. ␣ is a space, and \\xe2 is a byte
that is only part of a character.

  tokenmill show "Once upon a time" --tokenizer openai-community/gpt2 --steps
  tokenmill show books_train_ids.npy --range 1000:1100 --tokenizer out/tokenizer/books
"""

import argparse
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from tokenmill.cli import options
from tokenmill.cli.console import Console
from tokenmill.errors import InputError
from tokenmill.tokenizer import reference
from tokenmill.tokenizer.comparing import readable_merge
from tokenmill.tokenizer.display import readable
from tokenmill.tokenizer.model import Model

_COLOURS = [f"black on color({n})" for n in (153, 222, 151, 218, 183)]
_DEFAULT_TOKENS = 100


@dataclass(frozen=True)
class _Piece:
    """A pre-token, a special token, or a stretch of an array."""

    ids: list[int]
    ranks: list[int]  # of the merges, in the order applied


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("text", metavar="TEXT", help="the text itself, or a .npy array of ids")
    add("--tokenizer", required=True, metavar="TOK", help=options.TOKENIZER_HELP)
    add("--steps", action="store_true", help="list the merges in the order applied")
    add("--tree", action="store_true", help="draw the tree of merges that built each token")
    add("--range", metavar="START:STOP", help=f"of an array (default: 0:{_DEFAULT_TOKENS})")
    options.add_tokenizer_options(parser)
    options.add_spelling(parser)


def run(args: argparse.Namespace, console: Console) -> None:
    model = options.load_model(args.tokenizer, args)
    is_array = args.range is not None or (args.text.endswith(".npy") and Path(args.text).exists())
    if is_array and args.steps:
        raise InputError("--steps follows the encoding of a text; for an array, use --tree")
    pieces = _stretch(args.text, args.range, model) if is_array else _encode(args.text, model)
    ids = [i for piece in pieces for i in piece.ids]
    size = sum(len(model.vocab[i]) for i in ids)
    lines = [f"{len(ids):,} token{'s' * (len(ids) != 1)}, {size:,} byte{'s' * (size != 1)}"]
    data: dict[str, Any] = {"ids": ids, "tokens": [readable(model.vocab[i]) for i in ids]}
    if not is_array:
        data["pre_tokens"] = [piece.ids for piece in pieces]
    if args.steps:
        data["steps"] = [piece.ranks for piece in pieces]
        lines += _steps(pieces, model)
    if args.tree:
        data["tree"] = list(_trees(ids, model))
        lines += data["tree"]
    if not console.as_json and not console.quiet:
        _print_tokens(pieces, model)
    console.result(lines, data)


def _encode(text: str, model: Model) -> list[_Piece]:
    if re.search("[\ud800-\udfff]", text):
        raise InputError("the text is not UTF-8")
    ranks = {merge: rank for rank, merge in enumerate(model.merges)}
    pieces = []
    for piece, is_special in reference.pieces(text, model):
        if is_special:
            pieces.append(_Piece([model.specials[piece]], []))
        else:
            tokens, applied = reference.encode_word(piece.encode(), model, ranks)
            pieces.append(_Piece([model.ids[token] for token in tokens], applied))
    return pieces


def _stretch(name: str, span: str | None, model: Model) -> list[_Piece]:
    from tokenmill.tokenized.npy import TokenFiles

    bounds = re.fullmatch(r"([0-9]{0,18}):([0-9]{0,18})", re.sub("[,_]", "", span or ":"))
    if bounds is None:
        raise InputError(f"--range takes START:STOP, such as 1000:1100, not {span!r}")
    array = TokenFiles([Path(name)])
    start = int(bounds[1] or 0)
    stop = int(bounds[2] or start + _DEFAULT_TOKENS)
    if start >= min(stop, len(array)):
        raise InputError(f"{start}:{stop} holds no token of {name}, which has {len(array):,}")
    ids = array.array(start, min(stop, len(array))).tolist()
    for at, i in enumerate(ids, start):
        if i not in model.vocab:
            raise InputError(f"{name}: id {i} at position {at} is not one of this tokenizer's")
    return [_Piece(ids, [])]


def _print_tokens(pieces: list[_Piece], model: Model) -> None:
    from rich import cells, console, text

    screen = console.Console(highlight=False)
    rows = [(text.Text(), text.Text())]
    count = 0
    for piece in pieces:
        for place, i in enumerate(piece.ids):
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


def _steps(pieces: list[_Piece], model: Model) -> Iterator[str]:
    for piece in pieces:
        if piece.ranks:
            yield ""
            yield readable(b"".join(model.vocab[i] for i in piece.ids))
        for rank, repeats in groupby(piece.ranks):
            merge, times = model.merges[rank], len(list(repeats))
            step = f"  merge {rank:<6} {readable_merge(merge)} → {readable(b''.join(merge))}"
            yield step if times == 1 else f"{step}   ({times:,} times)"


def _trees(ids: list[int], model: Model) -> Iterator[str]:
    makers: dict[int, tuple[int, int, int]] = {}
    for rank, (left, right, result) in enumerate(model.merge_ids):
        makers.setdefault(result, (rank, left, right))
    for root in dict.fromkeys(ids):
        yield ""
        drawn, waiting = set(), [(root, "", "")]
        while waiting:
            i, branch, trunk = waiting.pop()
            label = f"{branch}{readable(model.vocab[i])}   id {i}"
            if i not in makers:
                yield label
                continue
            rank, left, right = makers[i]
            yield f"{label}, merge {rank}" + ", as above" * (i in drawn)
            if i not in drawn:  # else a run of one letter would double at every level
                waiting += [
                    (right, trunk + "└─ ", trunk + "   "),
                    (left, trunk + "├─ ", trunk + "│  "),
                ]
            drawn.add(i)
