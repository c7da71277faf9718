"""The files of a model on the Hub. Only downloads are needed, which every mirror serves."""

from contextlib import suppress
from pathlib import Path

from huggingface_hub import HfApi, constants, errors, try_to_load_from_cache

from tokenmill.errors import TokenmillError
from tokenmill.hub.address import check_revision
from tokenmill.hub.client import ask, session
from tokenmill.hub.snapshot import download_if_present
from tokenmill.runtime.progress import Reporter


class ModelRepository:
    """`ORG/MODEL[@REVISION]`. The first file that is found fixes the commit for the others."""

    def __init__(self, address: str) -> None:
        self._address = address
        self._id, _, revision = address.partition("@")
        check_revision(revision)
        self._revision = revision or constants.DEFAULT_REVISION
        self._snapshot: Path | None = None  # that commit's folder in the client's cache
        self._absent: set[str] = set()

    def find(self, name: str) -> Path | None:
        """A file, or a folder if the name ends in a slash. None if the repository lacks it."""
        if name.endswith("/"):
            return self._folder(name)
        if self._snapshot and (cached := self._cached(name, self._snapshot.name)):
            return Path(cached) if isinstance(cached, str) else None
        path = ask(self._address, lambda: self._download(name), Reporter())
        if path is None:
            self._absent.add(name)
        else:
            snapshot = path.parents[name.count("/")]
            if self._snapshot not in (None, snapshot):
                raise TokenmillError(f"{self._address} changed while it was being read; rerun")
            self._snapshot = snapshot
        self._mark_absent()
        return path

    def _cached(self, name: str, revision: str) -> object:
        """The cached file's path, another true value if it is known to be absent, or else None."""
        return try_to_load_from_cache(self._id, name, revision=revision)

    def _download(self, name: str) -> Path | None:
        try:
            return download_if_present(self._id, name, lambda done: None, revision=self._revision)
        except errors.LocalEntryNotFoundError as error:
            # A mirror's 404 lacks the Hub's error code, so the client takes it for a failure.
            response = getattr(error.__cause__, "response", None)
            if getattr(response, "status_code", None) == 404 or self._cached(name, self._revision):
                return None
            # Other programs fill the cache without marking what is absent. One that fetched the
            # tokenizer's config has fetched the whole tokenizer.
            if constants.HF_HUB_OFFLINE and self._cached("tokenizer_config.json", self._revision):
                return None
            raise

    def _mark_absent(self) -> None:
        """Leaves the client's own marks, so that a later run needs no network."""
        while self._snapshot and self._absent:
            mark = (
                self._snapshot.parents[1] / ".no_exist" / self._snapshot.name / self._absent.pop()
            )
            with suppress(OSError):  # The cache may be read-only.
                mark.parent.mkdir(parents=True, exist_ok=True)
                mark.touch()

    def _folder(self, name: str) -> Path | None:
        """Where the repository cannot be listed, the folder holds what the cache has of it."""
        listed = None
        with suppress(TokenmillError), session(self._address, Reporter()):
            listed = HfApi().model_info(self._id, revision=self._revision).siblings
        for file in listed or ():
            if file.rfilename.startswith(name):
                self.find(file.rfilename)
        folder = self._snapshot and self._snapshot / name
        return folder if folder and folder.is_dir() else None
