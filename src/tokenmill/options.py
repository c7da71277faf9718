"""Options, each declared once: as a field of a group, beside the code that uses it.

    @group("reading")
    class ReadOptions:
        bad_rows: str = option(default="stop", help="or skip them", choices=("stop", "skip"))

That one line makes the flag `--bad-rows`, the recipe's key, Python's keyword, a line of the saved
recipe, and a part of the reuse key of each step that is given the group. `tools/key_tables.py`
writes its row in the manual.
"""

import json
import numbers
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Set
from contextlib import suppress
from dataclasses import MISSING, Field, dataclass, field, fields, is_dataclass
from types import NoneType, UnionType
from typing import Any, TypeVar, dataclass_transform, get_args, get_origin

from tokenmill import errors
from tokenmill.errors import InputError, naming, nearest
from tokenmill.units import parse_count, parse_size

T = TypeVar("T")

AUTO = "auto"  # stands for None, where that leaves the choice to the source or the tokenizer
TITLES: dict[str, str] = {}  # the heading in `--help` of each option
_PLURALS = {
    "special_tokens": "special_token",
    "formats": "format",
    "template_options": "template_option",
}
_KINDS = {str: "a string", int: "a whole number", float: "a number", bool: "true or false"}


def option(
    *,
    help: str,
    default: Any = MISSING,
    default_factory: Any = MISSING,
    kw_only: Any = MISSING,
    metavar: str | None = None,
    choices: Collection[str] | None = None,
    is_flag: bool = True,
    is_size: bool = False,
    is_count: bool = False,
    is_automatic: bool = False,
    needs: str | None = None,
    example: object = None,
) -> Any:
    """A field of a group. Unless it `is_flag`, only a recipe or Python can set it.

    `is_size` lets a number be typed as `512MB`, and `is_count` as `32k` or `10B`. `example` is a
    value that the tests of rebuilding try, where neither `choices` nor `metavar` suggests one.

    An option that `is_automatic` depends on the source while it is None, and that is spelled
    `auto`. An option with choices and the default None is automatic without being told.

    An option that `needs` another of its group does nothing without that one.
    """
    declared = {
        "help": help,
        "metavar": metavar,
        "choices": choices,
        "is_flag": is_flag,
        "parse": parse_size if is_size else parse_count if is_count else None,
        "is_automatic": is_automatic or bool(choices and default is None),
        "needs": needs,
        "example": example,
    }
    return field(
        default=default, default_factory=default_factory, kw_only=kw_only, metadata=declared
    )


@dataclass_transform(frozen_default=True, field_specifiers=(option, field))
def group(title: str) -> Callable[[type[T]], type[T]]:
    """Makes a class a frozen dataclass of options, which `--help` lists under `title`."""

    def declare(kind: type[T]) -> type[T]:
        kind = dataclass(frozen=True)(kind)
        for name, key in keys_of(kind).items():
            TITLES.setdefault(name, title)
            if choices := key.metadata["choices"]:
                errors.CHOICES[name] = choices
        return kind

    return declare


def keys_of(*groups: Any) -> dict[str, Field[Any]]:
    return {key.name: key for kind in groups for key in fields(kind) if key.metadata}


def value_type(key: Field[Any]) -> Any:
    """`int` for a field of `int | None`."""
    kinds = get_args(key.type) if isinstance(key.type, UnionType) else [key.type]
    return next(kind for kind in kinds if kind is not NoneType)


def tidy(table: Mapping[str, Any], keys: Mapping[str, Field[Any]]) -> dict[str, Any]:
    """Takes keys and values as people type them: `Vocab-Size`, `"2GB"`, one source for a list.

    The result is in the order of `keys`. None counts as not given, and `auto` gives None.
    """
    values: dict[str, Any] = {}
    for typed, value in table.items():
        name = key_name(typed)
        if name not in keys:
            raise InputError(f"the key {typed!r} is unknown here; {nearest(name, keys)}")
        if name in values:
            raise InputError(f"the key {name!r} is given twice")
        alone = value[0] if isinstance(value, list) and len(value) == 1 else value
        if keys[name].metadata["is_automatic"] and isinstance(alone, str) and alone.lower() == AUTO:
            values[name] = None
        elif value is not None:
            values[name] = _convert(value, value_type(keys[name]), keys[name])
    return {name: values[name] for name in keys if name in values}


