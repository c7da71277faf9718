"""Many small files to a block. Their documents and ids are those of the files read apart."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate

import xxhash

from tokenmill.sources.blobs import MemoryBlob, changed
from tokenmill.sources.block import Block, FileStart
from tokenmill.sources.cutter import Cutter
from tokenmill.sources.detection import HEAD_BYTES, read_head
from tokenmill.sources.formats import read_blocks
from tokenmill.sources.pieces import LazyBlock, Piece, one_range, whole
from tokenmill.sources.source import Source

IS_SERIAL = False
piece_ranges = one_range


def chained_hash(before: int, digest: int) -> int:
    return (3 * before + digest) & (1 << 128) - 1


def blocks(piece: Piece, cutter: Cutter, columns: Sequence[str]) -> Iterator[LazyBlock]:
    source, model = piece.source, cutter.boundaries.model
    bundle = source.bundle
    assert bundle
    start = reached = 0
    for count, size, digest in bundle.blocks:
        files = bundle.files[start : start + count]
        start, reached = start + count, reached + size
        apart = _blocks_apart(files, _contents(files, digest), cutter, columns)
        if not source.parses_specials or (model.separator and model.joins_text):
            yield LazyBlock(partial(_joined, apart, columns), reached, size)
        else:  # the files were bundled for another tokenizer
            yield from (LazyBlock.ready(block, reached) for block in apart)


def _contents(files: Sequence[Source], expected: int) -> Iterator[bytes]:
    """The files' bytes, which must be those that were found at first."""
    contents = [read_head(file.blob, file.compression, file.label) for file in files]
    digest = 0
    for data in contents:
        digest = chained_hash(digest, xxhash.xxh3_128_intdigest(data))
    if digest != expected:
        raise changed(f"{files[0].label}, or a file soon after it,")
    yield from contents


def _blocks_apart(
    files: Sequence[Source],
    contents: Iterable[bytes],
    cutter: Cutter,
    columns: Sequence[str],
) -> Iterator[Block]:
    """One for each file."""
    cutter = cutter._replace(block_bytes=4 * HEAD_BYTES)
    for file, data in zip(files, contents, strict=True):
        blob = MemoryBlob(file.blob.name, len(data), file.blob.version, data)
        alone = replace(file, blob=blob, compression=None)
        if parts := [lazy.block() for lazy in read_blocks(whole(alone), cutter, columns)]:
            block = Block.joined(parts, columns) if parts[1:] else parts[0]
            yield replace(block, files=[FileStart(file.name, 0)])


def _joined(apart: Iterable[Block], columns: Sequence[str]) -> Block:
    if not (blocks := list(apart)):
        return Block(b"")
    firsts = accumulate(map(len, blocks), initial=0)
    starts = map(FileStart, (block.files[0].name for block in blocks), firsts)
    return replace(Block.joined(blocks, columns), files=list(starts))
