"""Runs a step only if no earlier run, finished or not, has left its result whole."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from tokenmill import _kernel, limits
from tokenmill.build.step import Context, FileHash, Step, StepResult
from tokenmill.build.store import StoredResult
from tokenmill.build.workspace import Workspace
from tokenmill.runtime.record import FileRecord
from tokenmill.runtime.resources import Runtime
from tokenmill.sources.blobs import digest_of


class Runner:
    def __init__(self, space: Workspace, runtime: Runtime) -> None:
        self.reused: list[str] = []  # the names of the steps that an earlier run had done
        self.keys: dict[Step[Any], str] = {}  # under which the steps' results are stored
        self._space, self._runtime = space, runtime
        self._done: set[Step[Any]] = set()
        self._places: dict[str, Path] = {}
        self._background = ThreadPoolExecutor()

    def locate(self, path: str) -> Path:
        return self._places.get(path, self._space.output / path)

    def run(self, steps: Sequence[Step[Any]]) -> None:
        """Even if a step fails, this waits until the results of those before it are stored."""
        lasting = [step for step in steps if not step.kind.is_temporary]
        readers: dict[Step[Any], set[Step[Any]]] = {}
        for step in lasting:
            for temporary in _temporary_inputs(step):
                readers.setdefault(temporary, set()).add(step)
        with self._background:
            for step in lasting:
                self._release(readers)
                self._provide(step)
        for step in steps:
            if step in self._done and step.kind.record_type:
                step.hashes.result()  # An error of the spare thread is raised here.

    def _provide(self, step: Step[Any]) -> None:
        """Reuses the step or runs it, and only in that case the temporary steps that it needs."""
        if step in self._done:
            return
        if not (step.kind.record_type and self._reuse(step)):
            for needed in step.inputs:
                self._provide(needed)
            self._run(step)
        self._done.add(step)

    def _release(self, readers: dict[Step[Any], set[Step[Any]]]) -> None:
        """Deletes a temporary step's files, once all that was made of them is stored."""
        for step in self._done.intersection(readers):
            if all(each in self.keys for each in (step, *readers[step])):
                del readers[step]
                for path in step.files:
                    self._places.pop(path).unlink()

    def _run(self, step: Step[Any]) -> None:
        space, runtime = self._space, self._runtime
        if runtime.budget < limits.GIB:  # A step counts on all of it. Under more, reuse is quicker.
            _kernel.release_memory()
        built = space.previous.files if space.previous else {}
        earlier = (
            stored.record
            for stored in space.results.earlier(step)
            if stored.files.items() <= built.items()
        )
        context = Context(
            step.name,
            runtime,
            space.stage,
            space.staged,
            self.locate,
            journal=lambda: space.work / f"{step.key(runtime)}.journal",
            key_without=partial(step.key_without, runtime),
            output=space.output,
            earlier=next(earlier, None),
        )
        step.result = step.kind.function(context, **step.arguments)
        if step.kind.record_type:
            self._places |= {path: space.stage / path for path in step.files}
            step.hashes = self._background.submit(self._store, step)

    def _store(self, step: Step[Any]) -> Mapping[str, FileHash]:
        step.result.write_later()
        step.result.write_later = lambda: None  # This lets go of all that it held.
        hash_of: Callable[[Path], FileHash] = _xxh3 if step.kind.is_temporary else FileRecord.of
        hashes = self._for_each(step.files, lambda path: hash_of(self._space.stage / path))
        # The key too waits until now, so that a first build hashes its sources in passing.
        key = step.key(self._runtime)
        self._space.results.add(StoredResult(step.name, key, hashes, step.record))
        self.keys[step] = key
        return hashes

    def _reuse(self, step: Step[Any]) -> bool:
        """Takes over an earlier run's result, if it has the same key and its files are whole."""
        earlier = {stored.key: stored for stored in self._space.results.earlier(step)}
        if not earlier:
            return False
        keys = [step.key_for({**step.arguments, **a}, self._runtime) for a in step.alternatives]
        for stored in filter(None, map(earlier.get, [*keys, step.key(self._runtime)])):
            if self._take_over(stored.files):
                step.result = StepResult(stored.record, list(stored.files))
                step.hashes = self._background.submit(dict, stored.files)
                self.keys[step] = stored.key
                if stored.files:
                    self.reused.append(step.name)
                return True
        return False

    def _take_over(self, wanted: Mapping[str, FileHash]) -> bool:
        """Finds where the files are whole. After a kill, some may be in place and some staged."""

        def find(path: str) -> Path | None:
            places = (folder / path for folder in (self._space.output, self._space.stage))
            return next((place for place in places if _is_whole(place, wanted[path])), None)

        places = self._for_each(list(wanted), find)
        if None in places.values():
            return False
        # A tokenizer is read as a folder, so its files must lie together.
        if any(place.is_relative_to(self._space.stage) for place in places.values()):
            for path, place in places.items():
                if path.startswith("tokenizer/") and place != self._space.stage / path:
                    places[path] = shutil.copyfile(place, self._space.staged(path))
        self._places |= places
        return True

    def _for_each(self, paths: Sequence[str], work: Callable[[str], Any]) -> dict[str, Any]:
        with ThreadPoolExecutor(self._runtime.workers) as pool:
            return dict(zip(paths, pool.map(work, paths), strict=True))


def _temporary_inputs(step: Step[Any]) -> set[Step[Any]]:
    """Those that it reads itself, or through other temporary steps."""
    direct = {each for each in step.inputs if each.kind.is_temporary}
    return direct.union(*map(_temporary_inputs, direct))


def _xxh3(path: Path) -> str:
    with path.open("rb") as file:
        return digest_of(file)


def _is_whole(path: Path, expected: FileHash) -> bool:
    if isinstance(expected, FileRecord):
        return expected.matches(path)
    return path.is_file() and _xxh3(path) == expected
