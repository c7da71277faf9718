"""From what the user names to sources: through folders, globs, archives and servers."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from tokenmill import limits
from tokenmill.errors import EmptyError, InputError
from tokenmill.runtime.resources import Runtime
from tokenmill.sources import folders
from tokenmill.sources.archives.tar import tar_members
from tokenmill.sources.archives.zip import zip_members
from tokenmill.sources.blobs import scratch_copy
from tokenmill.sources.bundles import bundled
from tokenmill.sources.compression import decompressed
from tokenmill.sources.copies import copies_among, is_unpacked
from tokenmill.sources.detection import FileKind
from tokenmill.sources.detector import DetectedFile, Detector
from tokenmill.sources.endings import ARCHIVES, COLUMNAR, is_source_code
from tokenmill.sources.limit import within_limit
from tokenmill.sources.listing import File, Listing
from tokenmill.sources.local import STANDARD_LIBRARY, list_local
from tokenmill.sources.names import public_name, with_short_names
from tokenmill.sources.objects import OBJECT_PREFIX, list_object
from tokenmill.sources.source import ReadOptions, Source
from tokenmill.tokenizer.model import END_OF_TEXT
from tokenmill.units import counted, format_size

_MEMBER_BYTES = 1_200  # of memory for each member of an archive, beside its name
_HIDDEN = re.compile(r"/(__MACOSX/|\.(?!\./))")  # macOS adds a folder of its own to a zip
_ADDRESS = re.compile(r"[a-z][a-z0-9+]+://")
_ON_HUB = re.compile(r"hf://|https?://(huggingface|hf)\.co/datasets/")
_PREVIEWED_BYTES = 1 << 16


class LeftOut(NamedTuple):
    name: str
    reason: str


class Discovery(NamedTuple):
    sources: list[Source]
    left_out: list[LeftOut]
    other_splits: dict[str, list[str]]  # for each, the named folders that hold files of it


def discover(
    specs: Sequence[str],
    reading: ReadOptions,
    runtime: Runtime,
    base: Path = Path(),
    end_of_text: str | None = END_OF_TEXT,
    *,
    split: str | None = "train",
    columns: Sequence[str] | None = (),
    joins_text: bool = True,
    is_preview: bool = False,
) -> Discovery:
    """The sources, in the order given, and what was left out.

    From a dataset's folder it takes the files of `split`, or with None those of every split.
    `columns` are those that will be read beside the text; None asks for whole rows, each file
    apart. Without `joins_text`, small text files stay apart too. A preview downloads nothing whole.
    """
    if not specs:
        raise InputError("no source is given")
    if is_preview:
        reading = replace(reading, limit=_PREVIEWED_BYTES)
    search = _Search(reading, runtime, base, end_of_text, split, columns, is_preview)
    found = chain.from_iterable(map(search.sources, specs))
    joins_text &= end_of_text is not None
    sources = list(found if columns is None else bundled(found, joins_text, runtime))
    if not is_preview:
        # Of course a held-out split leaves the other splits' files, so only training says so.
        told = (f for f in search.left_out if split == "train" or not f.reason.endswith(" split"))
        for notice in _left_out_notices(told):
            runtime.reporter.notice(notice)
    return Discovery(with_short_names([sources])[0], search.left_out, search.other_splits)


@dataclass
class _Search:
    reading: ReadOptions
    runtime: Runtime
    base: Path
    end_of_text: str | None
    split: str | None
    columns: Sequence[str] | None
    is_preview: bool
    left_out: list[LeftOut] = field(default_factory=list)
    other_splits: dict[str, list[str]] = field(default_factory=dict)
    _spec: str = ""
    _members_bytes: int = 0

    @property
    def detector(self) -> Detector:
        return Detector(self.reading, self.is_preview)

    def sources(self, spec: str) -> Iterator[Source]:
        self._spec = spec
        sources = self._sources(self._list(spec), depth=0)
        if (limit := self.reading.limit) is not None and not self.is_preview:
            columns = self.columns or ()
            sources = within_limit(sources, limit, self.end_of_text, columns, self.runtime)
        if (first := next(sources, None)) is None:
            raise EmptyError(f"{public_name(spec)} is empty; name a source that holds text")
        return chain([first], sources)

    def _list(self, spec: str) -> Listing:
        reading, runtime = self.reading, self.runtime
        if _ON_HUB.match(spec):
            from tokenmill.sources.hub import list_hub

            return list_hub(spec, reading, self.split, self.columns, runtime)
        if _ADDRESS.match(spec):
            from tokenmill.sources.urls import list_url

            return list_url(spec, reading, runtime)
        if spec.startswith(OBJECT_PREFIX) and spec != STANDARD_LIBRARY:
            return list_object(spec, reading, self.columns, runtime)
        return self._without_output(list_local(spec, self.base, runtime))

    def _without_output(self, listing: Listing) -> Listing:
        """A command may write into the folder that it reads, and be run again."""
        output = self.runtime.output
        if not (output and listing.folder):
            return listing
        inside = os.path.join(os.path.abspath(output), "")
        written = {file for file in listing.files if f"{file.blob.name}/".startswith(inside)}
        if len(written) == len(listing.files):
            return listing
        self.left_out += sorted(LeftOut(file.label, "the output") for file in written)
        return listing._replace(files=[file for file in listing.files if file not in written])

    def _sources(self, listing: Listing, depth: int) -> Iterator[Source]:
        files = self._without_copies(listing.files)
        chosen: Iterator[DetectedFile]
        if listing.folder is None:
            chosen = self.detector.detect_all(files, listing.format)
        else:
            chosen = self._choose(files, listing.folder)
        beside: dict[str, File] = {}
        for detected in chosen:
            file, kind = detected.file, detected.kind
            if kind.refusal and not (self.columns is None and kind.format in folders.ROW_FORMATS):
                raise InputError(f"{file.label} {kind.refusal}")
            if kind.format in ARCHIVES and not (self.is_preview and file.blob.is_remote):
                beside = beside or {each.label: each for each in files}
                yield from self._sources(self._members(file, kind, depth + 1, beside), depth + 1)
            elif kind.format != "empty":
                yield self._source(detected)

    def _choose(self, files: Sequence[File], folder: str) -> Iterator[DetectedFile]:
        """A folder's or an archive's files, by the rules for folders."""
        by_path = {file.label.removeprefix(f"{folder}/"): file for file in files}
        reasons = folders.leftovers(list(by_path))
        paths = [path for path in by_path if path not in reasons]
        detected = dict(
            zip(paths, self.detector.peek([by_path[path] for path in paths]), strict=True)
        )
        entries = [
            folders.Entry(path, each.file.blob.size, each.kind.format)
            for path, each in detected.items()
            if each.kind.format != "empty"
        ]
        choice = folders.choose(entries, self.split, folder)
        reasons |= choice.reasons
        self.left_out += [LeftOut(by_path[path].label, reasons[path]) for path in sorted(reasons)]
        for split in sorted(choice.other_splits):
            if self._spec not in (specs := self.other_splits.setdefault(split, [])):
                specs.append(self._spec)
        has_code = any(map(is_source_code, detected))
        kept = [each for path, each in detected.items() if path not in reasons]
        if any(each.file.blob.is_remote for each in kept):
            chosen = self.detector.detect_all([each.file for each in kept], None)
        else:
            chosen = iter(kept)
        for each in chosen:
            yield self._among_texts(each, has_code) if choice.is_texts else each

    def _among_texts(self, detected: DetectedFile, has_code: bool) -> DetectedFile:
        """In a folder of texts, JSON and tables are text too, and so is the XML of a repository."""
        format = detected.kind.format
        is_text = format in ("json", "jsonl", "csv", "tsv") or (format == "XML" and has_code)
        if not is_text or self.reading.input_format:
            return detected
        return detected._replace(kind=detected.kind._replace(format="text", refusal=None))

    def _without_copies(self, files: Sequence[File]) -> list[File]:
        copies = dict.fromkeys(copies_among(files))
        self.left_out += [LeftOut(file.label, "a copy of another file") for file in copies]
        return [file for file in files if file not in copies]

    def _members(
        self, archive: File, kind: FileKind, depth: int, beside: dict[str, File]
    ) -> Listing:
        if depth > limits.ARCHIVE_DEPTH:
            raise InputError(
                f"{archive.label} is past the limit of {limits.ARCHIVE_DEPTH} archives within one "
                "another; unpack the outer one"
            )
        archive = self._seekable(archive._replace(blob=archive.blob.downloaded()), kind.compression)
        list_members = tar_members if kind.format == "tar" else zip_members
        members = {}
        for name, blob in list_members(archive.blob, archive.label):
            path = "/".join(part for part in name.split("/") if part not in ("", "."))
            self._make_room(archive, path)
            if _HIDDEN.search(f"/{path}/"):
                continue
            if blob is None:
                self.left_out.append(LeftOut(f"{archive.label}/{path}", "a link or a device"))
            else:  # after `tar -u`, the last version of a file replaces the others
                members[path] = blob
        shared = folders.shared_folders(list(members))
        files = [
            File(
                replace(blob, name=f"{archive.blob.name}/{path[shared:]}"),
                f"{archive.label}/{path}",
                archive.revision,
            )
            for path, blob in members.items()
        ]
        unpacked = dict.fromkeys(
            f for f in files if len(beside) > 1 and is_unpacked(f, archive, beside)
        )
        self.left_out += [LeftOut(file.label, "unpacked beside its archive") for file in unpacked]
        return Listing([file for file in files if file not in unpacked], archive.label)

    def _make_room(self, archive: File, path: str) -> None:
        self._members_bytes += _MEMBER_BYTES + 5 * len(path) + 2 * len(archive.blob.name)
        if self._members_bytes > self.runtime.budget:
            raise InputError(
                f"{archive.label} has more members than --max-memory "
                f"{format_size(self.runtime.max_memory)} leaves room for; raise that"
            )

    def _seekable(self, file: File, compression: str | None) -> File:
        """The file itself if it can be read by position, or else a decompressed copy."""
        if file.blob.is_seekable and not compression:
            return file
        with file.blob.open() as stored:
            chunks = decompressed(stored, compression, file.label)
            copy = scratch_copy(chunks, file.blob.name, self.runtime.scratch_file(".copy"))
        file.blob.check_unchanged()
        return file._replace(blob=copy)

    def _reading_for(self, kind: FileKind) -> ReadOptions:
        """A byte-order mark wins over --encoding."""
        return replace(self.reading, encoding=kind.encoding) if kind.encoding else self.reading

    def _source(self, detected: DetectedFile) -> Source:
        file, (format, compression, _, _), small = detected
        reading = self._reading_for(detected.kind)
        if format in COLUMNAR:
            file, compression, small = self._seekable(file, compression), None, None
        partitions = _partitions(file.label, self.columns or ())
        blob, label, revision = file
        return Source(
            blob, blob.name, label, format, compression, reading, revision, partitions, small
        )


def _partitions(path: str, columns: Sequence[str]) -> tuple[tuple[str, str | None], ...]:
    """The values that folders such as `lang=en/` give to any of `columns`, as Hive writes them."""
    if not columns or "=" not in path:
        return ()
    pairs = (folder.partition("=") for folder in path.split("/")[:-1])
    values = {unquote(key): unquote(value) for key, equals, value in pairs if equals}
    return tuple(
        (name, None if values[name] == "__HIVE_DEFAULT_PARTITION__" else values[name])
        for name in columns
        if name in values
    )


def _left_out_notices(left_out: Iterable[LeftOut]) -> Iterator[str]:
    by_reason: dict[str, list[str]] = {}
    for name, reason in left_out:
        by_reason.setdefault(reason, []).append(name)
    for reason, names in by_reason.items():
        more = f" and {counted(len(names) - 5, 'more file')}" if names[5:] else ""
        yield f"left out {', '.join(names[:5])}{more}: {reason}"
