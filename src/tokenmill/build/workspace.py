"""The output folder during a build.

New files are made in `.tokenmill/` inside it, and are moved into place only when all are ready.
So the folder holds the old dataset, or the new one, or for a moment no manifest at all.
"""

import json
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tokenmill import limits
from tokenmill.build import recipe
from tokenmill.dataset import manifest
from tokenmill.dataset.manifest import Manifest, NewerFormatError, read_manifest
from tokenmill.errors import InputError
from tokenmill.runtime import files, workdir
from tokenmill.runtime.progress import Reporter

_WORTH_KEEPING_SECONDS = 60


class Workspace:
    def __init__(self, output: Path) -> None:
        self.output = output
        self.work = output / ".tokenmill"
        self.stage = self.work / "stage"  # laid out like the dataset
        self.scratch = self.work / "scratch"
        self._own_files_path = self.work / "claims.json"  # lists our files while no manifest does
        self._set_aside = self.work / "previous.json"
        self.previous: Manifest | None = None
        self._owns: Callable[[str], bool] = lambda path: False
        self._listed: set[str] = set()

    def find_own_files(self) -> None:
        """Learns which of the folder's files are ours, and refuses a folder that is not."""
        for path in (self.output / manifest.PATH, self._set_aside):
            try:
                self.previous = self.previous or read_manifest(path)
            except NewerFormatError:
                raise
            except InputError:
                continue
        self._listed = set(self.previous.files) if self.previous else set()
        with suppress(InputError):
            listed = files.read_tree(self._own_files_path, limits.MANIFEST_BYTES)
            self._listed |= {path for path in listed if manifest.is_dataset_path(path)}
        stored_recipe = self.output / recipe.PATH
        if self._listed:
            self._owns = self._listed.__contains__
        elif stored_recipe.is_file() and stored_recipe.read_bytes().startswith(
            recipe.HEADER.encode()
        ):
            self._owns = lambda path: True  # our dataset, with its manifest lost
        elif foreign := sorted(path.name for path in self.output.iterdir() if path.name[0] != "."):
            raise InputError(
                f"{self.output} holds files that tokenmill did not write, such as {foreign[0]}; "
                "choose a new or empty folder"
            )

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
        if "README.md" in moving:
            self._keep_edited_card(locate("README.md"), reporter)

        _write_durably(
            self._own_files_path, json.dumps(sorted(self._listed | set(new.files))).encode()
        )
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
        card = self.output / "README.md"
        record = self.previous and self.previous.files.get("README.md")
        if not record or not card.is_file() or record.matches(card):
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
    is_fresh, began = not space.work.exists(), time.monotonic()
    with workdir.locked(space.work, output):
        try:
            space.find_own_files()
            shutil.rmtree(space.scratch, ignore_errors=True)
            space.scratch.mkdir(exist_ok=True)
            yield space
        except InputError:
            if is_fresh and time.monotonic() - began < _WORTH_KEEPING_SECONDS:
                workdir.clear(space.work)
            raise
        finally:
            shutil.rmtree(space.scratch, ignore_errors=True)
        workdir.clear(space.work)
