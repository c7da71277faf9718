"""Runs of small files as one source each, so that a manifest stays small and a pass cheap."""

from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice

import xxhash

from tokenmill.sources import pieces
from tokenmill.sources.content import Bundle, File, compressed_archive
from tokenmill.sources.finding import Found
from tokenmill.sources.formats.bundle import chained_hash
from tokenmill.sources.source import Reading, Source
from tokenmill.units import counted

MANY_SOURCES = 4_096  # up to this many, each has a record of its own
_MOST_FILES = 1 << 15  # in one bundle
_FILE_COST = 256  # about the memory that a file takes in a block, beside its text


def bundled(
    items: Iterable[Found | Source], reading: Reading, end_of_text: str | None, joins_text: bool
) -> Iterator[Source]:
    def run_of(item: Found | Source) -> object:
        if not is_many or isinstance(item, Source) or item.small is None:
            return None
        if item.kind.format == "text" and reading.separator is None and not joins_text:
            return None
        return item.kind[:2], item.file.revision, compressed_archive(item.file.content)

    items = iter(items)
    first = list(islice(items, MANY_SOURCES + 1))
    is_many = len(first) > MANY_SOURCES
    for key, run in groupby(chain(first, items), run_of):
        if key is None:
            yield from (item.source(reading) if isinstance(item, Found) else item for item in run)
            continue
        for start in run:
            found = (item for item in chain([start], run) if isinstance(item, Found))
            yield _bundle(found, reading, end_of_text)


def _bundle(run: Iterator[Found], reading: Reading, end_of_text: str | None) -> Source:
    """Of as many of the next files as make a piece."""
    files: list[File] = []
    blocks: list[tuple[int, int, int]] = []
    everything = xxhash.xxh3_128()
    count = size = digest = total = 0
    for found in run:
        assert found.small
        own_size, own_digest = found.small
        files.append(found.file)
        everything.update(own_digest.to_bytes(16))
        count, size, digest = count + 1, size + own_size, chained_hash(digest, own_digest)
        if size + count * _FILE_COST >= pieces.BLOCK_BYTES:
            blocks.append((count, size, digest))
            count, size, digest, total = 0, 0, 0, total + size
            if total >= pieces.PIECE_BYTES or len(files) >= _MOST_FILES:
                break
    if len(files) == 1:
        return found.source(reading)
    if count:
        blocks.append((count, size, digest))
    first, more = files[0], f" and {counted(len(files) - 1, 'more file')}"
    return Source(
        Bundle(files, blocks, end_of_text),
        first.name + more,
        first.label + more,
        found.kind.format,
        found.kind.compression,
        reading,
        first.revision,
        digest=everything.hexdigest(),
    )
