"""One module for each kind of archive. Nothing is extracted: a member's name is only a name."""

from tokenmill.errors import InputError
from tokenmill.sources.blobs import Blob

Member = tuple[str, Blob | None]  # by its path in the archive; None for a symbolic link or a device


def damaged(label: str, cause: object) -> InputError:
    return InputError(f"{label} is not a whole archive ({cause}); fetch or pack it again")
