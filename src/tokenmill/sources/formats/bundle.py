"""Many small files to a block. Their documents and ids are those of the files read apart."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, groupby

import xxhash

from tokenmill.sources.blobs import MemoryBlob, changed
from tokenmill.sources.block import Block, FileStart
from tokenmill.sources.cutter import Cutter
from tokenmill.sources.detection import HEAD_BYTES, read_head
from tokenmill.sources.formats import plain, read_blocks
from tokenmill.sources.pieces import LazyBlock, Piece, one_range, whole
from tokenmill.sources.source import Source

IS_SERIAL = False
piece_ranges = one_range

_ReadFile = tuple[Source, bytes]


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
        read = _read(files, digest)
        if not source.parses_specials or (model.separator and model.joins_text):
            yield LazyBlock(partial(_joined, source, read, cutter, columns), reached, size)
        else:  # the files were bundled for another tokenizer
            yield from (LazyBlock.ready(block, reached) for block in _apart(read, cutter, columns))


def _read(files: Sequence[Source], expected: int) -> Iterator[_ReadFile]:
    """The files' bytes, which must be those that were found at first."""
    contents = [read_head(file.blob, file.compression, file.label) for file in files]
    digest = 0
    for data in contents:
        digest = chained_hash(digest, xxhash.xxh3_128_intdigest(data))
    if digest != expected:
        raise changed(f"{files[0].label}, or a file soon after it,")
    yield from zip(files, contents, strict=True)


def _apart(read: Iterable[_ReadFile], cutter: Cutter, columns: Sequence[str]) -> Iterator[Block]:
    """A block for each file."""
    cutter = cutter._replace(block_bytes=4 * HEAD_BYTES)
    for file, data in read:
        blob = MemoryBlob(file.blob.name, len(data), file.blob.version, data)
        alone = replace(file, blob=blob, compression=None)
        if parts := [lazy.block() for lazy in read_blocks(whole(alone), cutter, columns)]:
            block = Block.joined(parts, columns) if parts[1:] else parts[0]
            yield replace(block, files=[FileStart(file.name, 0)])


def _together(source: Source, read: Sequence[_ReadFile], cutter: Cutter) -> Block:
    """One block for text files that are a document each, at a tenth of the cost of `_apart`."""
    return replace(
        plain.as_documents(source, [data for _, data in read], cutter.boundaries),
        files=[FileStart(file.name, number) for number, (file, _) in enumerate(read)],
        explain_bad_utf8=lambda: Block.joined([*_apart(read, cutter, ())]).explain_bad_utf8(),
    )


def _joined(
    source: Source, read: Iterable[_ReadFile], cutter: Cutter, columns: Sequence[str]
) -> Block:
    is_text = not (source.has_rows or source.reading.transcodes)
    parts: list[Block] = []
    for are_documents, run in groupby(
        read, lambda file: is_text and plain.is_one_document(file[1], cutter.boundaries)
    ):
        if are_documents:
            parts.append(_together(source, list(run), cutter))
        else:
            parts += _apart(run, cutter, columns)
    if not parts:
        return Block(b"")
    starts = [
        FileStart(name, first + document)
        for part, first in zip(parts, accumulate(map(len, parts), initial=0), strict=False)
        for name, document in part.files
    ]
    return replace(Block.joined(parts, columns), files=starts)