def key_name(typed: str) -> str:
    name = typed.lower().replace("-", "_")
    return _PLURALS.get(name, name)


def make(kind: type[T], values: Mapping[str, Any], **fixed: Any) -> T:
    """A group, from those of `values` that it declares."""
    keys = keys_of(kind)
    own = {name: value for name, value in values.items() if key_name(name) in keys}
    return kind(**tidy(own, keys) | fixed)


def check_needs(*instances: Any) -> None:
    """Refuses an option that would do nothing, in any of these instances of one group."""
    given = {name for instance in instances for name in off_default(instance)}
    for name, key in keys_of(instances[0]).items():
        if name in given and (needed := key.metadata["needs"]) and needed not in given:
            flag = name.replace("_", "-")
            raise InputError(f"--{flag} does nothing without --{needed}; give both, or neither")


def check_keywords(function: str, keywords: Iterable[str], known: Collection[str]) -> None:
    """Fails as Python does for a function whose keywords are written out."""
    for keyword in keywords:
        if key_name(keyword) not in known:
            raise TypeError(
                f"{function}() got an unexpected keyword argument {keyword!r}; "
                + nearest(keyword, known)
            )


def settings(instance: Any) -> dict[str, Any]:
    """A group's options as they apply. Its `implied()`, if any, says what unset ones come to."""
    values = {name: getattr(instance, name) for name in keys_of(instance)}
    implied = instance.implied() if hasattr(instance, "implied") else {}
    return {name: implied.get(name) if value is None else value for name, value in values.items()}


def off_default(instance: Any) -> dict[str, Any]:
    """The fields of a dataclass that are not at their defaults."""
    return {
        key.name: value
        for key in fields(instance)
        if key.compare and (value := getattr(instance, key.name)) != _default(key)
    }


def _default(key: Field[Any]) -> object:
    return key.default if key.default_factory is MISSING else key.default_factory()


def _convert(value: Any, kind: Any, key: Field[Any]) -> Any:
    if kind is object:  # Its group checks it.
        return value
    container = get_origin(kind)
    if key.metadata["metavar"] == "KEY=VALUE" and isinstance(value, Mapping):
        value = [f"{name}={json.dumps(item, default=str)}" for name, item in value.items()]
    if container in (tuple, list):
        is_one = isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable)
        items = [value] if is_one else sorted(value, key=str) if isinstance(value, Set) else value
        return container(_convert(item, get_args(kind)[0], key) for item in items)
    if container is dict or is_dataclass(kind):
        if isinstance(value, container or kind):
            return value
        if not isinstance(value, Mapping):
            raise _wrong_type(value, "a table", key)
        return dict(value) if container else kind(**tidy(value, keys_of(kind)))

    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if key.metadata["parse"] and (is_number or isinstance(value, str)):
        with naming(f"`{key.name}`"):
            return key.metadata["parse"](str(value))
    if is_number and (kind is float or (kind is int and isinstance(value, numbers.Integral))):
        with suppress(OverflowError):
            return kind(value)
    if kind in (int, float) and isinstance(value, str):  # a number in quotes
        with suppress(ValueError):
            return kind(value)
    if type(value) is kind is bool:
        return value
    if kind is not str or not isinstance(value, str):
        raise _wrong_type(value, _KINDS[kind], key)
    if not (choices := key.metadata["choices"]):
        return value
    if value.lower() not in choices:
        raise InputError(f"no {key.name} is named {value!r}; {nearest(value, choices)}")
    return value.lower()


def _wrong_type(value: object, wanted: str, key: Field[Any]) -> InputError:
    return InputError(f"`{key.name}` takes {wanted}, not {repr(value)[:60]}")
