"""The files that one name stands for, before any is opened. Each kind of storage gives these."""

from collections.abc import Iterable
from typing import NamedTuple

from tokenmill.sources.blobs import Blob


class File(NamedTuple):
    blob: Blob
    label: str  # for messages: the path as the user would type it
    revision: str | None = None  # the Hub's commit, or a server's ETag


class Listing(NamedTuple):
    files: list[File]
    folder: str | None = None  # its label, if the files are a folder's and its rules apply
    format: str | None = None  # that the storage prescribes: "lines", or that of a copy of rows


def in_order_of_paths(paths: Iterable[str]) -> list[str]:
    """NUL sorts first, so this is the order of the paths' parts."""
    return sorted(paths, key=lambda path: path.replace("/", "\0"))
