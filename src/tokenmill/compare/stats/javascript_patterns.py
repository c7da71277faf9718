"""A split pattern of Python's `regex`, spelled for JavaScript's flag `u`.

What has no spelling there is passed on as it is, and the browser then refuses the pattern.
"""

import re

_ESCAPE = r"\\[pP]\{[^}]*\}|\\x[0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}|\\U[0-9a-fA-F]{8}|\\."
_REPEAT = r"(?:[?*+]|\{\d*,\d*\}|\{\d+\})[+?]?"
_GROUP = r"\((?:\?(?:-?i[:)]|[:=!>]|<[=!]))?"
_PART = re.compile(rf"{_GROUP}|{_REPEAT}|{_ESCAPE}|\[\^?\]?(?:\\.|[^\]\\])*\]|.", re.DOTALL)
_MEMBER = re.compile(rf"{_ESCAPE}|.", re.DOTALL)

_WORD = r"\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\p{Join_Control}"
_SETS = {r"\s": r"\p{White_Space}", r"\S": r"\P{White_Space}", r"\d": r"\p{Nd}", r"\D": r"\P{Nd}"}
_OUTSIDE_CLASSES = {
    ".": r"[^\n]",
    "$": r"(?=\n?$)",
    r"\A": "^",
    r"\Z": "$",
    r"\w": f"[{_WORD}]",
    r"\W": f"[^{_WORD}]",
    r"\b": f"(?:(?<![{_WORD}])(?=[{_WORD}])|(?<=[{_WORD}])(?![{_WORD}]))",
    r"\B": f"(?:(?<![{_WORD}])(?![{_WORD}])|(?<=[{_WORD}])(?=[{_WORD}]))",
}
_THIRD_CASES = {"s": "\u017f", "k": "\u212a"}


def for_javascript(pattern: str) -> str:
    items: list[str] = []  # a closed group is one item, so that a repeat can wrap the last
    opened: list[tuple[int, bool]] = []  # each open group's place, and `ignores_case` outside it
    ignores_case = False
    for number, part in enumerate(_PART.findall(pattern)):
        if part in ("(?i)", "(?-i)"):
            ignores_case = part == "(?i)"
        elif part.startswith("("):
            opened.append((len(items), ignores_case))
            ignores_case = {"(?i:": True, "(?-i:": False}.get(part, ignores_case)
            items.append("(?:" if part in ("(", "(?i:", "(?-i:") else part)
        elif part == ")" and opened:
            start, ignores_case = opened.pop()
            opening, inside = items[start], "".join(items[start + 1 :])
            items[start:] = [_atomic(inside, number) if opening == "(?>" else f"{opening}{inside})"]
        elif items and re.fullmatch(_REPEAT, part):
            repeat = items[-1] + part.replace("{,", "{0,")
            items[-1] = _atomic(repeat[:-1], number) if part[1:].endswith("+") else repeat
        elif part.startswith("[") and len(part) > 1:
            items.append(_class(part, ignores_case))
        elif ignores_case and part.isalpha():
            items.append(_class(f"[{part}]", ignores_case))
        else:
            items.append(_OUTSIDE_CLASSES.get(part) or _member(part))
    return "".join(items)


def _atomic(inside: str, number: int) -> str:
    """JavaScript has no atomic group, but never goes back into a lookahead."""
    return rf"(?:(?=(?<a{number}>{inside}))\k<a{number}>)"


def _class(part: str, ignores_case: bool) -> str:
    opening = "[^" if part.startswith("[^") else "["
    inside = part[len(opening) : -1]
    members = "".join(_WORD if each == r"\w" else _member(each) for each in _MEMBER.findall(inside))
    if ignores_case:
        plain = re.sub(_ESCAPE, " ", inside)
        spans = (
            range(ord(first), ord(last) + 1) for first, last in re.findall(r"(\w)-(\w)", plain)
        )
        letters = {*plain, *(chr(code) for span in spans for code in span)}
        cases = {c.swapcase() for c in letters} | {_THIRD_CASES.get(c.lower(), c) for c in letters}
        members = "".join(sorted(c for c in cases if len(c) == 1 and c.isalpha())) + members
    return f"{opening}{members}]"


def _member(part: str) -> str:
    """One character, or an escape."""
    if part in ("]", "{", "}") or (len(part) == 2 and not part[1].isalnum()):
        return rf"\u{{{ord(part[-1]):x}}}"
    if part.startswith(r"\U"):
        return rf"\u{{{part[2:]}}}"
    if re.fullmatch(r"\\[pP]\{(Han|Hiragana|Katakana|Hangul|Latin|Cyrillic|Arabic|Thai)\}", part):
        return part.replace("{", "{Script=")
    return _SETS.get(part, part)
