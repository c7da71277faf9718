"""Writing Markdown in which anyone's text stays text."""

import re
from collections.abc import Iterable, Sequence

from tokenmill.units import printable

_ADDRESS = re.compile(r"(https?://[\w./%#?=+:@~&-]*[\w/])", re.ASCII)
# An underscore inside a word is no emphasis; a leading dash or number would start a list.
_MARKUP = re.compile(r"[`*\[\]<>|#$~&]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?<=\d)[.)](?= |$)")
# What a page would obey, or cannot hold: controls, lone surrogates, and the marks that turn all the
# text after them around. Joiners, no-break spaces and the like belong to words, and so they stay.
_UNSAFE = re.compile(r"[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_NO_FIGURE = "n/a"


def one_line(value: object) -> str:
    return _shown(re.sub(r"[ \t\r\n]+", " ", str(value).strip()))


def text(value: object) -> str:
    """One line of prose or one table cell. Web addresses become links."""
    parts = _ADDRESS.split(one_line(value))
    return "".join(f"<{part}>" if i % 2 else _escape(part) for i, part in enumerate(parts))


def paragraphs(value: str) -> str:
    return "\n\n".join(map(text, re.split(r"\n\s*\n", value.strip())))


def with_code(value: str) -> str:
    """Like `text`, but what stands between backticks is code."""
    parts = re.split(r"(?<!\S)`([^`|]+)`", value)
    joined = " ".join(code(part) if i % 2 else text(part) for i, part in enumerate(parts))
    return re.sub(r"(?<=`) (?=[.,;:])", "", joined).strip()


def code(value: object) -> str:
    content = _shown(str(value))
    fence = "`" * (max(map(len, re.findall("`+", content)), default=0) + 1)
    needs_padding = content.strip("` ") != content and content.strip(" ")
    return f"{fence} {content} {fence}" if needs_padding else f"{fence}{content}{fence}"


def code_cell(value: object) -> str:
    return code(value).replace("|", "\\|")


def number(value: float | None, decimals: int = 0) -> str:
    return _NO_FIGURE if value is None else f"{value:,.{decimals}f}"


def percent(share: float | None) -> str:
    if share is None:
        return _NO_FIGURE
    return f"{share * 100:.2g}%" if 0 < share < 0.001 else f"{share:,.1%}"


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The cells are Markdown. A heading that ends in a colon is of a column set to the right."""
    rule = "".join("--:|" if heading.endswith(":") else "---|" for heading in headings)
    titles = [heading.removesuffix(":") for heading in headings]
    head, *body = (f"| {' | '.join(cells)} |" for cells in (titles, *rows))
    return "\n".join([head, f"|{rule}", *body])


def bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def fenced(language: str, source: str) -> str:
    return f"```{language}\n{source}\n```"


def _shown(value: str) -> str:
    return _UNSAFE.sub(lambda match: printable(match[0]), value)


def _escape(part: str) -> str:
    # Not `\\`, since the Hub reads `\\(` as the start of a formula.
    return "&#92;".join(_MARKUP.sub(_escaped, piece) for piece in part.split("\\"))


def _escaped(match: re.Match[str]) -> str:
    is_in_sentence = match[0] in ".)" and not match.string[: match.start()].isdigit()
    return match[0] if is_in_sentence else "\\" + match[0]
