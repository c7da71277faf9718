"""Sources on the Hub: files of a repository, or the rows of a `datasets` dataset."""

import functools
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO
from urllib.parse import parse_qsl, urlencode

from huggingface_hub import constants
from huggingface_hub.utils.tqdm import disable_progress_bars

from tokenmill.errors import InputError, nearest
from tokenmill.hub import cache
from tokenmill.hub.address import parse
from tokenmill.hub.cache import Blob
from tokenmill.hub.client import ask, session
from tokenmill.hub.snapshot import Snapshot
from tokenmill.hub.stream import RemoteStream
from tokenmill.runtime import files
from tokenmill.runtime.progress import Reporter
from tokenmill.text.source import RemoteFile

if TYPE_CHECKING:
    import pyarrow

_WILDCARD = re.compile(r"[*?\[]")
_BATCH_ROWS = 1_000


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
    return io.BufferedReader(RemoteStream(snapshot, path, blob.size))


def names_rows(spec: str) -> bool:
    """Whether an address is for `dataset_rows`, as it has no path."""
    return not parse(re.sub(r"\?\w+=.*", "", spec)).path_in_repo


def dataset_rows(
    spec: str, column: str, reporter: Reporter | None = None
) -> tuple[str, str | None, Iterator["pyarrow.RecordBatch"]]:
    """The pinned name, commit and rows of `hf://datasets/USER/REPO[@REV][?config=C&split=S]`."""
    location, _, query = spec.partition("?")
    options = dict(sorted(parse_qsl(query, keep_blank_values=True)))
    for key, value in options.items():
        if key not in ("config", "split") or not value:
            raise InputError(f"{spec}: after the ? write config=NAME, split=NAME, or both with &")
    snapshot = Snapshot.pin(parse(location), reporter or Reporter())
    name = f"{snapshot.address()}?{urlencode(options, safe='/')}".removesuffix("?")
    return name, snapshot.commit, _batches(spec, snapshot, options, column)


def _batches(
    spec: str, snapshot: Snapshot, options: dict[str, str], column: str
) -> Iterator["pyarrow.RecordBatch"]:
    with session(spec, snapshot.reporter), _datasets(spec) as datasets:
        splits = ask(
            spec,
            lambda: datasets.load_dataset(
                f"hf://datasets/{snapshot.repo_id}",  # never a local folder of that name
                options.get("config"),
                revision=snapshot.commit,
                streaming=True,
            ),
            snapshot.reporter,
        )
        split = options.get("split", next(iter(splits)) if len(splits) == 1 else "train")
        if split not in splits:
            raise InputError(f"{spec} has no split {split!r}; {nearest(split, splits)}")
        for table in splits[split].with_format("arrow").iter(_BATCH_ROWS):
            if column not in table.column_names:
                hint = nearest(column, table.column_names)
                raise InputError(f"{spec} has no column {column!r}; for --column, {hint}")
            yield from table.select([column]).to_batches()


@contextmanager
def _datasets(spec: str) -> Iterator[Any]:
    """The `datasets` library, for a while without progress bars or an hour of retries."""
    import datasets

    with ExitStack() as undo:
        undo.enter_context(disable_progress_bars())
        if not datasets.are_progress_bars_disabled():
            datasets.disable_progress_bars()
            undo.callback(datasets.enable_progress_bars)
        for setting in ("STREAMING_READ_MAX_RETRIES", "STREAMING_OPEN_MAX_RETRIES"):
            undo.callback(setattr, datasets.config, setting, getattr(datasets.config, setting))
            setattr(datasets.config, setting, 2)
        try:
            yield datasets
        except (datasets.exceptions.DatasetsError, ImportError, KeyError, TypeError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(
                f"{spec}: `datasets` cannot read it ({cause}); name its files instead"
            ) from None
