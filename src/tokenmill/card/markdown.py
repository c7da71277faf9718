"""Putting anyone's text into Markdown so that it stays text."""

import re

from tokenmill.units import printable

_ADDRESS = re.compile(r"(https?://[\w./%#?=+:@~&-]*[\w/])", re.ASCII)
# An underscore inside a word is no emphasis; a leading dash or number would start a list.
_MARKUP = re.compile(r"[`*\[\]<>|#$~&]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?<=\d)[.)](?= |$)")


def text(value: object) -> str:
    """One line of prose or one table cell. Web addresses become links."""
    parts = _ADDRESS.split(printable(" ".join(str(value).split())))
    return "".join(f"<{part}>" if i % 2 else _escape(part) for i, part in enumerate(parts))


def paragraphs(value: str) -> str:
    return "\n\n".join(map(text, re.split(r"\n\s*\n", value.strip())))


def with_code(value: str) -> str:
    """Like `text`, but what stands between backticks is code."""
    parts = re.split(r"(?<!\S)`([^`|]+)`", value)
    joined = " ".join(code(part) if i % 2 else text(part) for i, part in enumerate(parts))
    return re.sub(r"(?<=`) (?=[.,;:])", "", joined).strip()


def code(value: object) -> str:
    content = printable(str(value))
    fence = "`" * (max(map(len, re.findall("`+", content)), default=0) + 1)
    needs_padding = content.strip("` ") != content and content.strip(" ")
    return f"{fence} {content} {fence}" if needs_padding else f"{fence}{content}{fence}"


def code_cell(value: object) -> str:
    return code(value).replace("|", "\\|")


def _escape(part: str) -> str:
    # Not `\\`, since the Hub reads `\\(` as the start of a formula.
    return "&#92;".join(_MARKUP.sub(_escaped, piece) for piece in part.split("\\"))


def _escaped(match: re.Match[str]) -> str:
    is_in_sentence = match[0] in ".)" and not match.string[: match.start()].isdigit()
    return match[0] if is_in_sentence else "\\" + match[0]
