"""Tokens above their ids. Several tokenizers' rows line up wherever all of them cut the text."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple

from tokenmill.compare.show import Word
from tokenmill.tokenizer.display import readable
from tokenmill.tokenizer.model import Model
from tokenmill.units import printable

if TYPE_CHECKING:
    from rich.text import Text

_COLOURS = [f"black on color({n})" for n in (153, 222, 151, 218, 183)]
_LONGEST_LABEL = 20


class TokenizedText(NamedTuple):
    name: str
    model: Model
    words: list[Word]


class _Token(NamedTuple):
    id: int
    bytes: bytes
    opens_word: bool
    number: int


def print_tokens(shown: Sequence[TokenizedText]) -> None:
    from rich.console import Console
    from rich.text import Text

    screen = Console(highlight=False)
    labels = [_label(each.name) + "  " for each in shown] if len(shown) > 1 else [""]
    margin = max(Text(label).cell_len for label in labels)
    pages: list[list[Text]] = []  # each with two lines for each tokenizer
    for column in _columns([_tokens(each) for each in shown]):
        lines = _draw(column, opens_line=False)
        if not pages or pages[-1][0].cell_len + lines[0].cell_len > screen.width:
            pages.append([Text(text) for label in labels for text in (label, "")])
            for line in pages[-1]:
                line.align("left", margin)
            lines = _draw(column, opens_line=True)
        for line, more in zip(pages[-1], lines, strict=True):
            line.append(more)
    for page in pages:
        for line in page:
            line.rstrip()
        screen.print(*page, "", sep="\n", soft_wrap=True)


def _label(name: str) -> str:
    name = printable(name)
    return name if len(name) <= _LONGEST_LABEL else "…" + name[1 - _LONGEST_LABEL :]


def _tokens(shown: TokenizedText) -> list[_Token]:
    places = [(i, place) for word in shown.words for place, i in enumerate(word.ids)]
    return [_Token(i, shown.model.vocab[i], not place, n) for n, (i, place) in enumerate(places)]


def _columns(rows: Sequence[list[_Token]]) -> Iterator[list[list[_Token]]]:
    """Each row's tokens from one cut that all rows share to the next."""
    # Cuts are counted from the end, since some tokenizers put a space before the text.
    cuts = [
        {
            to_end: len(row) - after
            for after, to_end in enumerate(accumulate((len(t.bytes) for t in row[::-1]), initial=0))
            if after < len(row)
        }
        for row in rows
    ]
    starts = [0] * len(rows)
    for to_end in sorted(set(cuts[0]).intersection(*cuts), reverse=True):
        stops = [row_cuts[to_end] for row_cuts in cuts]
        yield [row[start:stop] for row, start, stop in zip(rows, starts, stops, strict=True)]
        starts = stops


def _draw(column: list[list[_Token]], *, opens_line: bool) -> list["Text"]:
    from rich.cells import cell_len
    from rich.text import Text

    lines = []
    is_divided = any(tokens[0].opens_word and tokens[0].number for tokens in column)
    for tokens in column:
        top, bottom = Text(), Text()
        for token in tokens:
            gap = " │ " if token.opens_word and token.number else " "
            if token is tokens[0]:
                gap = gap.ljust(3) if is_divided else gap
                gap = gap[1:] if opens_line else gap
            text = readable(token.bytes)
            width = max(cell_len(text), len(str(token.id)))
            top.append(gap, "dim").append(text, _COLOURS[token.number % len(_COLOURS)])
            top.append(" " * (width - cell_len(text)))
            bottom.append(gap + str(token.id).ljust(width), "dim")
        lines += [top, bottom]
    width = max(line.cell_len for line in lines)
    for line in lines:
        line.pad_right(width - line.cell_len)
    return lines
