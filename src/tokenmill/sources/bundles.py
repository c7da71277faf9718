"""Runs of small files as one source each, so that a manifest stays small and a pass cheap."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, groupby, islice

import xxhash

from tokenmill.runtime.resources import Runtime
from tokenmill.sources.formats.bundle import chained_hash
from tokenmill.sources.source import Bundle, Source
from tokenmill.units import counted

MANY_SOURCES = 4_096  # up to this many, each has a record of its own
_MOST_FILES = 1 << 15  # in one bundle
_FILE_COST = 256  # about the memory that a file takes in a block, beside its text


def bundled(sources: Iterable[Source], joins_text: bool, runtime: Runtime) -> Iterator[Source]:
    """`joins_text` says whether files in which special tokens are parsed may share a block."""

    def run_of(source: Source) -> object:
        if not is_many or source.small is None or (source.parses_specials and not joins_text):
            return None
        how = source.format, source.compression, source.reading, source.parses_specials
        return how, source.revision, source.partitions

    sources = iter(sources)
    first = list(islice(sources, MANY_SOURCES + 1))
    is_many = len(first) > MANY_SOURCES
    for key, run in groupby(chain(first, sources), run_of):
        if key is None:
            yield from run
        else:
            yield from _bundles(run, runtime)


def _bundles(run: Iterator[Source], runtime: Runtime) -> Iterator[Source]:
    for first in run:
        yield _bundle(chain([first], run), runtime)


def _bundle(run: Iterator[Source], runtime: Runtime) -> Source:
    """Bundles as many of the next files as make a piece."""
    files: list[Source] = []
    blocks: list[tuple[int, int, int]] = []
    everything = xxhash.xxh3_128()
    count = size = digest = total = 0
    for file in run:
        assert file.small
        own_size, own_digest = file.small
        files.append(file)
        everything.update(own_digest.to_bytes(16))
        count, size, digest = count + 1, size + own_size, chained_hash(digest, own_digest)
        if size + count * _FILE_COST >= runtime.block_bytes:
            blocks.append((count, size, digest))
            count, size, digest, total = 0, 0, 0, total + size
            if total >= runtime.piece_bytes or len(files) >= _MOST_FILES:
                break
    if len(files) == 1:
        return files[0]
    if count:
        blocks.append((count, size, digest))
    return replace(
        files[0],
        label=f"{files[0].label} and {counted(len(files) - 1, 'more file')}",
        small=None,
        bundle=Bundle(files, blocks),
        digest=everything.hexdigest(),
    )
