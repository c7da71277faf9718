"""Records: what a dataset's manifest says of each thing in it. Each layer declares its own."""

from pathlib import Path

import msgspec

from tokenmill.runtime import files

MANIFEST_PATH = "build/manifest.json"


class Record(msgspec.Struct, frozen=True, omit_defaults=True):
    """A field is left out of the JSON while it has its default, so a default must never change."""


class FileRecord(Record, frozen=True):
    sha256: str
    bytes: int

    @classmethod
    def of(cls, path: Path) -> "FileRecord":
        return cls(files.sha256(path), path.stat().st_size)

    def matches(self, path: Path) -> bool:
        return path.is_file() and path.stat().st_size == self.bytes and self.of(path) == self
