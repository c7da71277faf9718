"""From what the user names to files of known kinds: through folders, globs, archives, the Hub."""

import glob
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, NamedTuple

import xxhash

from tokenmill.errors import InputError
from tokenmill.runtime.resources import Runtime
from tokenmill.sources import folders, kinds
from tokenmill.sources.content import (
    Archive,
    File,
    Member,
    RemoteFile,
    compressed_archive,
    digest_of,
    open_content,
)
from tokenmill.sources.folders import LeftOut
from tokenmill.sources.formats.bundle import can_join
from tokenmill.sources.kinds import ARCHIVES, BINARY, COLUMNAR, HEAD_BYTES, Kind
from tokenmill.sources.source import Reading, Source
from tokenmill.units import counted, format_size

STANDARD_LIBRARY = "python:stdlib"
ARCHIVE_DEPTH = 3
_MEMBER_BYTES = 700  # of memory for each member of an archive, beside its name
_HUB_NAME = re.compile(r"(https?://(?:huggingface|hf)\.co/datasets/)?([\w-][\w.-]*/[\w.-]+)/?")


class Found(NamedTuple):
    file: File
    kind: Kind
    small: tuple[int, int] | None = None  # its text's size and hash, if a bundle can hold it
    digest: str | None = None  # where reading it again would be dear

    def as_lines(self) -> "Found":
        """As `datasets` reads a text file: each line is a row, a blank one too."""
        return self._replace(kind=Kind("lines", self.kind.compression))

    def as_resembled(self) -> "Found":
        """As the rows that a text file seems to hold."""
        if self.kind.resembles in (None, BINARY):
            return self
        return self._replace(kind=Kind(str(self.kind.resembles), self.kind.compression))

    def source(self, reading: Reading) -> Source:
        content, name, label, revision = self.file
        stored = Path(content) if isinstance(content, str) else content
        format, compression, _ = self.kind
        return Source(
            stored, name, label, format, compression, reading, revision, None, self.digest
        )


