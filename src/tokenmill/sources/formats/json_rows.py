"""What both JSON formats share. The kernel parses a block, with no Python object for a row."""

import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from tokenmill import _kernel, limits
from tokenmill.errors import InputError
from tokenmill.sources.block import Block, first_bad_byte, undecodable
from tokenmill.sources.cells import Cells, json_number
from tokenmill.sources.formats.rows import (
    bad_row_advice,
    match_column,
    no_column,
    without_undecodable,
)
from tokenmill.sources.log import ReadLog
from tokenmill.sources.source import Source
from tokenmill.sources.views import open_view

_TOO_DEEP = f"is nested deeper than the limit of {limits.NESTING} levels"
_MISSING = object()


class JsonReader(NamedTuple):
    source: Source
    columns: Sequence[str]  # as they were asked for
    keys: list[str]  # the text's and theirs, as the file spells them

    @classmethod
    def of(
        cls, source: Source, columns: Sequence[str], first_rows: Iterable[tuple[bytes, int]]
    ) -> "JsonReader":
        """The first row that can be read shows how the file spells its keys."""
        if len(columns) >= _kernel.MOST_JSON_COLUMNS:
            raise InputError(f"at most {_kernel.MOST_JSON_COLUMNS - 1} columns can be filtered on")
        wanted = source.reading.text_column
        names: list[str] = []
        for data, position in first_rows:
            with suppress(InputError):  # the kernel will refuse it too, or pass over it
                row = parse_row(data, source, position)
                names = list(row) if isinstance(row, dict) else []
                if _value(row, match_column(names, wanted) or wanted) is not _MISSING:
                    break
            if source.reading.bad_rows == "stop":
                if names:
                    advice = (
                        f". If only some rows lack it, {bad_row_advice(source)}; if the file is "
                        "meant as text, give --input-format text"
                    )
                    raise no_column(_paths(row), source, advice)
                break
        return cls(
            source, columns, [match_column(names, name) or name for name in (wanted, *columns)]
        )

    def load(self, read: Callable[[], bytes], offset: int, bounds: bytes | None = None) -> Block:
        """Reads lines or, with `bounds`, the rows that start and stop there."""
        source, reading, data = self.source, self.source.reading, read()
        try:
            rows = _kernel.json_rows(
                data,
                bounds,
                [key.encode(errors="surrogatepass") for key in self.keys],
                deepest=limits.NESTING,
                folds_crlf=reading.newlines == "lf",
                replaces=reading.errors == "replace",
                skips=reading.bad_rows == "skip",
            )
        except _kernel.BadRow as error:
            start = error.offset
            if bounds is None:
                row = data[start:].splitlines()[0]
            else:
                edges = memoryview(bounds).cast("Q").tolist()
                row = data[start : next(edge for edge in edges if edge > start)]
            raise self._explain(row, offset + start) from None
        block = Block(
            rows.text,
            rows.ends,
            fates=rows.fates,
            explain_bad_utf8=lambda: undecodable(source.label, offset + first_bad_byte(read())),
            columns={
                name: Cells([column])
                for name, column in zip(self.columns, rows.values, strict=True)
                if column is not None
            },
            log=ReadLog.of(replacements=rows.replacements),
        )
        return without_undecodable(block, source)

    def _explain(self, data: bytes, position: int) -> InputError:
        """Why the kernel has refused a row."""
        source, column = self.source, self.keys[0]
        row = parse_row(data, source, position)
        is_bare = source.format == "json" and isinstance(row, str)
        if not (is_bare or isinstance(row, dict)):
            return fault(source, position, "is not a JSON object")
        text = row if is_bare else _value(row, column)
        if text is _MISSING:
            return fault(source, position, f"has no column {column!r}")
        if not isinstance(text, str | None):
            found = json.dumps(text)[:40]
            return fault(source, position, f"has {found} in {column!r}, where text should be")
        if source.reading.errors == "strict" and any("\ud800" <= c <= "\udfff" for c in text or ""):
            problem = "escapes half a surrogate pair, for which --errors replace puts U+FFFD"
            return fault(source, position, problem)
        if _depth(row) > limits.NESTING:
            return fault(source, position, _TOO_DEEP)
        return fault(source, position, f"has two columns named {column!r}")


def parse_row(data: bytes, source: Source, position: int) -> Any:
    try:
        return json.loads(data.decode().lstrip("\ufeff"), parse_int=json_number)
    except UnicodeDecodeError as error:
        raise undecodable(source.label, position + error.start) from None
    except RecursionError:
        raise fault(source, position, _TOO_DEEP) from None
    except json.JSONDecodeError as error:
        wanted = "one JSON object on a line" if source.format == "jsonl" else "valid JSON"
        raise fault(
            source,
            position,
            f"is not {wanted} ({error.msg.removesuffix(' at').removesuffix(' starting')})",
        ) from None


def fault(source: Source, position: int, problem: str) -> InputError:
    row = f"{'' if source.format == 'jsonl' else 'the row at '}line {line_at(source, position)}"
    return InputError(f"{source.label}: {row} {problem}; {bad_row_advice(source)}")


def line_at(source: Source, position: int) -> str:
    """With the offset too, where the line does not show the place."""
    view, line = open_view(source), 1
    for start in range(0, position, limits.MIB):
        line += view.read_later(start, min(start + limits.MIB, position))().count(b"\n")
    return f"{line}, offset {position}," if source.format == "json" else str(line)


def _value(row: object, column: str) -> object:
    if not isinstance(row, dict):
        return None if row is None else _MISSING
    if column in row:
        return row[column]
    outer = (key for key in row if column.startswith(f"{key}."))
    inner = (_value(row[key], column[len(key) + 1 :]) for key in outer)
    return next((value for value in inner if value is not _MISSING), _MISSING)


def _paths(row: dict[str, Any]) -> list[str]:
    """A row's keys, and those one level down."""
    inner = [f"{key}.{name}" for key in row if isinstance(row[key], dict) for name in row[key]]
    return [*row, *inner]


def _depth(row: object) -> int:
    level, depth = [row], 0
    while level := [node for node in level if isinstance(node, dict | list)]:
        level = [x for node in level for x in (node.values() if isinstance(node, dict) else node)]
        depth += 1
    return depth
