"""Sources on the Hub: files by their path, or a dataset by its name."""

import functools
import re
from collections.abc import Generator, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple, cast
from urllib.parse import parse_qsl, urlencode

from huggingface_hub import constants

from tokenmill.errors import InputError, nearest
from tokenmill.hub import cache
from tokenmill.hub.address import parse
from tokenmill.hub.cache import Blob
from tokenmill.hub.layout import layout_of
from tokenmill.hub.rows import streamed_splits
from tokenmill.hub.snapshot import Snapshot
from tokenmill.hub.stream import RemoteStream
from tokenmill.runtime import files
from tokenmill.runtime.progress import Reporter
from tokenmill.sources.content import File, RemoteFile
from tokenmill.sources.finding import Finder
from tokenmill.sources.kinds import by_name

if TYPE_CHECKING:
    import pyarrow

_WILDCARD = re.compile(r"[*?\[]")
_BATCH_ROWS = 1_000
# By the loader of `datasets`: the formats that are read here just as it would read them.
_OWN_FORMATS = {
    "parquet": ("parquet",),
    "arrow": ("arrow",),
    "json": ("json", "jsonl"),
    "csv": ("csv", "tsv"),
    "text": ("text",),
}


class HubFiles(NamedTuple):
    files: list[File]  # none is fetched yet
    is_lines: bool = False  # whether each line is a row, as `datasets` reads a text file


class Streamed(NamedTuple):
    """A dataset whose files only `datasets` can read."""

    name: str
    revision: str
    batches: Generator["pyarrow.RecordBatch", None, None]


def on_hub(spec: str, finder: Finder) -> HubFiles | Streamed:
    """What `hf://datasets/USER/REPO[@REV]`, with a path or a `?config=C&split=S`, names."""
    if names_rows(spec):
        return _by_name(spec, finder)
    remote = remote_files(spec, finder.runtime.reporter)
    files = _as_files(remote)
    path = parse(spec).path_in_repo.strip("/")
    folder = f"@{remote[0].revision}/{path}/"
    if not _WILDCARD.search(path) and (start := remote[0].name.find(folder)) >= 0:
        files = finder.data_files(files, start + len(folder), spec)
    return HubFiles(files)


def _as_files(remote: Sequence[RemoteFile]) -> list[File]:
    return [File(file, file.name, file.name, file.revision) for file in remote]


def remote_files(spec: str, reporter: Reporter) -> list[RemoteFile]:
    """The files that `hf://datasets/USER/REPO[@REV]/PATH` names, in order. None is fetched."""
    address = parse(spec)
    snapshot = Snapshot.pin(address, reporter)
    pattern = address.path_in_repo.split("/") if address.path_in_repo else []
    fixed = takewhile(lambda part: not _WILDCARD.search(part), pattern)
    listing = snapshot.remembered_listing("/".join(fixed))
    if address.path_in_repo in listing:
        paths = [address.path_in_repo]
    else:
        paths = sorted(path for path in listing if _matches(pattern, path.split("/")))
    if not paths:
        raise InputError(f"{spec}: no such file; check the path on the repository's page")
    return _remote(snapshot, listing, paths, spec)


def _remote(
    snapshot: Snapshot, listing: Mapping[str, Blob], paths: Sequence[str], spec: str
) -> list[RemoteFile]:
    @functools.cache
    def require_space() -> None:  # for all of them, as whoever downloads one wants the others too
        if needed := sum(listing[path].size for path in paths if not snapshot.cached(path)):
            files.require_space(Path(constants.HF_HUB_CACHE), needed, f"downloading {spec}")

    def download(path: str) -> Path:
        require_space()
        return snapshot.fetch(path, listing[path])

    return [
        RemoteFile(
            snapshot.address(path),
            snapshot.commit,
            listing[path].size,
            functools.partial(download, path),
            functools.partial(_open, snapshot, path, listing[path]),
        )
        for path in paths
    ]


def _matches(pattern: Sequence[str], parts: Sequence[str]) -> bool:
    """Whether a glob names a path or a folder above it. Only a dot matches a leading dot."""
    if not pattern:
        return not any(part.startswith(".") for part in parts)
    if not parts:
        return False
    is_visible = not parts[0].startswith(".") or pattern[0].startswith(".")
    if pattern[0] == "**":
        return _matches(pattern[1:], parts) or (is_visible and _matches(pattern, parts[1:]))
    return is_visible and fnmatchcase(parts[0], pattern[0]) and _matches(pattern[1:], parts[1:])


def _open(snapshot: Snapshot, path: str, blob: Blob) -> BinaryIO:
    if (local := snapshot.cached(path)) and cache.is_sound(local, blob):
        return local.open("rb")
    return cast(BinaryIO, RemoteStream(snapshot, path, blob.size))


def names_rows(spec: str) -> bool:
    """Whether an address names a whole dataset, as it has no path."""
    return not parse(re.sub(r"\?\w+=.*", "", spec)).path_in_repo


def _by_name(spec: str, finder: Finder) -> HubFiles | Streamed:
    location, _, query = spec.partition("?")
    options = dict(sorted(parse_qsl(query, keep_blank_values=True)))
    for key, value in options.items():
        if key not in ("config", "split") or not value:
            raise InputError(f"{spec}: after the ? write config=NAME, split=NAME, or both with &")
    snapshot = Snapshot.pin(parse(location), finder.runtime.reporter)
    layout = layout_of(snapshot, options.get("config"))
    splits = _splits(spec, list(layout.paths), options.get("split"), finder)
    paths = [path for split in splits for path in layout.paths[split]]

    reading, formats = finder.reading, _OWN_FORMATS.get(layout.loader or "", ())
    is_known = not layout.is_customised and all(by_name(path)[0] in formats for path in paths)
    if (is_known or reading.input_format) and all(path in layout.blobs for path in paths):
        is_lines = layout.loader == "text" and not (reading.separator or reading.input_format)
        return HubFiles(_as_files(_remote(snapshot, layout.blobs, paths, spec)), is_lines)
    name = f"{snapshot.address()}?{urlencode(options, safe='/')}".removesuffix("?")
    # Pandas would take a cell that reads NA for a null, and one of digits for a number.
    settings = {"na_filter": False, "converters": {reading.text_column: str}}
    settings = settings if layout.loader == "csv" else {}
    batches = _batches(spec, snapshot, options.get("config"), splits, settings)
    return Streamed(name, snapshot.commit, batches)


def _splits(spec: str, known: list[str], named: str | None, finder: Finder) -> list[str]:
    if named is None and (finder.split is None or len(known) == 1):
        return known
    if (split := named or "train") not in known:
        raise InputError(f"{spec} has no split {split!r}; {nearest(split, known)}")
    if named is None and finder.split != "train":
        finder.runtime.reporter.notice(
            f"{spec} gives its train split as the {finder.split} text; for another, add "
            f"?split=NAME (it has {', '.join(known)})"
        )
    return [split]


def _batches(
    spec: str,
    snapshot: Snapshot,
    config: str | None,
    splits: Sequence[str],
    settings: Mapping[str, object],
) -> Generator["pyarrow.RecordBatch", None, None]:
    with streamed_splits(spec, snapshot, config, **settings) as streams:
        for split in splits:
            for table in streams[split].with_format("arrow").iter(_BATCH_ROWS):
                yield from table.to_batches()
