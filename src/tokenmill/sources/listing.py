"""The files that one name stands for, before any is opened. Each kind of storage gives these."""

from typing import NamedTuple

from tokenmill.sources.blobs import Blob


class File(NamedTuple):
    blob: Blob
    label: str  # for messages: the path as the user would type it
    revision: str | None = None  # the Hub's commit


class Listing(NamedTuple):
    files: list[File]
    folder: str | None = None  # its label, if the files are a folder's and its rules apply
    format: str | None = None  # that the storage prescribes: "lines" or "arrow"
