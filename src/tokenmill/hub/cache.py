"""What we remember beside the client's cache: listings of commits, and hashes already checked."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import constants

from tokenmill.runtime import files


@dataclass(frozen=True)
class Blob:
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


def is_sound(path: Path, blob: Blob) -> bool:
    """Whether a cached file is `blob`. It is hashed again only if it was touched since."""
    status = path.stat()
    key = f"checked {path.resolve()} {blob.digest}"
    stamp = f"{blob.size} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}".encode()
    if recall(key) != stamp:
        if not blob.matches(path):
            return False
        remember(key, stamp)
    return True


def recall(key: str) -> bytes:
    with suppress(OSError):
        return _place(key).read_bytes()
    return b""


def remember(key: str, value: bytes) -> None:
    # A cache that is shared read-only still serves; it only costs the work again.
    with suppress(OSError), files.writing(_place(key)) as partial:
        partial.write_bytes(value)


def _place(key: str) -> Path:
    name = hashlib.sha256(key.encode(errors="surrogateescape")).hexdigest()
    return Path(constants.HF_ASSETS_CACHE, "tokenmill", "hub", "notes", name)
