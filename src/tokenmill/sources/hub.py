"""Sources on the Hub: files by their path, or a dataset by its name."""

import re
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import parse_qsl, urlencode

from huggingface_hub import HfFileSystem, constants

from tokenmill.errors import InputError, TokenmillError, nearest
from tokenmill.hub import cache as hub_cache
from tokenmill.hub.address import parse
from tokenmill.hub.client import ask
from tokenmill.hub.layout import layout_of
from tokenmill.hub.rows import streamed_splits
from tokenmill.hub.snapshot import Snapshot
from tokenmill.runtime.files import require_space
from tokenmill.runtime.globs import fixed_folder, named_by
from tokenmill.runtime.progress import Reporter
from tokenmill.runtime.resources import Runtime
from tokenmill.sources.blobs import Blob, LocalBlob, scratch_copy
from tokenmill.sources.endings import Endings
from tokenmill.sources.folders import split_named
from tokenmill.sources.listing import File, Listing
from tokenmill.sources.objects import arrow_streams
from tokenmill.sources.remote import RemoteBlob
from tokenmill.sources.source import ReadOptions

_BATCH_ROWS = 1_000
# By the loader of `datasets`: the formats that are read here just as it would read them.
_OWN_FORMATS = {
    "parquet": ("parquet",),
    "arrow": ("arrow",),
    "json": ("json", "jsonl"),
    "csv": ("csv", "tsv"),
    "text": ("text",),
}


@dataclass(frozen=True, eq=False, slots=True)
class HubBlob(RemoteBlob):
    """A file at one commit. What is fetched of it is cached, so that a rerun needs no network."""

    filesystem: HfFileSystem
    path_in_repo: str
    downloads: "_Downloads"

    def fetch_range(self, start: int, stop: int) -> bytes:
        snapshot = self.downloads.snapshot
        local = snapshot.cached(self.path_in_repo)
        if local and hub_cache.is_sound(local, self.downloads.checksums[self.path_in_repo]):
            return LocalBlob.of(local).read_at(start, stop - start)
        fetch = partial(self.filesystem.cat_file, self.name, start, stop, cache_type="none")
        data: bytes = ask(self.name, fetch, snapshot.reporter)
        if len(data) != stop - start:
            raise TokenmillError(
                f"{self.name}: the server does not send parts of files; download the file and "
                "name the copy"
            )
        return data

    def downloaded(self) -> Blob:
        return LocalBlob.of(self.downloads.fetch(self.path_in_repo), self.name)


@dataclass
class _Downloads:
    """The files that one address names. The disk must have room for all before one is fetched."""

    spec: str
    snapshot: Snapshot
    checksums: Mapping[str, hub_cache.Checksum]
    has_room: bool = False

    def fetch(self, path: str) -> Path:
        snapshot, checksums = self.snapshot, self.checksums
        if not self.has_room:
            if needed := sum(
                checksums[name].size for name in checksums if not snapshot.cached(name)
            ):
                require_space(Path(constants.HF_HUB_CACHE), needed, f"downloading {self.spec}")
            self.has_room = True
        return snapshot.fetch(path, checksums[path])

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """A reporter cannot be sent to a worker."""
        silent = Snapshot(self.snapshot.repo_id, self.snapshot.commit, Reporter())
        return _Downloads, (self.spec, silent, self.checksums)


def list_hub(
    spec: str,
    reading: ReadOptions,
    split: str | None,
    columns: Sequence[str] | None,
    runtime: Runtime,
) -> Listing:
    """What `hf://datasets/USER/REPO[@REV]`, with a path or a `?config=C&split=S`, names."""
    if names_dataset(spec):
        return _by_name(spec, reading, split, columns, runtime)
    return by_path(spec, runtime.reporter)


def names_dataset(spec: str) -> bool:
    """Whether an address names a whole dataset, as it has no path."""
    return not parse(re.sub(r"\?\w+=.*", "", spec)).path_in_repo


