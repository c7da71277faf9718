"""Plots as small SVG files.

They have no background, and their colours stand out from both white and near-black, because an
image cannot know the theme of the page that shows it.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from html import escape
from typing import NamedTuple

import numpy as np

from tokenmill.card.measures import Integers
from tokenmill.tokenized.record import PartRecord

Point = tuple[float, float]

_COLOURS = ("#3b82f6", "#dd6b20", "#10a37f", "#b160e8", "#e2508b", "#a38a00")
_DASHES = ("none", "6 3", "2 3")
_INK = "#77808c"
_WIDTH, _LEFT, _RIGHT = 400, 46, 384
_TOP, _BOTTOM = 34, 210
_LETTER = 6.8  # about the width of one character


class Series(NamedTuple):
    label: str
    line: Sequence[Point] = ()
    dots: Sequence[Point] = ()


class _Axis(NamedTuple):
    ticks: list[float]
    place: Callable[[float], float]


def frequency_plot(frequencies: Mapping[str, Integers]) -> str:
    """Each id's occurrences per million tokens against its rank."""
    series = []
    for label, counts in frequencies.items():
        ranked = np.sort(counts[counts > 0])[::-1]
        if len(ranked):
            per_million = 1e6 / int(ranked.sum())
            ranks = sorted({round(len(ranked) ** (step / 100)) for step in range(101)})
            series.append(Series(label, [(r, int(ranked[r - 1]) * per_million) for r in ranks]))
    return plot("Token frequency, per million", "rank", series, log_x=True, log_y=True)


def length_plot(lengths: Mapping[str, Counter[int]]) -> str:
    """The share of documents that fit each length, which is what a context length is chosen by."""
    series = []
    for label, found in lengths.items():
        line: list[Point] = []
        total, reached = found.total(), 0
        for length in sorted(found):
            reached += found[length]
            x, y = max(length, 1), 100 * reached / total
            last_x, last_y = line[-1] if line else (0, 0)
            if y - last_y >= 0.5 or x > last_x * 1.2 or reached == total:
                line += [(x, last_y), (x, y)]
        series.append(Series(label, line))
    return plot("Documents up to a length, in %", "tokens", series, log_x=True)


def mixture_plot(parts: Mapping[str, PartRecord]) -> str:
    """A bar for each part's share of the tokens. What is a repeat is drawn paler."""
    total = sum(part.tokens for part in parts.values())
    scale = (_WIDTH - 8) / max(part.tokens for part in parts.values())
    drawn, top = [], _TOP + 6
    for index, (name, part) in enumerate(parts.items()):
        epochs = part.tokens / part.available_tokens
        figures = f"{part.tokens / total:.1%}, {epochs:.2f} epochs"
        drawn += [_text(4, top, _cut(name, 34), "start"), _text(_WIDTH - 4, top, figures, "end")]
        for tokens, opacity in ((part.tokens, 0.4), (min(part.tokens, part.available_tokens), 1)):
            drawn.append(
                f'<rect x="4" y="{top + 5}" width="{tokens * scale:.1f}" height="12" '
                f'fill="{_COLOURS[index % len(_COLOURS)]}" opacity="{opacity}"/>'
            )
        top += 38
    return _picture("Share of the training tokens (pale: repeats)", drawn, top - 14)


def plot(
    title: str, x_label: str, series: Sequence[Series], *, log_x: bool = False, log_y: bool = False
) -> str:
    points = [point for one in series for point in (*one.line, *one.dots)] or [(1, 1)]
    x = _axis([point[0] for point in points], log_x, _LEFT, _RIGHT)
    y = _axis([point[1] for point in points], log_y, _BOTTOM, _TOP)
    parts = [
        *_grid(x, y),
        _text((_LEFT + _RIGHT) / 2, _BOTTOM + 34, x_label, "middle"),
    ]
    left, top = float(_LEFT), _BOTTOM + 54
    for index, one in enumerate(series):
        colour = _COLOURS[index % len(_COLOURS)]
        dashes = _DASHES[(index + index // len(_COLOURS)) % 3]  # a colour returns with other dashes
        pen = f'stroke="{colour}" stroke-width="2" stroke-dasharray="{dashes}"'
        if one.line:
            path = " ".join(f"{x.place(a):.1f},{y.place(b):.1f}" for a, b in one.line)
            parts.append(f'<polyline points="{path}" fill="none" stroke-linejoin="round" {pen}/>')
        parts += [_dot(x.place(a), y.place(b), colour) for a, b in one.dots]
        label = _cut(one.label, 44)
        width = 38 + _LETTER * len(label)
        if left > _LEFT and left + width > _WIDTH:
            left, top = _LEFT, top + 18
        key = f'<path d="M{left:.0f} {top - 4}h16" {pen}/>'
        parts.append(key if one.line else _dot(left + 8, top - 4, colour))
        parts.append(_text(left + 22, top, label, "start"))
        left += width
    return _picture(title, parts, top + 10)


def _picture(title: str, parts: Sequence[str], height: int) -> str:
    heading = [
        f"<title>{escape(title)}</title>",
        f'<text x="4" y="16" font-size="14" font-weight="600">{escape(title)}</text>',
    ]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" width="{_WIDTH}" height="{height}" '
        f'viewBox="0 0 {_WIDTH} {height}" font-family="system-ui,sans-serif" font-size="12" '
        f'fill="{_INK}">\n' + "\n".join([*heading, *parts]) + "\n</svg>\n"
    )


def _axis(values: Sequence[float], log: bool, start: int, end: int) -> _Axis:
    """Round ticks that span the values. A linear axis starts at zero."""
    if log:
        least, most = min(values), max(*values, 2 * min(values))
        powers = range(math.floor(math.log10(least)) - 1, math.ceil(math.log10(most)) + 1)
        steps = [digit * 10.0**power for power in powers for digit in (1, 2, 5)]
        low, high = max(s for s in steps if s <= least), min(s for s in steps if s >= most)
        ticks = [s for s in (steps if high / low < 300 else steps[::3]) if low <= s <= high]
        return _Axis(ticks, lambda v: start + (end - start) * math.log(v / low, high / low))
    most = max(values) or 1
    unit = 10.0 ** math.floor(math.log10(most / 5))
    step = next(unit * factor for factor in (1, 2, 2.5, 5, 10) if unit * factor * 5 >= most)
    ticks = [step * i for i in range(math.ceil(most / step) + 1)]
    return _Axis(ticks, lambda v: start + (end - start) * v / ticks[-1])


def _grid(x: _Axis, y: _Axis) -> Iterator[str]:
    rows = "".join(f"M{_LEFT} {y.place(tick):.1f}H{_RIGHT}" for tick in y.ticks)
    columns = "".join(f"M{x.place(tick):.1f} {_TOP}V{_BOTTOM}" for tick in x.ticks)
    yield f'<path d="{rows}{columns}" stroke="{_INK}" stroke-opacity=".22"/>'
    for tick in x.ticks:
        yield _text(x.place(tick), _BOTTOM + 17, _short(tick), "middle")
    for tick in y.ticks:
        yield _text(_LEFT - 6, y.place(tick) + 4, _short(tick), "end")


def _cut(label: str, characters: int) -> str:
    return label if len(label) <= characters else "…" + label[1 - characters :]


def _short(number: float) -> str:
    for scale, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if number >= scale:
            return f"{number / scale:g}{suffix}"
    return f"{number:g}"


def _text(x: float, y: float, text: str, anchor: str) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'


def _dot(x: float, y: float, colour: str) -> str:
    return f'<circle cx="{x:.1f}" cy="{y:.1f}" r="4" fill="{colour}"/>'
