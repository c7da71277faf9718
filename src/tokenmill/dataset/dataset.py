"""A dataset: its manifest and its files, in a folder or on the Hub."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tokenmill import limits
from tokenmill.corpus.splits import TRAIN, VALID
from tokenmill.dataset import manifest
from tokenmill.dataset.manifest import CorpusRecord, Manifest, read_manifest
from tokenmill.errors import InputError, TokenmillError, UnfinishedError, VerificationError, nearest
from tokenmill.runtime.files import read_tree
from tokenmill.runtime.progress import Reporter, reporter_for
from tokenmill.runtime.record import FileRecord
from tokenmill.tokenized.array import TokenArray
from tokenmill.tokenized.npy import NpyFiles
from tokenmill.tokenized.record import ArrayRecord
from tokenmill.tokenizer import loader
from tokenmill.tokenizer.model import Model
from tokenmill.tokenizer.saved_files import FILE_NAMES

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from tokenmill.dataset.examples import Examples
    from tokenmill.tokenized.memory_maps import ShardedTokens
    from tokenmill.tokenized.origins import SourceFile
    from tokenmill.training.api import Tokenizer

Location = str | os.PathLike[str]


@dataclass
class FolderFiles:
    """Finds a dataset's files in its folder, and refuses those that a later build has replaced."""

    folder: Path
    opened: Manifest
    _stamp: tuple[int, int] | None = None  # of the manifest that `_current` was read from
    _current: dict[str, FileRecord] = field(default_factory=dict)

    def locate(self, path: str) -> Path:
        if path in self.opened.files and self._listing().get(path) != self.opened.files[path]:
            raise TokenmillError(
                f"{self.folder / path} has been rebuilt or removed since the dataset was opened; "
                "open the dataset again"
            )
        return self.folder / path

    def _listing(self) -> dict[str, FileRecord]:
        try:
            status = (self.folder / manifest.PATH).stat()
        except FileNotFoundError:  # A build is moving its files into place.
            return {}
        if self._stamp != (stamp := (status.st_ino, status.st_mtime_ns)):
            self._current, self._stamp = read_manifest(self.folder / manifest.PATH).files, stamp
        return self._current