def by_path(spec: str, reporter: Reporter) -> Listing:
    """The file, the folder or the glob that `hf://datasets/USER/REPO[@REV]/PATH` names."""
    address = parse(spec)
    snapshot, pattern = Snapshot.pin(address, reporter), address.path_in_repo
    folder = fixed_folder(pattern)
    listing = snapshot.remembered_listing(folder)
    if pattern in listing:
        return Listing(_files(spec, snapshot, listing, [pattern]))
    paths = sorted(named_by(pattern, listing))
    if not paths:
        raise InputError(f"{spec}: no such file; check the path on the repository's page")
    files = _files(spec, snapshot, listing, paths)
    return Listing(files, snapshot.address(folder) if folder == pattern else None)


def _files(
    spec: str, snapshot: Snapshot, listing: Mapping[str, hub_cache.Checksum], paths: Sequence[str]
) -> list[File]:
    downloads = _Downloads(spec, snapshot, {path: listing[path] for path in paths})
    filesystem, commit = HfFileSystem(skip_instance_cache=True), snapshot.commit
    files = []
    for path in paths:
        name, size = snapshot.address(path), listing[path].size
        blob = HubBlob(name, size, commit, hub_cache.folder(), True, filesystem, path, downloads)
        files.append(File(blob, name, commit))
    return files


def _by_name(
    spec: str,
    reading: ReadOptions,
    split: str | None,
    columns: Sequence[str] | None,
    runtime: Runtime,
) -> Listing:
    location, _, query = spec.partition("?")
    options = dict(sorted(parse_qsl(query, keep_blank_values=True)))
    for key, value in options.items():
        if key not in ("config", "split") or not value:
            raise InputError(f"{spec}: after the ? write config=NAME, split=NAME, or both with &")
    snapshot = Snapshot.pin(parse(location), runtime.reporter)
    layout = layout_of(snapshot, options.get("config"))
    splits = _splits(spec, list(layout.paths), options.get("split"), split)
    paths = [path for name in splits for path in layout.paths[name]]

    formats = _OWN_FORMATS.get(layout.loader or "", ())
    is_known = not layout.is_customised and all(Endings.of(p).format in formats for p in paths)
    if (is_known or reading.input_format) and all(path in layout.checksums for path in paths):
        is_lines = layout.loader == "text" and not (reading.separator or reading.input_format)
        files = _files(spec, snapshot, layout.checksums, paths)
        return Listing(files, format="lines" if is_lines else None)

    if len(splits) == 1:
        options["split"] = splits[0]
    name = f"{snapshot.address()}?{urlencode(options, safe='/')}".removesuffix("?")
    # Pandas would take a cell that reads NA for a null, and one of digits for a number.
    settings = {"na_filter": False, "converters": dict.fromkeys(reading.text_columns, str)}
    settings = settings if layout.loader == "csv" else {}
    with streamed_splits(spec, snapshot, options.get("config"), **settings) as streams:
        tables = (t for s in splits for t in streams[s].with_format("arrow").iter(_BATCH_ROWS))
        with runtime.reporter.stage("stream rows", reading.limit) as advance, closing(tables):
            chunks = arrow_streams(tables, name, reading, columns, advance)
            copy = scratch_copy(chunks, name, runtime.scratch_file(".copy"))
    return Listing([File(copy, name, snapshot.commit)], format="arrow")


def _splits(spec: str, known: list[str], named: str | None, wanted: str | None) -> list[str]:
    """The dataset's splits to read: the one that the address names, or else the one wanted."""
    if named is None and (wanted is None or len(known) == 1):
        return known
    if named is None and wanted not in known:
        named = next((name for name in known if split_named(name) == wanted), None)
    if (split := named or str(wanted)) not in known:
        raise InputError(f"{spec} has no split {split!r}; add ?split=NAME, {nearest(split, known)}")
    return [split]
