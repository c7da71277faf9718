"""Folders for unfinished work, each held by one run at a time."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path

import filelock

from tokenmill.errors import TokenmillError

_LOCK = "lock"


@contextmanager
def locked(folder: Path, output: Path) -> Iterator[None]:
    """Makes and holds `folder`. Afterwards, the folders made here go again if they are empty."""
    folder = folder.absolute()
    made = list(takewhile(lambda path: not path.exists(), folder.parents))
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / _LOCK, blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise TokenmillError(
            f"another tokenmill is already running on {output}; wait for it, or stop it"
        ) from None
    try:
        yield
    finally:
        (folder / _LOCK).unlink(missing_ok=True)
        lock.release()
        with suppress(OSError):
            for path in (folder, *made):
                path.rmdir()


def clear(folder: Path, but: str | None = None) -> None:
    """Empties a held folder, but for the entry of that name."""
    for path in folder.iterdir():
        if path.name == but:
            continue
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        elif path.name != _LOCK:
            path.unlink(missing_ok=True)


@contextmanager
def work_folder(output: Path | None) -> Iterator[Path]:
    """An empty folder on the same disk as `output`. What a killed run left there is cleared."""
    if output is None:
        with tempfile.TemporaryDirectory(prefix="tokenmill-") as temporary:
            yield Path(temporary)
        return
    place = Path(os.path.abspath(output))
    folder = (
        place / ".tokenmill-work" if place.is_dir() else place.with_name(f".{place.name}.tokenmill")
    )
    with locked(folder, output):
        clear(folder)
        try:
            yield folder
        finally:
            clear(folder)
