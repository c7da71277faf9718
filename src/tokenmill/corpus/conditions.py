"""The grammar of `--where`. A condition is parsed, and never run as code.

    either     = both {"or" both}
    both       = single {"and" single}
    single     = "not" single | "(" either ")" | comparison
    comparison = column sign value | column ["not"] "in" list | value ["not"] "in" column

A column needs no quotes, even if its name has spaces, brackets or the word "and": it is all that
stands before the comparison's operator.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple, NoReturn, Self

from tokenmill import _kernel, limits
from tokenmill.errors import InputError

Kind = Literal["number", "string", "truth"]

TEXT = "text"  # where no column has this name, it is the document's text
MEASURES = {f"{TEXT}.{name}": number for number, name in enumerate(_kernel.TEXT_MEASURES)}
NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")

_SIGNS = ("==", "!=", "<=", ">=", "<", ">")
_TOKEN = re.compile(
    r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|[=!<>]=|[^\s=!<>'"()\[\],]+|\S""", re.DOTALL
)


class Column(NamedTuple):
    name: str
    is_measure: bool


class Comparison(NamedTuple):
    column: Column
    operator: str  # a sign, "in" or "contains"
    kind: Kind
    values: tuple[str, ...]  # as they are spelled; one, unless the operator is "in"


class Combination(NamedTuple):
    operator: str  # "and", "or" or "not"
    parts: tuple["Test", ...]


Test = Comparison | Combination


@dataclass(frozen=True)
class Condition:
    text: str  # as it was typed
    test: Test

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(text, _Parser(text).parse())

    @property
    def comparisons(self) -> Iterator[Comparison]:
        return _comparisons(self.test)


