"""Published datasets."""

from functools import cached_property
from pathlib import Path

import msgspec

from tokenmill import limits
from tokenmill.errors import InputError, UnfinishedError
from tokenmill.hub.address import parse
from tokenmill.hub.cache import Checksum
from tokenmill.hub.client import UnreachableError
from tokenmill.hub.snapshot import Snapshot
from tokenmill.runtime import files
from tokenmill.runtime.progress import Reporter
from tokenmill.runtime.record import MANIFEST_PATH, FileRecord, Record


class _FileList(Record, frozen=True):
    """The one key of a manifest that fetching needs."""

    files: dict[str, FileRecord]


class PublishedDataset:
    """A dataset's files at one commit."""

    def __init__(
        self, location: str, revision: str | None = None, reporter: Reporter | None = None
    ) -> None:
        address = parse(location, revision)
        if inside := address.path_in_repo:
            raise InputError(f"{location} names a path in a dataset; leave out {inside}")
        self._location = location
        self._snapshot = Snapshot.pin(address, reporter or Reporter())
        self.manifest_file = _manifest_file(self._snapshot)

    @cached_property
    def files(self) -> dict[str, FileRecord]:
        tree = files.read_tree(self.manifest_file, limits.MANIFEST_BYTES)
        try:
            return msgspec.convert(tree, _FileList).files
        except msgspec.ValidationError as error:
            raise InputError(f"{self._location} has no tokenmill manifest: {error}") from None

    def locate(self, path: str) -> Path:
        """Fetches and checks a file when it is first asked for."""
        if path == MANIFEST_PATH:
            return self.manifest_file
        if not (record := self.files.get(path)):
            raise InputError(f"{self._location} has no file {path}; check the name")
        return self._snapshot.fetch(path, Checksum(record.bytes, record.sha256))


def _manifest_file(snapshot: Snapshot) -> Path:
    try:
        checksum = snapshot.remembered_listing(MANIFEST_PATH).get(MANIFEST_PATH)
    except UnreachableError:
        # Another program filled the cache, as `hf download` does ahead of a job without network.
        if cached := snapshot.cached(MANIFEST_PATH):
            return cached
        raise
    if not checksum:
        raise UnfinishedError(
            f"{snapshot.address()} is not a finished tokenmill dataset, as it has no "
            f"{MANIFEST_PATH}; check the name and the revision"
        )
    return snapshot.fetch(MANIFEST_PATH, checksum)
