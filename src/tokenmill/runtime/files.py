"""Reading and writing files so that nothing is lost."""

import filecmp
import hashlib
import json
import os
import re
import shutil
import tomllib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, compress
from pathlib import Path
from typing import Any

from tokenmill import limits
from tokenmill.errors import InputError, TokenmillError
from tokenmill.units import format_size


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        if not path.is_file():
            raise InputError(f"{path}: {'not a regular file' if path.exists() else 'no such file'}")
        if (size := path.stat().st_size) > limit:
            raise InputError(
                f"{path}: {format_size(size)} is past the limit of {format_size(limit)} for this "
                "kind of file; check that it is the right one"
            )
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def read_text(path: Path, limit: int) -> str:
    """A file of settings or tokens, never a corpus. Line ends are left as they are."""
    try:
        return read_bytes(path, limit).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: byte {error.start} is not UTF-8; save it as UTF-8") from None


def read_tree(path: Path, limit: int, parse: Callable[[str], Any] = json.loads) -> Any:
    """The content of a JSON file or, given its parser, a TOML file."""
    text = read_text(path, limit)
    too_deep = InputError(f"{path}: nested deeper than the limit of {limits.NESTING} levels")
    try:
        tree = parse(text)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise InputError(f"{path}: cannot be parsed: {error}") from None
    level = [tree]
    for _ in range(limits.NESTING + 1):
        nodes = list(compress(level, map({dict, list}.__contains__, map(type, level))))
        level = list(chain.from_iterable(n.values() if type(n) is dict else n for n in nodes))
    if nodes:
        raise too_deep
    return tree


def read_toml(path: Path) -> dict[str, Any]:
    table: dict[str, Any] = read_tree(path, limits.RECIPE_BYTES, tomllib.loads)
    return table


def sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        # `hashlib.file_digest` would take the interpreter lock sixteen times as often.
        while data := file.read(4 << 20):
            digest.update(data)
    return digest.hexdigest()


def refuse_address(output: object) -> None:
    """As a path, `s3://bucket/out` would make a folder named `s3:`."""
    if scheme := re.match(r"[a-z][a-z0-9+]+:(?=/)", str(output)):
        raise InputError(
            f"the output cannot be at {scheme[0]}//; write to a folder on this machine, and then "
            "copy or publish that"
        )


def check_replaceable(finished: Path, target: Path) -> None:
    """Refuses to lose what is at `target`, unless it is nothing or the same."""
    occupied = target.exists() and (target.stat().st_size > 0 or not target.is_file())
    if occupied and not filecmp.cmp(finished, target, shallow=False):
        raise InputError(f"{target} exists, with other content; choose another name or add --force")


def install(finished: Path, target: Path, *, replace: bool) -> None:
    """Renames a file into place. Without `replace`, other content at `target` is left alone."""
    if target.exists() and not target.is_file():
        raise InputError(f"{target} is a folder or a device; name a file")
    if not replace:
        check_replaceable(finished, target)
    target.parent.mkdir(parents=True, exist_ok=True)
    finished.replace(target)


@contextmanager
def writing(target: Path, *, replace: bool = True) -> Iterator[Path]:
    """Gives a path beside `target` to write, and installs it if the block ends well."""
    refuse_address(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        yield partial
        install(partial, target, replace=replace)
    finally:
        partial.unlink(missing_ok=True)


def require_space(folder: Path, needed: int, purpose: str) -> None:
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if (free := shutil.disk_usage(existing).free) < needed:
        raise TokenmillError(
            f"{purpose} needs about {format_size(needed)} in {folder}, where {format_size(free)} "
            "is free; make room or choose another disk"
        )