def _comparisons(test: Test) -> Iterator[Comparison]:
    if isinstance(test, Comparison):
        yield test
    else:
        for part in test.parts:
            yield from _comparisons(part)


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = text
        if len(text) > limits.CONDITION_CHARS:
            self._refuse(f"is over the limit of {limits.CONDITION_CHARS:,} characters")
        self._tokens: list[re.Match[str]] = []
        for token in _TOKEN.finditer(text):
            if token[0] in ("'", '"'):
                self._refuse("has a quote that is not closed")
            self._tokens.append(token)
        self._words = [token[0].lower() for token in self._tokens]
        self._groups = self._find_groups()
        self._at = self._comparisons = 0

    def parse(self) -> Test:
        test = self._either(0)
        if self._word(self._at):
            self._refuse(f"needs `and`, `or` or its end before {self._tokens[self._at][0][:40]}")
        return test

    def _either(self, depth: int) -> Test:
        return self._joined("or", lambda: self._joined("and", lambda: self._single(depth)))

    def _joined(self, operator: str, part: Callable[[], Test]) -> Test:
        parts = [part()]
        while self._take(operator):
            parts.append(part())
        return Combination(operator, tuple(parts)) if len(parts) > 1 else parts[0]

    def _single(self, depth: int) -> Test:
        if depth > limits.NESTING:
            self._refuse(f"is nested deeper than the limit of {limits.NESTING} levels")
        if not self._is_operator(self._at + 1) and self._take("not"):  # else it is a column
            return Combination("not", (self._single(depth + 1),))
        if self._at in self._groups:
            self._take("(")
            test = self._either(depth + 1)
            if not self._take(")"):
                self._refuse("needs `and`, `or` or `)` after each comparison in parentheses")
            return test
        self._comparisons += 1
        if self._comparisons > limits.COMPARISONS:
            self._refuse(f"has over the limit of {limits.COMPARISONS:,} comparisons")
        return self._containment() or self._comparison()

    def _comparison(self) -> Test:
        column = self._column(self._is_operator)
        negates = self._take("not")
        operator = self._word(self._at)
        self._at += 1
        kinds, values = zip(*(self._list() if operator == "in" else [self._value()]), strict=True)
        if len(set(kinds)) > 1:
            self._refuse("mixes kinds of value in a list")
        if column.is_measure and kinds[0] != "number":
            self._refuse(f"must compare {column.name} with a number")
        test = Comparison(column, operator, kinds[0], values)
        return Combination("not", (test,)) if negates else test

    def _containment(self) -> Test | None:
        negates = self._word(self._at + 1) == "not"
        operator = self._at + 1 + negates
        if self._word(operator) != "in" or self._is_operator(operator) or not self._kind(self._at):
            return None
        stop = operator + 1
        while self._word(stop) not in ("and", "or", ")", ""):
            if self._is_operator(stop):
                return None  # these words were a column's name, such as "2020 in review"
            stop += 1
        kind, value = self._value()
        self._at = operator + 1
        column = self._column(lambda at: at == stop)
        if column.is_measure:
            self._refuse(f"must compare {column.name} with a number")
        test = Comparison(column, "contains", kind, (value,))
        return Combination("not", (test,)) if negates else test

    def _column(self, is_past: Callable[[int], bool]) -> Column:
        first = self._at
        self._at += self._word(first) == "not"
        while not is_past(self._at) and self._word(self._at):
            self._at += 1
        words = self._words[first : self._at]
        is_quoted = len(words) == 1 and self._kind(first) == "string"
        has_signs = any(word[0] in "=!'\"" for word in words)
        if not words or not is_past(self._at) or (has_signs and not is_quoted):
            self._refuse(f"needs a column, one of {' '.join(_SIGNS)} in, and a value")
        name = self._text[self._tokens[first].start() : self._tokens[self._at - 1].end()]
        return Column(_unquoted(name) if is_quoted else name, name in MEASURES)

    def _list(self) -> list[tuple[Kind, str]]:
        closing = {"[": "]", "(": ")"}[self._word(self._at)]
        self._at += 1
        values = [self._value()]
        while self._take(",") and self._word(self._at) != closing:
            values.append(self._value())
        if not self._take(closing):
            self._refuse(f"needs commas between the values of a list, and `{closing}` after them")
        return values

    def _value(self) -> tuple[Kind, str]:
        if not (kind := self._kind(self._at)):
            self._refuse("needs a value: a number, a string in quotes, true or false")
        spelling = self._tokens[self._at][0]
        self._at += 1
        return kind, _unquoted(spelling) if kind == "string" else spelling

    def _find_groups(self) -> set[int]:
        """The parentheses that enclose a comparison. Others belong to a name, or hold a list."""
        groups: set[int] = set()
        unclosed: list[int] = []
        last_operator = -1
        for at, word in enumerate(self._words):
            if word == "(":
                unclosed.append(at)
            elif word == ")" and unclosed and (opening := unclosed.pop()) < last_operator:
                groups.add(opening)
            elif self._is_operator(at) or (word == "in" and self._follows_value(at)):
                last_operator = at
        return groups

    def _follows_value(self, at: int) -> bool:
        return bool(self._kind(at - 1 - (self._word(at - 1) == "not")))

    def _is_operator(self, at: int) -> bool:
        start = at + (self._word(at) == "not")
        is_list = start > 0 and self._word(start) == "in" and self._word(start + 1) in ("[", "(")
        return is_list or self._word(at) in _SIGNS

    def _kind(self, at: int) -> Kind | None:
        word = self._word(at)
        if word.startswith(("'", '"')):
            return "string"
        return (
            "truth" if word in ("true", "false") else "number" if NUMBER.fullmatch(word) else None
        )

    def _word(self, at: int) -> str:
        return self._words[at] if 0 <= at < len(self._words) else ""

    def _take(self, word: str) -> bool:
        is_there = self._word(self._at) == word
        self._at += is_there
        return is_there

    def _refuse(self, problem: str) -> NoReturn:
        raise InputError(
            f"--where {self._text[:80]!r} {problem}; an example is "
            "\"score >= 3 and language in ['en', 'de']\""
        )


def _unquoted(text: str) -> str:
    return re.sub(r"""\\(['"\\])""", r"\1", text[1:-1])
