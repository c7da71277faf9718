"""Runs a step only if no earlier run, finished or not, has left its result whole."""

import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec
import xxhash

from tokenmill import files
from tokenmill.build.workspace import Workspace
from tokenmill.errors import TokenmillError
from tokenmill.manifest import FORMAT_VERSION, FileRecord, StepRecord
from tokenmill.parallel import Background, run_in_order
from tokenmill.runtime import Runtime

T = TypeVar("T")


def key_of(*inputs: object) -> str:
    return xxhash.xxh3_128_hexdigest(msgspec.json.encode([FORMAT_VERSION, *inputs]))


@dataclass(frozen=True)
class _Done(Generic[T]):
    key: str
    files: dict[str, FileRecord]
    result: T


class Steps:
    def __init__(self, space: Workspace, runtime: Runtime) -> None:
        self.reused: list[str] = []
        self._space, self._runtime = space, runtime
        self._keys: dict[str, Callable[[], str]] = {}
        self._places: dict[str, Path] = {}
        self._done: dict[str, Callable[[], _Done[Any]]] = {}

    def locate(self, path: str) -> Path:
        return self._places[path]

    def run(
        self,
        name: str,
        key: Callable[[], str],
        kind: type[T],
        previous: T | None,
        make: Callable[[], tuple[T, Iterable[str]]],
        finish: Callable[[], None] = lambda: None,
    ) -> T:
        """`make` stages its files, and gives its result and their paths. `finish` may write
        them later, on a spare thread, in which case `wait` for the step before reading them.

        `previous` is the result as the last manifest has it. `key` may have to read the sources,
        so in a first build it is called only afterwards, on a spare thread, with the hashing.
        """
        self._keys[name] = key
        if done := self._reuse(name, key, kind, previous):
            return done.result
        self._note_path(name).unlink(missing_ok=True)
        result, made = make()
        paths = list(made)
        self._places |= {path: self._space.stage / path for path in paths}

        def conclude() -> _Done[T]:
            finish()
            return self._note(name, key(), paths, result)

        self._done[name] = Background(conclude).result
        return result

    def reuse(self, name: str, key: str) -> bool:
        """Takes over a step whose files are its only result, if they are whole."""
        return self._reuse(name, lambda: key, bool, True) is not None

    def _reuse(
        self, name: str, key: Callable[[], str], kind: type[T], previous: T | None
    ) -> _Done[T] | None:
        for done in self._candidates(name, kind, previous):
            if done.key == key() and (places := self._find(done.files)) is not None:
                break
        else:
            return None
        self._keys[name], self._done[name] = key, lambda: done
        self._places |= places
        self.reused.append(name)
        return done

    def keep(self, corpus: str) -> bool:
        """Takes over a corpus's steps from the last manifest, if their files are whole."""
        steps = self._space.previous.steps if self._space.previous else {}
        own = [name for name in steps if name.split()[1:2] == [corpus]]
        return all(self.reuse(name, steps[name].key) for name in own)

    def wait(self, name: str) -> None:
        self._done[name]()

    def discard(self, name: str) -> None:
        """Deletes the files of a step, if it ran, that only served to resume from."""
        if name in self._done:
            paths = self._done.pop(name)().files
            self._note_path(name).unlink(missing_ok=True)
            for path in paths:
                self._places.pop(path).unlink()

    def distrust(self) -> None:
        """Makes the next run redo all that is staged."""
        self.settle()
        shutil.rmtree(self._space.stage, ignore_errors=True)

    def settle(self) -> None:
        """Lets the hashing end, so that a failed build keeps its finished steps."""
        for hashing in self._done.values():
            with suppress(OSError, TokenmillError):
                hashing()

    def keys(self, *kinds: str) -> dict[str, str]:
        return {name: self._keys[name]() for name in sorted(self._done) if name.split()[0] in kinds}

    def records(self) -> tuple[dict[str, StepRecord], dict[str, FileRecord]]:
        """The manifest's `steps` and `files`, once all hashing has ended."""
        done = {name: self._done[name]() for name in sorted(self._done)}
        steps = {name: StepRecord(step.key, list(step.files)) for name, step in done.items()}
        return steps, dict(sorted(item for step in done.values() for item in step.files.items()))

    def _note_path(self, name: str) -> Path:
        return self._space.work / "steps" / f"{name}.json"

    def _candidates(self, name: str, kind: type[T], previous: T | None) -> Iterable[_Done[T]]:
        manifest = self._space.previous
        if manifest and name in manifest.steps and previous is not None:
            step = manifest.steps[name]
            yield _Done(step.key, {path: manifest.files[path] for path in step.files}, previous)
        try:
            note = msgspec.json.decode(self._note_path(name).read_bytes(), type=_Done[kind])  # type: ignore[valid-type]
        except (FileNotFoundError, msgspec.DecodeError, UnicodeError):  # none, or a torn one
            return
        yield note

    def _find(self, wanted: dict[str, FileRecord]) -> dict[str, Path] | None:
        """Where the files are whole. A kill while they were being moved leaves some in each."""

        def find(path: str) -> Path | None:
            places = (folder / path for folder in (self._space.output, self._space.stage))
            return next((place for place in places if wanted[path].matches(place)), None)

        found: list[Path | None] = []
        run_in_order(wanted, find, found.append, min(self._runtime.workers, len(wanted)))
        places = {path: place for path, place in zip(wanted, found, strict=True) if place}
        if len(places) < len(wanted):
            return None
        # A tokenizer is read as a folder, so its files must lie together.
        if any(place.is_relative_to(self._space.stage) for place in places.values()):
            for path, place in places.items():
                if path.startswith("tokenizer/") and place != self._space.stage / path:
                    places[path] = shutil.copyfile(place, self._space.staged(path))
        return places

    def _note(self, name: str, key: str, paths: list[str], result: T) -> _Done[T]:
        records: list[FileRecord] = []
        places = [self._space.stage / path for path in paths]
        run_in_order(places, FileRecord.of, records.append, min(self._runtime.workers, len(paths)))
        done = _Done(key, dict(zip(paths, records, strict=True)), result)
        with files.writing(self._note_path(name)) as partial:
            partial.write_bytes(msgspec.json.encode(done))
        return done
