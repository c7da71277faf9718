"""The rows within one JSON object that holds a whole table, as pandas and web services write it."""

from collections.abc import Iterator, Sequence
from typing import Any

from tokenmill.errors import InputError
from tokenmill.sources.formats.json_rows import MISSING, value_of
from tokenmill.sources.formats.rows import match_column
from tokenmill.sources.source import Source


def rows_within(table: dict[str, Any], source: Source, columns: Sequence[str]) -> list[Any] | None:
    """None if the object is a row itself. `columns` are those asked for beside the text."""
    if source.is_chat:
        return _conversations_within(table, source.reading.column)
    wanted = source.reading.text_columns[0]
    cells = _cell(table, wanted)
    if cells is None or isinstance(cells, str):
        return None
    if isinstance(cells, list | dict) and wanted.partition(".")[0] == wanted and _are_texts(cells):
        return _by_column(table, cells)
    if table and all(map(str.isdecimal, table)) and _are_texts(table):  # one column of pandas
        return list(table.values())
    names, data = table.get("columns"), table.get("data")
    if isinstance(names, list) and isinstance(data, list) and all(type(r) is list for r in data):
        return [dict(zip(map(str, names), row, strict=False)) for row in data]
    if table and all(_has(row, wanted) for row in table.values()):
        return list(table.values())

    lists = dict(_lists_of_objects(table))
    for path, rows in lists.items():  # as in `--column train.text`
        if wanted.startswith(f"{path}."):
            return [{**row, path: row} if isinstance(row, dict) else row for row in rows]
    fitting = [path for path, rows in lists.items() if _has(rows[0], wanted)]
    if fitting[1:]:
        raise InputError(
            f"{source.label} holds several lists of rows, such as {fitting[0]!r} and "
            f"{fitting[1]!r}; pick one, as in --column {fitting[0]}.{wanted}"
        )
    if not fitting and len(lists) == 1 and not table.keys() & set(columns):
        fitting = list(lists)  # the reader will say which columns those rows have
    return lists[fitting[0]] if fitting else None


def _conversations_within(table: dict[str, Any], named: Sequence[str] | None) -> list[Any] | None:
    from tokenmill.chat.conversation import layout_of

    def first_cell(row: dict[str, Any]) -> object:
        return value_of(row, (named or layout_of(row) or ["messages"])[0])

    if (cells := first_cell(table)) is not MISSING:
        return _by_column(table, cells) if isinstance(cells, dict) else None
    fitting = [rows for _, rows in _lists_of_objects(table) if first_cell(rows[0]) is not MISSING]
    return fitting[0] if len(fitting) == 1 else None


def _cell(row: dict[str, Any], column: str) -> object:
    return value_of(row, match_column(list(row), column) or column)


def _has(row: object, column: str) -> bool:
    return isinstance(row, dict) and _cell(row, column) is not MISSING


def _are_texts(cells: list[Any] | dict[str, Any]) -> bool:
    values = cells.values() if isinstance(cells, dict) else cells
    return not any(isinstance(value, dict | list) for value in values)


def _by_column(table: dict[str, Any], texts: list[Any] | dict[str, Any]) -> list[Any]:
    """Each column is a list or, as pandas writes by default, an object keyed by the rows' index."""
    alike: dict[str, Any] = {
        name: cells for name, cells in table.items() if type(cells) is type(texts)
    }
    if isinstance(texts, dict):
        return [{name: cells.get(key) for name, cells in alike.items()} for key in texts]
    alike = {name: cells for name, cells in alike.items() if len(cells) == len(texts)}
    return [dict(zip(alike, row, strict=True)) for row in zip(*alike.values(), strict=True)]


def _lists_of_objects(table: dict[str, Any], above: str = "") -> Iterator[tuple[str, list[Any]]]:
    """Each with its path, to a depth of three."""
    for key, value in table.items():
        if isinstance(value, list) and value and isinstance(value[0], dict):
            yield above + key, value
        elif isinstance(value, dict) and above.count(".") < 2:
            yield from _lists_of_objects(value, f"{above}{key}.")
