"""One commit of a dataset repository: its listing, and its files fetched and checked."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec
from huggingface_hub import HfApi, constants, try_to_load_from_cache
from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError
from huggingface_hub.hf_api import RepoFile, RepoFolder
from huggingface_hub.utils.tqdm import tqdm

from tokenmill.errors import VerificationError
from tokenmill.hub import cache, compat
from tokenmill.hub.address import PREFIX, Address
from tokenmill.hub.cache import Checksum
from tokenmill.hub.client import UnreachableError, ask
from tokenmill.hub.revisions import resolve
from tokenmill.runtime import files
from tokenmill.runtime.progress import Advance, Reporter

_LONG_DOWNLOAD = 1_000_000  # bytes from which a download gets a progress bar


@dataclass(frozen=True)
class Snapshot:
    repo_id: str
    commit: str
    reporter: Reporter

    @classmethod
    def pin(cls, address: Address, reporter: Reporter) -> "Snapshot":
        commit = resolve(str(address), address.id, "dataset", address.revision, reporter)
        return cls(address.id, commit, reporter)

    def address(self, path: str = "") -> str:
        return f"{PREFIX}{self.repo_id}@{self.commit}/{path}".removesuffix("/")

    def listing(self, path: str = "") -> dict[str, Checksum]:
        """The file at `path`, or all the files below it."""

        def entries() -> Iterable[RepoFile | RepoFolder]:
            api = HfApi()
            if path:
                found = api.get_paths_info(
                    self.repo_id, path, repo_type="dataset", revision=self.commit
                )
                if not any(isinstance(entry, RepoFolder) for entry in found):
                    return found
            return api.list_repo_tree(
                self.repo_id, path, recursive=True, repo_type="dataset", revision=self.commit
            )

        return ask(
            self.address(path),
            lambda: {
                file.path: _checksum(file) for file in entries() if isinstance(file, RepoFile)
            },
            self.reporter,
        )

    def remembered_listing(self, path: str) -> dict[str, Checksum]:
        """The same, asked for only once: a commit never changes."""
        key = f"listing {self.address(path)}"
        with suppress(msgspec.DecodeError, UnicodeError):
            return msgspec.json.decode(cache.recall(key), type=dict[str, Checksum])
        listing = self.listing(path)
        # A gated repository may mask its hashes until its terms are accepted.
        if all(checksum.digest.isalnum() for checksum in listing.values()):
            cache.remember(key, msgspec.json.encode(listing))
        return listing

    def cached(self, path: str) -> Path | None:
        found = try_to_load_from_cache(
            self.repo_id, path, revision=self.commit, repo_type="dataset"
        )
        return Path(found) if isinstance(found, str) else None

    def fetch(self, path: str, checksum: Checksum) -> Path:
        """A file in the client's cache, with the right hash. A damaged copy is replaced."""
        local = self.cached(path) or self.download(path, checksum.size)
        if cache.is_sound(local, checksum):
            return local
        self.reporter.notice(f"the cached copy of {path} has the wrong hash; fetching it again")
        try:
            local = self.download(path, checksum.size, again=True)
        except UnreachableError:
            raise VerificationError(
                f"the cached file {local} is corrupt, and the Hub is out of reach; "
                "rerun online, without HF_HUB_OFFLINE, to fetch it again"
            ) from None
        if cache.is_sound(local, checksum):
            return local
        raise VerificationError(
            f"{self.address(path)} does not match its recorded hash, even when fetched again; "
            "choose another revision, or ask its owner to publish it again"
        )

    def download(
        self, path: str, size: int, *, again: bool = False, cache_dir: Path | None = None
    ) -> Path:
        """A file as it comes, unchecked."""
        files.require_space(cache_dir or Path(constants.HF_HUB_CACHE), size, f"downloading {path}")
        watcher = self.reporter if size >= _LONG_DOWNLOAD else Reporter()

        def call() -> Path | None:
            with watcher.stage(f"fetch {PurePosixPath(path).name}", size) as advance:
                return download_if_present(
                    self.repo_id,
                    path,
                    advance,
                    repo_type="dataset",
                    revision=self.commit,
                    cache_dir=cache_dir,
                    force_download=again,
                )

        if local := ask(self.address(path), call, self.reporter):
            return local
        raise VerificationError(
            f"{self.address(path)} is missing; choose another revision, or ask its owner to "
            "publish it again"
        )


def download_if_present(repo_id: str, path: str, advance: Advance, **options: Any) -> Path | None:
    try:
        return Path(compat.download(repo_id, path, _progress_to(advance), **options))
    except LocalEntryNotFoundError:  # the Hub did not say that the file is absent
        raise
    except EntryNotFoundError:
        return None


def _progress_to(advance: Advance) -> type[tqdm]:
    """A progress bar for the client that draws nothing and counts for us."""

    class Relay(tqdm):
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **{**options, "disable": True})  # type: ignore[no-untyped-call]
            # Xet opens a second bar for the bytes on the wire, named so.
            self.counts = not str(options.get("name")).endswith(".transfer")

        def update(self, n: float | None = 1) -> None:
            if self.counts:
                advance(int(n or 0))

    return Relay


def _checksum(file: RepoFile) -> Checksum:
    # The git hash of a large file is that of its pointer.
    return (
        Checksum(file.size, file.lfs.sha256)
        if file.lfs
        else Checksum(file.size, file.blob_id, True)
    )
