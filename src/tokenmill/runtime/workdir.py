"""Folders for unfinished work, each held by one run at a time."""

import errno
import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from tokenmill.errors import TokenmillError

_LOCK, _SOFT_LOCK = "lock", "soft-lock"


@contextmanager
def locked(folder: Path, output: Path) -> Iterator[None]:
    """Makes and holds `folder`. Afterwards, the folders made here go again if they are empty."""
    folder = folder.absolute()
    made = list(takewhile(lambda path: not path.exists(), folder.parents))
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as held:
        try:
            _lock(folder / _LOCK, held)
        except (BlockingIOError, TimeoutError, FileNotFoundError):
            raise TokenmillError(
                f"another tokenmill is already running on {output}; wait for it, or stop it"
            ) from None
        try:
            yield
        finally:
            (folder / _LOCK).unlink(missing_ok=True)
            held.close()
            with suppress(OSError):
                for path in (folder, *made):
                    path.rmdir()


def _lock(path: Path, held: ExitStack) -> None:
    """`filelock` serves only where there is no `flock`: importing it is a tenth of a short run."""
    file = held.enter_context(path.open("ab"))
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
            raise
        import filelock

        held.enter_context(filelock.SoftFileLock(path.with_name(_SOFT_LOCK), blocking=False))
    if not os.path.samestat(os.fstat(file.fileno()), path.stat()):
        raise BlockingIOError  # its holder has just removed it, and a third run made it anew


def clear(folder: Path) -> None:
    """Empties a held folder."""
    for path in folder.iterdir():
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        elif path.name not in (_LOCK, _SOFT_LOCK):
            path.unlink(missing_ok=True)


@contextmanager
def work_folder(output: Path | None) -> Iterator[Path]:
    """An empty folder on the same disk as `output`. What a killed run left there is cleared."""
    if output is None:
        import tempfile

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
