"""What is kept beside the Hub client's cache: listings, hashes, and parts of remote files."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import xxhash
from huggingface_hub import constants

from tokenmill.runtime import files


@dataclass(frozen=True)
class Checksum:
    """A file's content, as the Hub or a manifest names it."""

    size: int
    digest: str
    by_git: bool = False  # git's hash of the file, not its plain SHA-256

    def matches(self, path: Path) -> bool:
        if path.stat().st_size != self.size:
            return False
        algorithm = "sha1" if len(self.digest) == 40 else "sha256"
        start = hashlib.new(algorithm, b"blob %d\0" % self.size if self.by_git else b"")
        with path.open("rb") as file:
            return hashlib.file_digest(file, lambda: start).hexdigest() == self.digest


def is_sound(path: Path, checksum: Checksum) -> bool:
    """Whether a cached file is `checksum`. It is hashed again only if it was touched since."""
    status = path.stat()
    key = f"checked {path.resolve()} {checksum.digest}"
    stamp = f"{checksum.size} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}".encode()
    if recall(key) != stamp:
        if not checksum.matches(path):
            return False
        remember(key, stamp)
    return True


def folder() -> Path:
    return Path(constants.HF_ASSETS_CACHE, "tokenmill", "hub", "notes")


def place(key: str, within: Path | None = None) -> Path:
    return (within or folder()) / hashlib.sha256(key.encode(errors="surrogateescape")).hexdigest()


def recall(key: str, within: Path | None = None) -> bytes:
    with suppress(OSError):
        return place(key, within).read_bytes()
    return b""


def remember(key: str, value: bytes, within: Path | None = None) -> None:
    # A cache that is shared read-only still serves; it only costs the work again.
    with suppress(OSError), files.writing(place(key, within)) as partial:
        partial.write_bytes(value)


def remembered(key: str, answer: Callable[[], bytes], within: Path) -> bytes:
    """What `answer` gave in an earlier call, if that is still whole."""
    kept = recall(key, within)
    if kept[:16] != xxhash.xxh3_128_digest(value := kept[16:]):
        value = answer()
        remember(key, xxhash.xxh3_128_digest(value) + value, within)
    return value
