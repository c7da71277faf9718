"""A dataset's manifest together with its files, wherever they are."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tokenmill import manifest
from tokenmill.errors import InputError, nearest
from tokenmill.manifest import CorpusRecord, Manifest, read_manifest


class UnfinishedError(InputError):
    """A folder has no manifest."""


@dataclass(frozen=True)
class Dataset:
    manifest: Manifest
    locate: Callable[[str], Path]  # from a path in `manifest.files` to that file on this machine

    @classmethod
    def in_folder(cls, folder: Path) -> "Dataset":
        if not folder.is_dir():
            raise InputError(f"{folder}: no such folder")
        if not (folder / manifest.PATH).exists():
            raise UnfinishedError(
                f"{folder} is not a finished build, as it has no {manifest.PATH}; "
                "run `tokenmill build` to finish it"
            )
        return cls(read_manifest(folder / manifest.PATH), folder.joinpath)

    def corpus(self, name: str) -> CorpusRecord:
        if name not in self.manifest.corpora:
            raise InputError(f"no corpus is named {name!r}; {nearest(name, self.manifest.corpora)}")
        return self.manifest.corpora[name]