@dataclass(frozen=True, repr=False)
class Dataset:
    manifest: Manifest
    # From a path in `manifest.files` to that file on this machine.
    locate: Callable[[str], Path] = field(compare=False)
    # The tokenizers that are already in memory, by folder.
    models: dict[str, Model] = field(default_factory=dict, compare=False, kw_only=True)

    @classmethod
    def in_folder(cls, folder: Path) -> "Dataset":
        if folder.is_file():
            raise InputError(f"{folder} is a file; name the folder of a built dataset")
        if not folder.is_dir():
            raise InputError(f"{folder}: no such folder")
        if not (folder / manifest.PATH).exists():
            raise UnfinishedError(
                f"{folder} is not a finished build, as it has no {manifest.PATH}; "
                "run `tokenmill build` to finish it"
            )
        built = read_manifest(folder / manifest.PATH)
        return cls(built, FolderFiles(folder.absolute(), built).locate)

    @property
    def splits(self) -> dict[str, list[str]]:
        """The names of each corpus's arrays."""
        return {name: list(corpus.arrays) for name, corpus in self.manifest.corpora.items()}

    def array(self, name: str | None = None, split: str = TRAIN) -> TokenArray:
        """A corpus's split. The name may be left out where there is one corpus, or one mixture."""
        record = self.array_record(name, split)
        array = TokenArray.open(record, self.locate, partial(self.source_files, record))
        _check_length(array.id_files, record)
        return array

    def examples(
        self, name: str | None = None, split: str = TRAIN, *, length: int | None = None
    ) -> "Examples":
        """A split for HF's `Trainer`: its packed rows, or else windows of `length` tokens."""
        from tokenmill.dataset.examples import Examples
        from tokenmill.dataset.rows import open_rows

        record = self.array_record(name, split)
        ids = self.id_files(record)
        return Examples(open_rows(self.manifest, record, ids, self.locate, "length", length))

    def tokenizer(self, name: str | None = None) -> "Tokenizer":
        """The tokenizer that made a corpus's arrays."""
        from tokenmill.training.api import Tokenizer

        return Tokenizer._of(self.model(self.manifest.tokenizer_of(self.corpus(name))))

    def corpus(self, name: str | None) -> CorpusRecord:
        corpora = self.manifest.corpora
        if name is None:
            whole = [corpus for corpus in corpora.values() if not corpus.part_of]
            if len(whole) != 1:
                raise InputError(f"name one of the dataset's corpora: {', '.join(corpora)}")
            return whole[0]
        if name not in corpora:
            raise InputError(f"no corpus is named {name!r}; {nearest(name, corpora)}")
        return corpora[name]

    def array_record(self, name: str | None, split: str) -> ArrayRecord:
        arrays = self.corpus(name).arrays
        record = arrays.get(split) or arrays.get(VALID if split == "validation" else split)
        if record is None:
            raise InputError(
                f"{name or 'the corpus'} has no split {split!r}; {nearest(split, arrays)}"
            )
        return record

    def source_files(self, record: ArrayRecord) -> "list[SourceFile]":
        """The files that an array's documents came from, as its origins number them."""
        name, split = next((n, s) for n, s, each in self.manifest.arrays() if each is record)
        files = []
        for part in record.shuffle.parts if record.shuffle else [name]:
            corpus = self.corpus(part)
            names = [source.name for source in corpus.sources_of(split)]
            if corpus.file_names:
                listed = read_tree(self.locate(corpus.file_names), limits.MANIFEST_BYTES)
                names = listed.get(split, listed[TRAIN])
            files += [(part, each) for each in names]
        return files

    def id_files(self, record: ArrayRecord) -> NpyFiles:
        """An array's ids alone, so that from the Hub nothing else is fetched."""
        files = NpyFiles([self.locate(path) for path in record.ids])
        _check_length(files, record)
        return files

    def model(self, folder: str) -> Model:
        if folder not in self.models:
            paths = [f"{folder}/{name}" for name in FILE_NAMES if name.startswith("tokenizer")]
            *_, place = (self.locate(path).parent for path in paths)
            self.models[folder] = loader.load(place)
        return self.models[folder]

    def __repr__(self) -> str:
        corpora = (f"{name} ({', '.join(splits)})" for name, splits in self.splits.items())
        return f"<Dataset: {', '.join(corpora)}>"


def _check_length(files: NpyFiles, record: ArrayRecord) -> None:
    if len(files) != record.tokens:
        raise VerificationError(
            f"{record.ids[0]} holds {len(files):,} tokens, not the manifest's {record.tokens:,}; "
            "run `tokenmill verify`"
        )


def is_on_hub(location: Location) -> bool:
    """Whether it has the form of a dataset's address, and names nothing on this machine."""
    if not isinstance(location, str) or os.path.lexists(location):
        return False
    is_repo = re.fullmatch(r"\w[\w.-]*/\w[\w.-]*(@.+)?", location)
    return location.startswith("hf://") or bool(is_repo)


def open_dataset(
    location: Location, *, revision: str | None = None, progress: bool | Reporter = True
) -> Dataset:
    """A built folder or, where there is none of that name, "USER/REPO" on the Hub.

    From the Hub, all files come from one commit, and each is fetched when it is first needed.
    """
    if not isinstance(location, str | os.PathLike):
        raise TypeError(
            f'name a dataset by its folder or "USER/REPO", not {type(location).__name__}'
        )
    if is_on_hub(location):
        from tokenmill.hub.published import PublishedDataset

        published = PublishedDataset(str(location), revision, reporter_for(progress))
        return Dataset(read_manifest(published.manifest_file), published.locate)
    if revision is not None:
        raise InputError(f"{location} is a folder, which has no revisions")
    return Dataset.in_folder(Path(location).expanduser())


def load_tokens(
    location: Location,
    name: str,
    split: str = TRAIN,
    *,
    revision: str | None = None,
    progress: bool = True,
) -> "NDArray[Any] | ShardedTokens":
    """A corpus's tokens as a read-only memory map, from a folder or from "USER/REPO" on the Hub."""
    from tokenmill.tokenized.memory_maps import map_files

    dataset = open_dataset(location, revision=revision, progress=progress)
    return map_files(dataset.id_files(dataset.array_record(name, split)))
