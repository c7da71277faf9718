"""Tests a column of cells against a condition's values, by type and with no Python for each cell.

Every cell of CSV and JSON is text, so text is read as whatever the values are: numbers, times or
truths. A cell that cannot be read so is an error, since any verdict on it might be wrong. A null
cell gives a null verdict.

Arrays are made from buffers here, because `pyarrow.array` and `pyarrow.scalar` import pandas.
"""

import re
from array import array
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from functools import lru_cache, partial
from itertools import accumulate
from typing import Any, TypeAlias

import pyarrow
from pyarrow import compute, types

from tokenmill.corpus.conditions import NUMBER, Comparison

Array: TypeAlias = Any  # one of Arrow's

_FUNCTIONS = {
    "==": "equal",
    "!=": "not_equal",
    "<": "less",
    "<=": "less_equal",
    ">": "greater",
    ">=": "greater_equal",
}
_TEXT, _FLOAT, _TRUTH = pyarrow.large_string(), pyarrow.float64(), pyarrow.bool_()
_NULLS = ("", "-", "n/a", "na", "#n/a", "nan", "nat", "null", "none", "\\n")
_DAY = re.compile(r"(\d{4})[-/](\d\d)[-/](\d\d)(?:$|[T ]\d\d)")
_YEAR_OR_MONTH = re.compile(r"\d{4}(-(0[1-9]|1[0-2]))?")
_LOCAL_DAY = re.compile(r"(\d\d?[-/.]\d\d?[-/.](\d\d|\d{4})|\d{4}[-/]\d\d?[-/]\d\d?)($|[T ])")
_ZONE = r"([T ][0-9:.]+)(Z|[+-][0-9:]+)$"
_TIME_REPAIRS = (
    (r"^(\d{4})/(\d\d)/", r"\1-\2-"),
    (r"^(\d{4})$", r"\1-01"),
    (r"^(\d{4}-\d\d)$", r"\1-01"),
    (r" ?(UTC|GMT)$", "Z"),
    (r"(:\d\d) ([+-]\d\d)", r"\1\2"),
)


class IncomparableError(Exception):
    """Its message goes on from "the column ..."."""


def compare(cells: Array, comparison: Comparison) -> Array:
    if types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if cells.null_count == len(cells):
        return pyarrow.nulls(len(cells), _TRUTH)
    if comparison.operator == "contains":
        return _contains(cells, comparison)
    if types.is_nested(cells.type):
        raise IncomparableError("holds lists or objects; test one with \"'x' in column\" or a.b")
    cells, values = _of_one_type(cells, comparison)
    if comparison.operator == "in":
        return _null_like(cells, compute.is_in(cells, value_set=values))
    return compute.call_function(_FUNCTIONS[comparison.operator], [cells, values[0]])


def _contains(cells: Array, comparison: Comparison) -> Array:
    if "list" in str(cells.type).partition("<")[0]:
        matches = compare(compute.list_flatten(cells), comparison._replace(operator="=="))
        rows = compute.list_parent_indices(cells).filter(matches)
        return _null_like(cells, compute.is_in(pyarrow.arange(0, len(cells)), value_set=rows))
    if not _is_text(cells.type):
        raise IncomparableError("holds neither strings nor lists, so nothing can be `in` it")
    text = _as_text(cells)
    if comparison.kind != "string":
        raise IncomparableError(f"holds {_shown(text.drop_null())}; put the value in quotes")
    # Arrow's search for a pattern is many times faster than its search for a plain string.
    pattern = "".join(f"\\x{byte:02x}" for byte in _encoded(comparison.values[0]))
    return compute.match_substring_regex(text.view(pyarrow.large_binary()), pattern)


