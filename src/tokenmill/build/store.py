"""The results of steps: one JSON file each, which is kept whether or not the build finishes."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from tokenmill.build.step import FileHash, Step
from tokenmill.runtime import files

T = TypeVar("T")


@dataclass(frozen=True)
class StoredResult(Generic[T]):
    step: str
    key: str
    files: Mapping[str, FileHash]
    record: T


class ResultStore:
    """A file is named by its key, so a build that fails leaves the last build's results alone."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._earlier: dict[Path, StoredResult[Any]] = {}
        for path in sorted(folder.glob("*.json")):
            with suppress(msgspec.DecodeError, UnicodeError):  # A power cut may have torn it.
                self._earlier[path] = msgspec.json.decode(path.read_bytes(), type=StoredResult[Any])

    def earlier(self, step: Step[T]) -> Iterator[StoredResult[T]]:
        """What earlier runs stored for a step of this name, under any key."""
        for stored in self._earlier.values():
            if stored.step == step.name:
                with suppress(msgspec.ValidationError):  # Another release wrote it.
                    record = msgspec.convert(stored.record, step.kind.record_type)
                    yield StoredResult(stored.step, stored.key, stored.files, record)

    def add(self, stored: StoredResult[Any]) -> None:
        with files.writing(self._path(stored.key)) as partial:
            partial.write_bytes(msgspec.json.encode(stored))

    def keys_within(self, listed: Mapping[str, FileHash]) -> set[str]:
        """Of the earlier results whose files are all among those listed, if any are."""
        earlier = self._earlier.values() if listed else ()
        return {stored.key for stored in earlier if stored.files.items() <= listed.items()}

    def keep_only(self, keys: Collection[str]) -> None:
        for path in set(self._folder.glob("*")) - set(map(self._path, keys)):
            path.unlink()
        with suppress(OSError):
            self._folder.rmdir()  # This succeeds only if it is empty.

    def forget_added(self) -> None:
        self.keep_only([stored.key for stored in self._earlier.values()])

    def _path(self, key: str) -> Path:
        return self._folder / f"{key}.json"
