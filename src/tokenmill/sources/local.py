"""The files on this machine that a path, a folder or a glob names."""

import glob
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from tokenmill.errors import InputError
from tokenmill.runtime.resources import Runtime
from tokenmill.sources.blobs import Blob, LocalBlob, scratch_copy
from tokenmill.sources.compression import decompressed
from tokenmill.sources.endings import Endings
from tokenmill.sources.listing import File, Listing, in_order_of_paths

STANDARD_LIBRARY = "python:stdlib"
_HUB_NAME = re.compile(r"([\w-][\w.-]*/[\w.-]+)/?")


def list_local(spec: str, base: Path, runtime: Runtime) -> Listing:
    """Within a folder or a glob, files are sorted by path."""
    if spec == "-":
        return Listing([File(_copy(sys.stdin.buffer, "stdin", runtime), "standard input")])
    if spec == STANDARD_LIBRARY:
        return Listing([File(LocalBlob.of(path), path) for path in _standard_library()])
    if not spec or "\0" in spec:
        raise InputError(f"{spec!r} is not a path")
    named = base / os.path.expanduser(spec)
    if named.exists():
        matches = [named]
    elif glob.has_magic(spec):
        root = next(folder for folder in named.parents if folder.is_dir())
        pattern = str(named.relative_to(root))
        matches = [root / name for name in glob.glob(pattern, root_dir=root, recursive=True)]
    else:
        raise InputError(f"{named}: no such file or folder{_hub_hint(spec)}")
    paths = {path for match in matches for path in _walk(str(match), set())}
    if not paths:
        raise InputError(f"{spec} {'holds' if named.exists() else 'matches'} no files")
    files = [File(_blob(path, runtime), path) for path in in_order_of_paths(paths)]
    return Listing(files, str(named) if named.is_dir() else None)


def _walk(path: str, seen: set[str]) -> Iterator[str]:
    """A file itself, or the files below a folder, without hidden ones and datasets built there."""
    if not os.path.isdir(path):
        yield path
    elif (real := os.path.realpath(path)) not in seen:  # links may form a loop
        seen.add(real)
        for entry in sorted(os.scandir(path), key=lambda entry: entry.name):
            if entry.name.startswith("."):
                continue
            if not entry.is_dir():
                yield entry.path
            elif not os.path.isdir(os.path.join(entry.path, ".tokenmill")):
                yield from _walk(entry.path, seen)


def _blob(path: str, runtime: Runtime) -> Blob:
    name = os.fsencode(os.path.abspath(path)).decode(errors="replace")
    if os.path.isfile(path):
        return LocalBlob.of(path, name)
    if not os.path.exists(path):
        raise InputError(f"{path} is a link to nothing; mend or remove it")
    with open(path, "rb") as pipe:
        return _copy(pipe, name, runtime)


def _copy(pipe: BinaryIO, name: str, runtime: Runtime) -> Blob:
    return scratch_copy(decompressed(pipe, None, name), name, runtime.scratch_file(".copy"))


def _hub_hint(spec: str) -> str:
    match = _HUB_NAME.fullmatch(spec)
    if not match or any(Endings.of(spec)[:2]):
        return ""
    return f"; for a dataset on the Hub, write hf://datasets/{match[1]}"


def _standard_library() -> Iterator[str]:
    """The running interpreter's own modules. Its tests hold broken text on purpose."""
    for folder, subfolders, names in os.walk(Path(os.__file__).parent):
        subfolders[:] = sorted(n for n in subfolders if "test" not in n and n.isidentifier())
        for path in sorted(Path(folder, name) for name in names if name.endswith(".py")):
            # The module of build settings names this machine's folders.
            if path.is_file() and not path.name.startswith("_sysconfigdata"):
                yield str(path)
