"""Published datasets and tokenizers."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from huggingface_hub import try_to_load_from_cache

from tokenmill import manifest
from tokenmill.errors import InputError
from tokenmill.hub.address import parse
from tokenmill.hub.cache import Blob
from tokenmill.hub.client import UnreachableError, ask
from tokenmill.hub.revisions import resolve
from tokenmill.hub.snapshot import Snapshot, download_if_present
from tokenmill.manifest import Manifest, UnfinishedError
from tokenmill.runtime.progress import Reporter


class Published(NamedTuple):
    manifest: Manifest
    locate: Callable[[str], Path]  # fetches and checks a file when it is first asked for


def open_published(
    location: str, revision: str | None = None, reporter: Reporter | None = None
) -> Published:
    """A dataset at one commit."""
    address = parse(location, revision)
    if address.path_in_repo:
        raise InputError(f"{location} names a path in a dataset; leave out {address.path_in_repo}")
    snapshot = Snapshot.pin(address, reporter or Reporter())
    manifest_file = _manifest_file(snapshot)
    published = manifest.read_manifest(manifest_file)

    def locate(path: str) -> Path:
        if path == manifest.PATH:
            return manifest_file
        if not (record := published.files.get(path)):
            raise InputError(f"{location} has no file {path}; check the name")
        return snapshot.fetch(path, Blob(record.bytes, record.sha256))

    return Published(published, locate)


def _manifest_file(snapshot: Snapshot) -> Path:
    try:
        blob = snapshot.remembered_listing(manifest.PATH).get(manifest.PATH)
    except UnreachableError:
        # Another program filled the cache, as `hf download` does ahead of a job without network.
        if cached := snapshot.cached(manifest.PATH):
            return cached
        raise
    if not blob:
        raise UnfinishedError(
            f"{snapshot.address()} is not a finished tokenmill dataset, as it has no "
            f"{manifest.PATH}; check the name and the revision"
        )
    return snapshot.fetch(manifest.PATH, blob)


def model_file(repo_id: str, name: str) -> Path | None:
    """A file of the model repository `ORG/NAME[@REVISION]`, or None if it has no such file."""
    model, _, revision = repo_id.partition("@")
    commit = resolve(repo_id, model, "model", revision or None, Reporter())

    def call() -> Path | None:
        if cached := try_to_load_from_cache(model, name, revision=commit):
            return Path(cached) if isinstance(cached, str) else None  # known to be absent
        return download_if_present(model, name, lambda done: None, revision=commit)

    return ask(repo_id, call, Reporter())