def _of_one_type(cells: Array, comparison: Comparison) -> tuple[Array, Array]:
    kind, values = cells.type, comparison.values
    if types.is_temporal(kind):
        return _as_times(cells, values)
    if comparison.kind == "truth" or types.is_boolean(kind):
        if not {value.lower() for value in values} <= {"true", "false", "0", "1"}:
            raise IncomparableError("holds true and false; compare it with one of those")
        truths = cells if kind == _TRUTH else _read(cells, _cast(_TRUTH), "true or false")
        return truths, _constants(values, _TRUTH)
    if comparison.kind == "number" or not _is_text(kind):
        return _as_numbers(cells, values)
    is_ordering = comparison.operator not in ("==", "!=", "in")
    may_be_time = _are_days(values) or (is_ordering and _YEAR_OR_MONTH.fullmatch(values[0]))
    if is_ordering and NUMBER.fullmatch(values[0]):
        with suppress(*[IncomparableError] if may_be_time else []):  # '2020' may be either
            return _as_numbers(cells, values)
    if may_be_time:
        return _as_times(cells, values)
    if is_ordering and _LOCAL_DAY.match(values[0]):
        raise IncomparableError("can be ordered only by a date such as '2020-01-31'")
    return _as_text(cells), _constants(values, _TEXT)


def _as_numbers(cells: Array, values: tuple[str, ...]) -> tuple[Array, Array]:
    kind = cells.type
    if (number := _number_type(kind, values)) is None:
        raise IncomparableError(f"holds {kind}; compare it with a value of that type")
    if types.is_float32(kind) or types.is_float16(kind):  # 0.1 means what it does at that precision
        cells, constants = cells.cast(_FLOAT), _constants(values, kind).cast(_FLOAT)
    elif kind == _FLOAT:
        constants = _constants(values, kind)
    elif types.is_integer(kind) or types.is_decimal(kind):
        cells, constants = cells.cast(number, safe=False), _constants(values, number)
    else:
        cells, constants = _read(cells, _cast(number), "a number"), _constants(values, number)
    if cells.type == _FLOAT:
        cells = _only(compute.equal(cells, cells), cells)  # NaN stands for null
    return cells, constants


@lru_cache(1024)
def _number_type(kind: Any, values: tuple[str, ...]) -> Any:
    """A float, unless that would round a long id or a decimal."""
    if not all(map(NUMBER.fullmatch, values)):
        return None
    if types.is_decimal(kind) or any(abs(float(value)) >= 2**53 for value in values):
        exact = pyarrow.decimal256(76, max(getattr(kind, "scale", 0), 37))
        with suppress(pyarrow.ArrowInvalid):
            return _constants(values, exact).type
    return _FLOAT


def _as_times(cells: Array, values: tuple[str, ...]) -> tuple[Array, Array]:
    """Against a value without a zone, a cell is the time on its own clock."""
    kind = cells.type
    if types.is_time(kind):
        day = _constants(("1970-01-01", " "), _TEXT)
        cells = compute.binary_join_element_wise(day[0], cells.cast(_TEXT), day[1])
        values = tuple(f"1970-01-01 {value}" for value in values)
    unit = "ns" if getattr(kind, "unit", None) == "ns" else "us"
    times, has_zone = _times(values, unit)
    if _is_text(cells.type):
        parse = partial(_parse_times, unit=unit, heeds_zone=has_zone)
        return _read(
            cells, parse, "a date such as 2020-01-31", partial(_repaired, unit=unit)
        ), times
    if not (types.is_timestamp(kind) or types.is_date(kind)):
        raise IncomparableError(f"holds {kind}, which cannot be compared")
    if not has_zone and getattr(kind, "tz", None) not in (None, "UTC"):
        try:
            cells = compute.local_timestamp(cells)
        except pyarrow.ArrowInvalid:
            raise IncomparableError(
                f"is in the zone {kind.tz}, which this machine does not know; give the value an "
                "offset, as in '2020-01-31 12:00:00+01:00'"
            ) from None
    return cells.cast(times.type), times


@lru_cache(1024)
def _times(values: tuple[str, ...], unit: str) -> tuple[Array, bool]:
    """In UTC, and whether any of them names a zone."""
    text = _repaired(_constants(values, _TEXT), unit)
    try:
        times = _parse_times(text, unit, heeds_zone=True)
    except pyarrow.ArrowInvalid:
        raise IncomparableError(
            "holds times; compare it with one such as '2020-01-31' or '2020-01-31 12:00:00+01:00'"
        ) from None
    return times, bool(compute.match_substring_regex(text, _ZONE).true_count)


