"""Runs a step only if no earlier run, finished or not, has left its result whole."""

import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar, cast

import msgspec

from tokenmill.build.step import Context, Made, Step
from tokenmill.build.workspace import Workspace
from tokenmill.dataset.manifest import StepRecord
from tokenmill.errors import TokenmillError
from tokenmill.runtime import files
from tokenmill.runtime.record import FileRecord
from tokenmill.runtime.resources import Runtime
from tokenmill.runtime.threads import Background, run_in_order
from tokenmill.sources.blobs import digest_of

T = TypeVar("T")
# No manifest lists a temporary file, so it gets an XXH3, several times as quick as SHA-256.
_FileHash = FileRecord | str


@dataclass(frozen=True)
class _Finished(Generic[T]):
    """What is kept of a step whose files are written and hashed."""

    key: str
    files: Mapping[str, _FileHash]
    record: T


def _xxh3(path: Path) -> str:
    with path.open("rb") as file:
        return digest_of(file)


def _is_whole(path: Path, expected: _FileHash) -> bool:
    if isinstance(expected, FileRecord):
        return expected.matches(path)
    return path.is_file() and _xxh3(path) == expected


class Runner:
    def __init__(self, space: Workspace, runtime: Runtime) -> None:
        self.reused: list[str] = []
        self._space, self._runtime = space, runtime
        self._results: dict[Step[Any], Made[Any]] = {}
        self._places: dict[str, Path] = {}
        self._temporary: set[str] = set()
        self._keys: dict[str, Callable[[], str]] = {}  # this and the next: by the step's name
        self._finished: dict[str, Callable[[], _Finished[Any]]] = {}  # each waits for the hashing

    def locate(self, path: str) -> Path:
        return self._places[path]

    def result(self, step: Step[T]) -> Made[T]:
        """Reuses the step or runs it, and only in that case the steps that it needs."""
        if not self.reuse(step):
            self._results[step] = self._run(step)
        if step.kind.is_temporary and step.name in self._finished:
            self._temporary.add(step.name)
        return self._results[step]

    def reuse(self, step: Step[Any]) -> bool:
        """Takes over an earlier run's result, if it has the same key and its files are whole."""
        for finished in () if step in self._results else self._earlier(step):
            if finished.key == step.key(self._runtime) and self._take_over(step.name, finished):
                self._results[step] = Made(finished.record, list(finished.files))
                break
        return step in self._results

    def keep(self, names: Iterable[str]) -> bool:
        """Takes over steps as the last manifest lists them, if their files are whole."""
        return all(self._take_over(name, self._as_listed(name, None)) for name in names)

    def release(self) -> None:
        """Deletes the files of the temporary steps so far, once what was made of them is whole."""
        for name in self._temporary:
            self.wait_for_hashes()
            for path in self._finished.pop(name)().files:
                self._places.pop(path).unlink()
            self._note_path(name).unlink(missing_ok=True)
        self._temporary.clear()

    def discard_staged(self) -> None:
        """Makes the next run redo all that this one and any unfinished one before it made."""
        self.wait_for_hashes()
        shutil.rmtree(self._space.stage, ignore_errors=True)

    def wait_for_hashes(self) -> None:
        """A step is noted only once it is hashed, so a failed build calls this to keep its work."""
        for hashing in self._finished.values():
            with suppress(OSError, TokenmillError):
                hashing()

    def keys(self) -> dict[str, str]:
        """Of the steps so far, without waiting for their files to be hashed."""
        return {name: self._keys[name]() for name in self._lasting()}

    def records(self) -> tuple[dict[str, StepRecord], dict[str, FileRecord]]:
        """The manifest's `steps` and `files`, once all hashing has ended."""
        done = {name: self._finished[name]() for name in self._lasting()}
        steps = {name: StepRecord(step.key, list(step.files)) for name, step in done.items()}
        listed = dict(sorted(item for step in done.values() for item in step.files.items()))
        return steps, cast(dict[str, FileRecord], listed)

    def _lasting(self) -> list[str]:
        return sorted(self._finished.keys() - self._temporary)

    def _run(self, step: Step[T]) -> Made[T]:
        def key() -> str:
            return step.key(self._runtime)

        def journal() -> Path:
            return self._space.work / f"{key()}.journal"

        arguments = {name: self._resolved(value) for name, value in step.arguments.items()}
        self._note_path(step.name).unlink(missing_ok=True)
        listed = self._listed(step)
        context = Context(
            step.name,
            self._runtime,
            self._space.stage,
            self.locate,
            journal,
            key_without=partial(step.key_without, self._runtime),
            output=self._space.output,
            earlier=listed and listed.record,
        )
        made = step.kind.function(context, **arguments)
        if step.kind.record_type is not None:
            self._places |= {path: self._space.stage / path for path in made.files}
            self._keys[step.name] = key
            # The key too waits until now, so that a first build hashes its sources in passing.
            self._finished[step.name] = Background(lambda: self._note(step, key, made)).result
        return made

    def _resolved(self, argument: Any) -> Any:
        if isinstance(argument, dict) and isinstance(next(iter(argument.values()), None), Step):
            return {name: self.result(step) for name, step in argument.items()}
        return self.result(argument) if isinstance(argument, Step) else argument

    def _note_path(self, name: str) -> Path:
        return self._space.work / "steps" / f"{name}.json"

    def _note(self, step: Step[T], key: Callable[[], str], made: Made[T]) -> _Finished[T]:
        made.write_later()
        made.write_later = lambda: None  # lets go of what it held
        records: list[_FileHash] = []
        hash_of: Callable[[Path], _FileHash] = _xxh3 if step.kind.is_temporary else FileRecord.of
        places = [self._space.stage / path for path in made.files]
        run_in_order(places, hash_of, records.append, min(self._runtime.workers, len(places)))
        finished = _Finished(key(), dict(zip(made.files, records, strict=True)), made.record)
        with files.writing(self._note_path(step.name)) as unfinished:
            unfinished.write_bytes(msgspec.json.encode(finished))
        return finished

    def _earlier(self, step: Step[T]) -> Iterator[_Finished[T]]:
        """The step as the last manifest lists it, and as an unfinished run noted it."""
        if step.kind.record_type is None:
            return
        if listed := self._listed(step):
            yield listed
        kind = _Finished[step.kind.record_type]  # type: ignore[name-defined]
        with suppress(FileNotFoundError, msgspec.DecodeError, UnicodeError):  # none, or a torn one
            yield msgspec.json.decode(self._note_path(step.name).read_bytes(), type=kind)

    def _listed(self, step: Step[T]) -> _Finished[T] | None:
        if (manifest := self._space.previous) and step.recorded:
            with suppress(KeyError):  # that build had no such step
                return self._as_listed(step.name, step.recorded(manifest))
        return None

    def _as_listed(self, name: str, record: T) -> _Finished[T]:
        manifest = self._space.previous
        assert manifest
        listed = manifest.steps[name]
        return _Finished(listed.key, {path: manifest.files[path] for path in listed.files}, record)

    def _take_over(self, name: str, finished: _Finished[Any]) -> bool:
        if (places := self._find(finished.files)) is None:
            return False
        self._keys[name], self._finished[name] = lambda: finished.key, lambda: finished
        self._places |= places
        self.reused.append(name)
        return True

    def _find(self, wanted: Mapping[str, _FileHash]) -> dict[str, Path] | None:
        """Where the files are whole. After a kill, some may be in place and some still staged."""

        def find(path: str) -> Path | None:
            places = (folder / path for folder in (self._space.output, self._space.stage))
            return next((place for place in places if _is_whole(place, wanted[path])), None)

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
