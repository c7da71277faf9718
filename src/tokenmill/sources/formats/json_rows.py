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
    CHAT_HINT,
    bad_row_advice,
    join_columns,
    match_column,
    no_column,
)
from tokenmill.sources.log import ReadLog
from tokenmill.sources.source import Source
from tokenmill.sources.views import line_at

_TOO_DEEP = f"is nested deeper than the limit of {limits.NESTING} levels"
MISSING = object()


class JsonReader(NamedTuple):
    source: Source
    columns: Sequence[str]  # as they were asked for
    text_keys: list[str]  # this and the next: as the file spells them
    keys: list[str]

    @classmethod
    def of(
        cls, source: Source, columns: Sequence[str], first_rows: Iterable[tuple[bytes, int]]
    ) -> "JsonReader":
        """The first rows that can be read show how the file spells its keys."""
        if len(columns) >= _kernel.MOST_JSON_COLUMNS:
            raise InputError(f"at most {_kernel.MOST_JSON_COLUMNS - 1} columns can be filtered on")
        wanted, is_strict = source.reading.text_columns, source.reading.bad_rows == "stop"
        seen: dict[str, Any] = {}
        wanted = wanted[:1] if source.is_chat else wanted  # A conversation is the whole row.
        lacking = [] if source.is_chat else list(wanted)

        def spelled(name: str) -> str:
            return match_column(list(seen), name) or name

        for data, position in first_rows:
            with suppress(InputError):  # the kernel will refuse it too, or pass over it
                row = parse_row(data, source, position)
                seen |= row if isinstance(row, dict) else {}
                lacking = [name for name in lacking if value_of(row, spelled(name)) is MISSING]
            if not lacking or (is_strict and not wanted[1:]):
                break
        if lacking and seen and (is_strict or wanted[1:]):
            advice = (
                f". If only some rows lack it, {bad_row_advice(source)}; if the file is meant as "
                "text, give --input-format text"
            )
            raise no_column(lacking[0], _paths(seen), source, "" if wanted[1:] else advice)
        return cls(source, columns, list(map(spelled, wanted)), list(map(spelled, columns)))

    def load(self, read: Callable[[], bytes], offset: int, bounds: bytes | None = None) -> Block:
        """Reads lines or, with `bounds`, the rows that start and stop there."""
        return join_columns([self._load(key, read, offset, bounds) for key in self.text_keys])

    def _load(
        self, text_key: str, read: Callable[[], bytes], offset: int, bounds: bytes | None
    ) -> Block:
        source, reading, data = self.source, self.source.reading, read()
        try:
            rows = _kernel.json_rows(
                data,
                bounds,
                [key.encode(errors="surrogatepass") for key in (text_key, *self.keys)],
                deepest=limits.NESTING,
                may_lack=len(self.text_keys) > 1,
                replaces=reading.errors == "replace",
                skips=reading.bad_rows == "skip",
                whole=source.is_chat,
            )
        except _kernel.BadRow as error:
            start = error.offset
            if bounds is None:
                row = data[start:].splitlines()[0]
            else:
                edges = memoryview(bounds).cast("Q").tolist()
                row = data[start : next(edge for edge in edges if edge > start)]
            raise self._explain(text_key, row, offset + start) from None
        return Block(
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

    def _explain(self, column: str, data: bytes, position: int) -> InputError:
        """Why the kernel has refused a row."""
        source = self.source
        row = parse_row(data, source, position)
        is_bare = isinstance(row, str) and not source.is_chat
        if not (is_bare or isinstance(row, dict)):
            return fault(source, position, "is not a JSON object")
        if source.is_chat:
            return fault(source, position, _TOO_DEEP)
        text = row if is_bare else value_of(row, column)
        if text is MISSING:
            return fault(source, position, f"has no column {column!r}")
        if not isinstance(text, str | None):
            found = json.dumps(text)[:40]
            problem = f"has {found} in {column!r}, where text should be"
            if isinstance(text, list) and any(type(item) is dict for item in text):
                problem += CHAT_HINT
            if isinstance(text, dict | list):  # the other rows will be alike
                return InputError(
                    f"{source.label}: line {line_at(source, position)} {problem}; name a field "
                    f"within it as --column {column}.NAME, give --input-format json if the file "
                    "is one table, or join its parts in Python"
                )
            return fault(source, position, problem)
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
    row = f"line {line_at(source, position)}"
    if source.format == "json":  # all its rows may be on one line
        row = f"the row at {row}, offset {position},"
    return InputError(f"{source.label}: {row} {problem}; {bad_row_advice(source)}")


def value_of(row: object, column: str) -> object:
    if not isinstance(row, dict):
        return None if row is None else MISSING
    if column in row:
        return row[column]
    outer = (key for key in row if column.startswith(f"{key}."))
    inner = (value_of(row[key], column[len(key) + 1 :]) for key in outer)
    return next((value for value in inner if value is not MISSING), MISSING)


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
