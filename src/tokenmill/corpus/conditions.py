"""The conditions of `--where`: parsed, never evaluated as code."""

import operator
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tokenmill.errors import InputError

Value = bool | int | float | str

_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
}
_STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_NUMBER = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_VALUE = re.compile(rf"{_STRING}|{_NUMBER.pattern}|(?i:true|false)", re.DOTALL)
_LIST = re.compile(rf"(?:\s*(?:{_VALUE.pattern})\s*(?:,|$))+", re.DOTALL)
_CONDITION = re.compile(
    rf"""({_STRING}|[^=!<>'"\s][^=!<>'"]*?)\s*(==|!=|<=|>=|<|>|(?<=\s)(?i:in)(?=\s*[\[(]))(.*)""",
    re.DOTALL,
)
_TRUTHS = {"true": True, "false": False}


@dataclass(frozen=True)
class Condition:
    text: str  # as it was typed
    column: str
    operator: str
    values: tuple[Value, ...]  # one, unless the operator is `in`

    @classmethod
    def parse(cls, text: str) -> "Condition":
        if not (found := _CONDITION.fullmatch(text.strip())) or found[1].lower().endswith(" not"):
            raise _refusal(text, "needs a column, one of == != < <= > >= in, and a value")
        column, how, rest = found[1], found[2].lower(), found[3].strip()
        if how == "in":
            inside = rest[1:-1].strip()
            if rest[0] + rest[-1] not in ("[]", "()") or not _LIST.fullmatch(inside):
                raise _refusal(text, "needs a list of numbers or of strings in quotes after `in`")
            values = tuple(map(_value, _VALUE.findall(inside)))
        elif _VALUE.fullmatch(rest):
            values = (_value(rest),)
        elif re.search(r"\s(and|or)\s|&|\|", rest, re.IGNORECASE):
            raise _refusal(text, "joins conditions; give each on its own, or use `in` with a list")
        else:
            raise _refusal(text, "must end in a number, a string in quotes, true or false")
        if len({_reader(value) for value in values}) > 1:
            raise _refusal(text, "mixes kinds of value in its list")
        return cls(text, _unquoted(column) if column[0] in "'\"" else column, how, values)

    def results(self, cells: Sequence[object]) -> list[bool | None]:
        """Whether each cell matches; None if it is null, or is not of the value's kind."""
        read = _reader(self.values[0])
        compare, wanted = (
            (_is_in, self._members)
            if self.operator == "in"
            else (_COMPARISONS[self.operator], self.values[0])
        )
        return [None if cell is None else compare(cell, wanted) for cell in map(read, cells)]

    @cached_property
    def _members(self) -> frozenset[Value]:
        return frozenset(self.values)


def _is_in(cell: Any, members: Any) -> bool:
    return cell in members


def _refusal(text: str, problem: str) -> InputError:
    return InputError(f'--where {text[:80]!r} {problem}; an example is "score >= 3"')


def _value(text: str) -> Value:
    if text[0] in "'\"":
        return _unquoted(text)
    return _TRUTHS[text.lower()] if text.isalpha() else _number(text)


def _unquoted(text: str) -> str:
    return re.sub(r"""\\(['"\\])""", r"\1", text[1:-1])


def _number(text: str) -> int | float:
    with suppress(ValueError):
        return int(text)  # exactly, as a long id needs
    return float(text)


# Every cell of a CSV file is a string, so a string that spells a number or a truth counts as one.


def _reader(value: Value) -> Callable[[object], Value | None]:
    """What takes a cell as a value of the same kind."""
    return _as_truth if type(value) is bool else _as_string if type(value) is str else _as_number


def _as_number(cell: object) -> Value | None:
    if type(cell) is int or (type(cell) is float and cell == cell):  # NaN stands for null
        return cell
    return _number(cell) if type(cell) is str and _NUMBER.fullmatch(cell.strip()) else None


def _as_truth(cell: object) -> Value | None:
    if type(cell) is str:
        return _TRUTHS.get(cell.strip().lower())
    return cell if type(cell) is bool else None


def _as_string(cell: object) -> Value | None:
    return cell if type(cell) is str else None
