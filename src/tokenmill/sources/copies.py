"""Finds the files of a folder that only repeat another one."""

import re
from collections.abc import Iterator, Mapping, Sequence

import xxhash

from tokenmill.errors import InputError
from tokenmill.sources.compression import decompressed
from tokenmill.sources.endings import Endings
from tokenmill.sources.listing import File

# As Windows, macOS and browsers name a copy.
_COPY_MARK = re.compile(r"( - Copy( \(\d+\))?| copy( \d+)?| ?\(\d+\))(?=\.[^/]*$)")


def copies_among(files: Sequence[File]) -> Iterator[File]:
    """Such as `a.jsonl.gz` or `a (1).jsonl` beside `a.jsonl`, if their contents agree."""
    originals: dict[str, File] = {}
    for file in sorted(files, key=lambda file: len(file.label)):
        name = _decompressed_name(file)
        if (original := originals.setdefault(name, file)) is not file:
            if not (file.blob.is_remote or _are_equal(file, original)):
                raise InputError(
                    f"{file.label} and {original.label} differ, so one may be stale or cut short; "
                    "remove that one, or name the files that you mean"
                )
            yield file
    for name, file in originals.items():
        original = originals.get(_COPY_MARK.sub("", name), file)
        may_be_copy = original is not file and original.blob.size == file.blob.size
        if may_be_copy and not file.blob.is_remote and _are_equal(file, original):
            yield file


def is_unpacked(member: File, archive: File, beside: Mapping[str, File]) -> bool:
    """Whether a member also lies beside its archive, or in a folder that is named like that."""
    path = member.label.removeprefix(archive.label)
    folders = archive.label.rpartition("/")[0], re.sub(r"(\.tar)?\.\w+$", "", archive.label)
    return any(
        twin.blob.size == member.blob.size and (twin.blob.is_remote or _are_equal(member, twin))
        for folder in folders
        if (twin := beside.get(folder + path))
    )


def _decompressed_name(file: File) -> str:
    endings = Endings.of(file.label)
    is_plain = not endings.compression or file.label.lower().endswith(f".{endings.ending}")
    return file.label if is_plain else file.label.rpartition(".")[0]


def _are_equal(*files: File) -> bool:
    digests = set()
    for file in files:
        digest = xxhash.xxh3_128()
        with file.blob.open() as stored:
            compression = Endings.of(file.label).compression
            # `a.parquet.gzip` is a Parquet file, compressed within.
            is_parquet = file.blob.read_at(0, 4) == b"PAR1"
            for chunk in decompressed(stored, None if is_parquet else compression, file.label):
                digest.update(chunk)
        digests.add(digest.digest())
    return len(digests) == 1