@dataclass
class Finder:
    reading: Reading
    runtime: Runtime
    end_of_text: str | None
    split: str | None  # None wants every split
    left_out: list[LeftOut] = field(default_factory=list)
    _members_bytes: int = 0

    def on_disk(self, spec: str, base: Path) -> list[File]:
        """Within a folder or a glob, files are sorted by path."""
        if spec == "-":
            return [File(self._spool(sys.stdin.buffer), "stdin", "standard input")]
        if spec == STANDARD_LIBRARY:
            return list(_standard_library())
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
            raise InputError(f"{named}: no such file or folder{_hub_hint(spec)}")
        by_label = {file.label: file for path in matches for file in self._files(path, root)}
        if not by_label:
            raise InputError(f"{spec} {'holds' if named.exists() else 'matches'} no files")
        # NUL sorts first, so this is the order of the paths' parts.
        files = sorted(by_label.values(), key=lambda file: file.label.replace("/", "\0"))
        if named.is_dir():
            return self.data_files(files, len(_label_start(named)), spec)
        return files

    def data_files(self, files: list[File], start: int, label: str) -> list[File]:
        """A folder's files without those that are left out. Their labels name it up to `start`."""

        def holds_rows(index: int) -> bool:
            file = files[index]
            kind = kinds.expected_kind(file.name, self.reading)
            if kind.format == "text" and kinds.by_name(file.name)[0] is None:
                if isinstance(file.content, RemoteFile):
                    return self.reading.column is not None
                try:
                    kind = kinds.identify(file, self.reading)[0]
                except InputError:
                    return False
            return kind.format not in ("text", "empty")

        paths = [file.label[start:] for file in files]
        reasons = self._reasons_to_leave_out(paths, holds_rows, label)
        self.left_out += [LeftOut(files[i].name, reasons[i]) for i in sorted(reasons)]
        return [file for i, file in enumerate(files) if i not in reasons]

    def _reasons_to_leave_out(
        self, paths: Sequence[str], holds_rows: Callable[[int], bool], label: str
    ) -> dict[int, str]:
        reasons = folders.reasons_to_leave_out(paths, holds_rows, self.split, label)
        if not reasons and self.split and (others := folders.of_other_splits(paths, self.split)):
            self.runtime.reporter.notice(
                f"{label} is read whole as {self.split} text, with {_some(others)}, named for "
                "another split; to keep the splits apart, name each one's files"
            )
        return reasons

    def opened(self, file: File, depth: int = 0) -> list[Found]:
        """The file with its kind, or an archive's members with theirs. An empty file gives none."""
        if isinstance(remote := file.content, RemoteFile):
            kind = kinds.expected_kind(file.name, self.reading)
            if kind.format == "parquet":  # its first bytes may be those of another column
                return [Found(file, kind)] if remote.size else []
        kind, head = kinds.identify(file, self.reading)
        if kind.format in ARCHIVES:
            if isinstance(remote, RemoteFile):
                file = file._replace(content=str(remote.download()))
            return self._members(file, kind, depth + 1)
        if kind.format == "empty":
            return []
        is_small = len(head) < HEAD_BYTES and not isinstance(remote, RemoteFile)
        if is_small and self._can_bundle(kind, head, file.label):
            return [Found(file, kind, (len(head), xxhash.xxh3_128_intdigest(head)))]
        if isinstance(file.content, Member) and compressed_archive(file.content):
            with open_content(file.content) as stored:
                return [Found(file, kind, None, digest_of(stored))]
        return [Found(file, kind)]

    def _can_bundle(self, kind: Kind, data: bytes, label: str) -> bool:
        if kind.format == "text" and self.reading.separator is None:
            return can_join(data, self.reading, self.end_of_text, label)
        return bool(data) and kind.format not in COLUMNAR

    def _members(self, file: File, kind: Kind, depth: int) -> list[Found]:
        """Each member is looked at as it goes by, so that the archive is unpacked only once."""
        from tokenmill.sources.archives import tars, zips

        if depth > ARCHIVE_DEPTH:
            raise InputError(
                f"{file.label} is past the limit of {ARCHIVE_DEPTH} archives within one another; "
                "unpack the outer one"
            )
        archive = Archive(file.content, kind.compression, file.label)
        entries = (tars if kind.format == "tar" else zips).members(archive)
        paths: list[str] = []
        outcomes: list[list[Found] | InputError] = []  # a member that is left out may be anything
        for name, member in entries:
            path = "/".join([part for part in name.split("/") if part not in ("", ".")])
            self._make_room(file, path)
            if folders.is_hidden(path):
                continue
            if member is None:
                self.left_out.append(LeftOut(f"{file.name}/{path}", "a link or a device"))
                continue
            inner = File(member, f"{file.name}/{path}", f"{file.label}/{path}", file.revision)
            paths.append(path)
            try:
                outcomes.append(self.opened(inner, depth))
            except InputError as error:
                outcomes.append(InputError(error.message))  # without the frames that it holds

        def holds_rows(index: int) -> bool:
            found = outcomes[index]
            return isinstance(found, list) and any(one.kind.format != "text" for one in found)

        reasons = self._reasons_to_leave_out(paths, holds_rows, file.label)
        self.left_out += [LeftOut(f"{file.name}/{paths[i]}", reasons[i]) for i in sorted(reasons)]
        members = []
        for index, outcome in enumerate(outcomes):
            if index not in reasons:
                if isinstance(outcome, InputError):
                    raise outcome
                members += outcome
        return members

    def _make_room(self, archive: File, path: str) -> None:
        self._members_bytes += _MEMBER_BYTES + 3 * len(path) + 2 * len(archive.label)
        if self._members_bytes > self.runtime.budget:
            raise InputError(
                f"{archive.label} has more members than --max-memory "
                f"{format_size(self.runtime.max_memory)} leaves room for; raise that"
            )

    def _files(self, path: Path, root: Path) -> Iterator[File]:
        """A file itself, or a folder's files, named from `root` on."""
        if not path.is_dir():
            name = _printable(os.path.relpath(path, root))
            yield File(
                str(path.absolute()) if path.is_file() else self._piped(path), name, str(path)
            )
            return
        for folder, entries in folders.walk(path, set()):
            place, name = f"{folder.absolute()}/", f"{_printable(os.path.relpath(folder, root))}/"
            label = _label_start(folder)
            for entry in entries:
                own = entry.name
                content = place + own if entry.is_file() else self._piped(folder / own)
                yield File(content, name + _printable(own), label + own)

    def _piped(self, path: Path) -> str:
        if not path.exists():
            raise InputError(f"{path} is a link to nothing; mend or remove it")
        with path.open("rb") as pipe:
            return self._spool(pipe)

    def _spool(self, pipe: IO[bytes]) -> str:
        path = self.runtime.scratch_file(".spool").absolute()
        with path.open("wb") as copy:
            shutil.copyfileobj(pipe, copy)
        return str(path)


def left_out_notices(left_out: Sequence[LeftOut]) -> Iterator[str]:
    for reason in dict.fromkeys(reason for _, reason in left_out):
        names = [name for name, why in left_out if why == reason]
        yield (
            f"left out {_some(names)}: {reason}; a file that is named outright or by a glob is read"
        )


def _some(names: Sequence[str]) -> str:
    more = f" and {counted(len(names) - 5, 'more file')}" if names[5:] else ""
    return ", ".join(names[:5]) + more


def _label_start(folder: Path) -> str:
    return str(folder / "x")[:-1]


def _printable(name: str) -> str:
    return name if name.isascii() else os.fsencode(name).decode(errors="replace")


def _hub_hint(spec: str) -> str:
    match = _HUB_NAME.fullmatch(spec)
    if not match or (not match[1] and any(kinds.by_name(spec)[:2])):
        return ""
    return f"; for a dataset on the Hub, write hf://datasets/{match[2]}"


def _standard_library() -> Iterator[File]:
    """The running interpreter's own modules. Its tests hold broken text on purpose."""
    root = Path(os.__file__).parent
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = sorted(n for n in subfolders if "test" not in n and n.isidentifier())
        for path in sorted(Path(folder, name) for name in names if name.endswith(".py")):
            # The module of build settings names this machine's folders.
            if path.is_file() and not path.name.startswith("_sysconfigdata"):
                yield File(str(path), str(path.relative_to(root)), str(path))
