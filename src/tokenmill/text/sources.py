"""Turns what the user names into sources: files on this machine that can be read twice."""

import glob
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

from tokenmill.errors import EmptyError, InputError
from tokenmill.runtime.resources import Runtime
from tokenmill.text.corpus import Corpus
from tokenmill.text.source import HUB_PREFIX, Reading, RemoteFile, Source, file_kind

STANDARD_LIBRARY = "python:stdlib"
_DEFAULT_END_OF_TEXT = "<|endoftext|>"


def resolve(
    specs: Sequence[str],
    reading: Reading,
    runtime: Runtime,
    base: Path = Path(),
    end_of_text: str | None = _DEFAULT_END_OF_TEXT,
) -> Corpus:
    """The sources, in the order given. Within a folder or a glob, files are sorted by path."""
    if not specs:
        raise InputError("no source is given")
    sources = []
    for spec in specs:
        if spec.startswith(HUB_PREFIX):
            found = _from_hub(spec, reading, runtime, end_of_text)
        else:
            found = list(_on_disk(spec, base, reading, runtime))
            if reading.limit is not None:
                from tokenmill.text.spooling import first_bytes

                found = first_bytes(found, reading.limit, end_of_text, runtime)
        if not (filled := [source for source in found if source.size]):
            raise EmptyError(f"{spec} is empty; name a source that holds text")
        sources += filled
    return Corpus(sources)


def _on_disk(spec: str, base: Path, reading: Reading, runtime: Runtime) -> Iterator[Source]:
    if spec == "-":
        yield _spool(sys.stdin.buffer, "stdin", "standard input", reading, runtime)
        return
    if spec == STANDARD_LIBRARY:
        yield from _standard_library(reading)
        return
    if not spec or "\0" in spec:
        raise InputError(f"{spec!r} is not a path")
    named = base / os.path.expanduser(spec)
    if named.exists():
        root, matches = Path(os.path.abspath(named)).parent, [named]
    elif glob.has_magic(spec):
        root = next(folder for folder in named.parents if folder.is_dir())
        pattern = str(named.relative_to(root))
        matches = [root / name for name in glob.glob(pattern, root_dir=root, recursive=True)]
    else:
        raise InputError(f"{named}: no such file or folder")
    paths = sorted({path for match in matches for path in _files(match)})
    if not paths:
        raise InputError(f"{spec} {'holds' if named.exists() else 'matches'} no files")
    for path in paths:
        name = os.fsencode(os.path.relpath(path, root)).decode(errors="replace")
        if not path.exists():
            raise InputError(f"{path} is a link to nothing; mend or remove it")
        if path.is_file():
            yield Source(path.absolute(), name, str(path), *file_kind(name), reading)
        else:
            with path.open("rb") as pipe:
                yield _spool(pipe, name, str(path), reading, runtime)


def _standard_library(reading: Reading) -> Iterator[Source]:
    """The running interpreter's own modules. Its tests hold broken text on purpose."""
    root = Path(os.__file__).parent
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(name for name in folders if "test" not in name and name.isidentifier())
        for path in sorted(Path(folder, name) for name in names if name.endswith(".py")):
            # The module of build settings names this machine's folders.
            if path.is_file() and not path.name.startswith("_sysconfigdata"):
                yield Source(path, str(path.relative_to(root)), str(path), "text", None, reading)


def _files(path: Path) -> Iterator[Path]:
    """A file itself, or a folder's files, without the hidden ones."""
    if not path.is_dir():
        yield path
        return

    def fail(error: OSError) -> None:
        raise error

    seen = set()
    for folder, folders, names in os.walk(path, onerror=fail, followlinks=True):
        is_new = (real := os.path.realpath(folder)) not in seen  # links may form a loop
        seen.add(real)
        folders[:] = sorted(name for name in folders if is_new and not name.startswith("."))
        yield from (Path(folder, name) for name in names if is_new and not name.startswith("."))


def _spool(pipe: IO[bytes], name: str, label: str, reading: Reading, runtime: Runtime) -> Source:
    path = runtime.scratch_file(".spool").absolute()
    with path.open("wb") as copy:
        shutil.copyfileobj(pipe, copy)
    return Source(path, name, label, *file_kind(name), reading)


def _from_hub(
    spec: str, reading: Reading, runtime: Runtime, end_of_text: str | None
) -> list[Source]:
    from tokenmill.text import hub_sources, spooling

    if hub_sources.names_rows(spec):
        name, revision, batches = hub_sources.dataset_rows(spec, reading.column, runtime.reporter)
        return [spooling.spool_batches(batches, name, revision, reading, runtime)]

    def source(file: RemoteFile, content: Path | RemoteFile) -> Source:
        return Source(content, file.name, file.name, *file_kind(file.name), reading, file.revision)

    files = hub_sources.remote_files(spec, runtime.reporter)
    if reading.limit is None:
        return [source(file, file.download()) for file in files]
    remote = [source(file, file) for file in files]
    return spooling.first_bytes(remote, reading.limit, end_of_text, runtime)
