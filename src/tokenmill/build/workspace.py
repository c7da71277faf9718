"""The output folder during a build.

New files are made in `.tokenmill/` inside it, and are moved into place only when all are ready.
So the folder holds the old dataset, or the new one, or for a moment no manifest at all. After a
finished build, only the results of its steps stay in `.tokenmill/`.
"""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

import msgspec

from tokenmill import limits
from tokenmill.build import saved_recipe
from tokenmill.build.store import ResultStore
from tokenmill.corpus.corpus import Corpus
from tokenmill.dataset import manifest
from tokenmill.dataset.manifest import Manifest, NewerFormatError, read_manifest
from tokenmill.errors import InputError
from tokenmill.runtime import files, workdir
from tokenmill.runtime.progress import Reporter
from tokenmill.runtime.record import Record

REPLACED_TOKENIZERS = ".replaced-tokenizers"
_WORTH_KEEPING_SECONDS = 60
_RESULTS = "steps"
_CARD = "README.md"


class _Claims(Record, frozen=True):
    """What builds have written in the folder, for the moment in which no manifest lists it."""

    files: list[str]
    cards: list[str]  # the SHA-256 of each README.md


class Workspace:
    def __init__(self, output: Path) -> None:
        self.output = output
        self.work = output / ".tokenmill"
        self.stage = self.work / "stage"  # laid out like the dataset
        self.scratch = self.work / "scratch"
        self._claims_path = self.work / "claims.json"
        self._set_aside = self.work / "previous.json"
        self.previous: Manifest | None = None
        self._owns: Callable[[str], bool] = lambda path: False
        self._listed: set[str] = set()
        self._cards: set[str] = set()

    @cached_property
    def results(self) -> ResultStore:
        return ResultStore(self.work / _RESULTS)

    def find_own_files(self) -> None:
        """Learns which of the folder's files are ours, and refuses a folder that is not."""
        for path in (self.output / manifest.PATH, self._set_aside):
            try:
                self.previous = self.previous or read_manifest(path)
            except NewerFormatError:
                raise
            except InputError:
                continue
        if self.previous:
            self._claim(self.previous)
        with suppress(InputError, msgspec.ValidationError):
            tree = files.read_tree(self._claims_path, limits.MANIFEST_BYTES)
            claims = msgspec.convert(tree, _Claims)
            self._listed.update(filter(manifest.is_dataset_path, claims.files))
            self._cards.update(claims.cards)
        stored_recipe = self.output / saved_recipe.PATH
        if self._listed:
            self._owns = self._listed.__contains__
        elif stored_recipe.is_file() and stored_recipe.read_bytes().startswith(
            saved_recipe.HEADER.encode()
        ):
            self._owns = lambda path: True  # our dataset, with its manifest lost
        elif foreign := sorted(path.name for path in self.output.iterdir() if path.name[0] != "."):
            raise InputError(
                f"{self.output} holds files that tokenmill did not write, such as {foreign[0]}; "
                "choose a new or empty folder"
            )

    def _claim(self, built: Manifest) -> None:
        self._listed.update(built.files)
        if card := built.files.get(_CARD):
            self._cards.add(card.sha256)

    def check_apart(self, text: Corpus) -> None:
        inside = os.path.join(os.path.abspath(self.output), "")
        for source in text.sources:
            if any(file.blob.name.startswith(inside) for file in source.files):
                raise InputError(
                    f"the source {source.label} lies inside the output folder; keep the two apart"
                )

    def keep_replaced_tokenizers(self, new: Manifest, reporter: Reporter) -> dict[str, Path]:
        """Copies each tokenizer that a corpus is about to lose. Gives the copies, by its folder."""
        if not (old := self.previous):
            return {}
        copies = {}
        for name in sorted(old.corpora.keys() & new.corpora.keys()):
            before, after = (built.tokenizer_of(built.corpora[name]) for built in (old, new))
            if old.meaning_of_ids(before) == new.meaning_of_ids(after):
                continue
            if copy := self._copy_tokenizer(old, before):
                copies[before] = copy
            if not new.tokenizers[after].extension:
                is_trained = new.tokenizers[after].training is not None
                reporter.notice(
                    f"{before} is replaced, so every id has changed, and a model trained on the "
                    "earlier arrays no longer matches"
                    + "; --tokenizer-train keeps it as text is added"
                    * is_trained
                )
        return copies

    def _copy_tokenizer(self, old: Manifest, folder: str) -> Path | None:
        main_file = old.files[f"{folder}/tokenizer.json"]
        copy = self.output / REPLACED_TOKENIZERS / f"{Path(folder).name}-{main_file.sha256[:8]}"
        if not copy.exists():
            if not main_file.matches(self.output / folder / "tokenizer.json"):
                return None
            copy.parent.mkdir(exist_ok=True)
            shutil.copytree(self.output / folder, self.scratch / copy.name).rename(copy)
        return copy

    def staged(self, path: str) -> Path:
        (self.stage / path).parent.mkdir(parents=True, exist_ok=True)
        return self.stage / path

    def commit(self, new: Manifest, locate: Callable[[str], Path], reporter: Reporter) -> bool:
        """Moves the staged files into place. Returns whether anything changed."""
        final, content = self.output / manifest.PATH, new.to_bytes()
        moving = [
            path
            for path, record in new.files.items()
            if locate(path) != self.output / path and not record.matches(self.output / path)
        ]
        if (
            not moving
            and self._listed <= set(new.files)
            and final.is_file()
            and final.read_bytes() == content
        ):
            return False
        for path in moving:
            if os.path.lexists(self.output / path) and not self._owns(path):
                raise InputError(
                    f"{self.output / path} is in the way, and tokenmill did not write it; move it"
                )
        if _CARD in moving:
            self._keep_edited_card(locate(_CARD), reporter)

        self._claim(new)
        claims = _Claims(sorted(self._listed), sorted(self._cards))
        _write_durably(self._claims_path, msgspec.json.encode(claims))
        if final.exists():
            final.replace(self._set_aside)
        for path in moving:
            # Renamed over another, a file is first written out on ext4, and the run waits for it.
            if (self.output / path).is_file():
                (self.output / path).unlink()
            files.install(locate(path), self.output / path, replace=True)
        for path in self._listed - set(new.files):
            (self.output / path).unlink(missing_ok=True)
            with suppress(OSError):
                for folder in Path(path).parents[:-1]:
                    (self.output / folder).rmdir()
        _write_durably(self.work / "manifest.json", content)
        (self.work / "manifest.json").replace(final)
        return True

    def _keep_edited_card(self, new: Path, reporter: Reporter) -> None:
        card = self.output / _CARD
        if not card.is_file() or files.sha256(card) in self._cards:
            return
        if not new.read_bytes().startswith(card.read_bytes().rstrip(b"\0")):  # not merely torn
            kept = self.output / f"README.edited-{files.sha256(card)[:8]}.md"
            card.replace(kept)
            reporter.notice(
                f"README.md had been edited, and is kept as {kept}; the card's text comes from the "
                "recipe"
            )


def _write_durably(path: Path, content: bytes) -> None:
    with files.writing(path) as partial, partial.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def open_workspace(output: Path) -> Iterator[Workspace]:
    """Holds the folder. If the build fails, its finished work stays for the rerun."""
    space = Workspace(output)
    began = time.monotonic()
    with workdir.locked(space.work, output):
        is_resumed = space.stage.exists()
        try:
            space.find_own_files()
            shutil.rmtree(space.scratch, ignore_errors=True)
            space.scratch.mkdir(exist_ok=True)
            yield space
        except InputError:
            if not is_resumed and time.monotonic() - began < _WORTH_KEEPING_SECONDS:
                space.results.forget_added()
                workdir.clear(space.work, but=_RESULTS)
            raise
        finally:
            shutil.rmtree(space.scratch, ignore_errors=True)
        workdir.clear(space.work, but=_RESULTS)