@lru_cache(1024)
def _are_days(values: tuple[str, ...]) -> bool:
    try:
        return all((day := _DAY.match(v)) and date(*map(int, day.groups())) for v in values)
    except ValueError:
        return False


def _parse_times(text: Array, unit: str, heeds_zone: bool) -> Array:
    kind = pyarrow.timestamp(unit)
    has_zone = compute.match_substring_regex(text, _ZONE)
    if not has_zone.true_count:
        return text.cast(kind)
    if not heeds_zone:
        return compute.replace_substring_regex(text, _ZONE, r"\1").cast(kind)
    zoned = _only(has_zone, text).cast(pyarrow.timestamp(unit, "UTC"))
    return compute.coalesce(_only(compute.invert(has_zone), text).cast(kind), zoned.cast(kind))


def _repaired(text: Array, unit: str) -> Array:
    """Other spellings of a time that mean one thing only, as the spelling that Arrow reads."""
    digits = 9 if unit == "ns" else 6
    for pattern, replacement in (*_TIME_REPAIRS, (rf"(\.\d{{{digits}}})\d+", r"\1")):
        text = compute.replace_substring_regex(text, pattern, replacement)
    return text


def _cast(kind: Any) -> Callable[[Array], Array]:
    return lambda text: text.cast(kind)


def _read(
    cells: Array,
    parse: Callable[[Array], Array],
    what: str,
    repair: Callable[[Array], Array] = lambda text: text,
) -> Array:
    """Most columns are clean, and are parsed at the first try."""
    text = _as_text(cells)
    with suppress(pyarrow.ArrowInvalid):
        return parse(text)
    text = compute.ascii_trim_whitespace(text)
    is_null = compute.is_in(compute.ascii_lower(text), value_set=_constants(_NULLS, _TEXT))
    repaired = repair(_only(compute.invert(is_null), text))
    with suppress(pyarrow.ArrowInvalid):
        return parse(repaired)
    start, stop = 0, len(text)
    while stop - start > 1:  # halves the cells, down to the first that cannot be parsed
        middle = (start + stop) // 2
        try:
            parse(repaired[start:middle])
            start = middle
        except pyarrow.ArrowInvalid:
            stop = middle
    raise IncomparableError(
        f"holds {_shown(text[start:])}, which is not {what}; mend the column, or test it otherwise"
    )


def _is_text(kind: Any) -> bool:
    return str(kind).removeprefix("large_").removesuffix("_view") in ("string", "binary")


def _as_text(cells: Array) -> Array:
    return cells if cells.type == _TEXT else cells.cast(_TEXT, safe=False)


def _only(mask: Array, cells: Array) -> Array:
    """The cells, with null wherever the mask is not true."""
    if mask.true_count == len(cells) - cells.null_count and mask.null_count == cells.null_count:
        return cells
    return compute.if_else(mask, cells, pyarrow.nulls(1, cells.type)[0])


def _null_like(cells: Array, verdicts: Array) -> Array:
    return _only(cells.is_valid(), verdicts) if cells.null_count else verdicts


def _shown(text: Array) -> str:
    """The first cell, for a message."""
    return repr(text[0].as_buffer()[:40].to_pybytes().decode(errors="replace"))


def _encoded(value: str) -> bytes:
    return value.encode(errors="surrogatepass")


@lru_cache(4096)
def _constants(values: tuple[str, ...], kind: Any) -> Array:
    parts = list(map(_encoded, values))
    offsets = array("q", accumulate(map(len, parts), initial=0))
    buffers = [None, pyarrow.py_buffer(offsets), pyarrow.py_buffer(b"".join(parts))]
    return pyarrow.Array.from_buffers(_TEXT, len(parts), buffers).cast(kind)
