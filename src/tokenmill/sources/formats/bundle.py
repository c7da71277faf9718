"""Many small files to a block. Their documents and ids are those of the files read apart."""

import codecs
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import xxhash

from tokenmill import _kernel
from tokenmill.errors import InputError
from tokenmill.sources.blobs import MemoryBlob, changed
from tokenmill.sources.block import Block, FileStart, first_bad_byte, undecodable
from tokenmill.sources.cutting import Cutter
from tokenmill.sources.decoding import Decoder
from tokenmill.sources.detection import read_head
from tokenmill.sources.formats import format_of
from tokenmill.sources.formats.plain import is_ended
from tokenmill.sources.pieces import LazyBlock, Piece, one_range, whole
from tokenmill.sources.source import Reading, Source

IS_SERIAL = False
piece_ranges = one_range


def can_join(data: bytes, reading: Reading, end_of_text: str | None, label: str) -> bool:
    """Whether a text file holds some text, and what follows it will follow an end token.

    White space after its last end token would join the next file's first document.
    """
    if not end_of_text:
        return False
    try:
        text, ending = _text(data, reading, label)[0], end_of_text.encode()
    except InputError:
        return False
    if text.endswith(ending):
        return bool(text.replace(ending, b"").strip())
    return not is_ended(text, False, ending)


def chained_hash(before: int, digest: int) -> int:
    return (3 * before + digest) & (1 << 128) - 1


def blocks(piece: Piece, cutter: Cutter, columns: Sequence[str]) -> Iterator[LazyBlock]:
    source, boundaries = piece.source, cutter.boundaries
    bundle = source.bundle
    assert bundle
    ending = boundaries.end_of_text
    is_joinable = boundaries.joins_text and ending == (bundle.end_of_text or "").encode()
    start = reached = 0
    for count, size, digest in bundle.blocks:
        files = bundle.files[start : start + count]
        start, reached = start + count, reached + size
        is_followed = piece.is_followed or start < len(bundle.files)
        contents = _contents(files, digest)
        if source.has_rows:
            load = partial(_joined_rows, files, contents, cutter, columns)
            yield LazyBlock(load, reached, size)
        elif ending and is_joinable:
            load = partial(_joined_text, files, contents, source.reading, ending, is_followed)
            yield LazyBlock(load, reached, size)
        else:  # another tokenizer than the one for which the files were bundled
            for file, data in zip(files, list(contents), strict=True):
                alone = whole(_in_memory(file, data))
                alone = replace(alone, is_followed=is_followed or file is not files[-1])
                for lazy in format_of(alone.source).blocks(alone, cutter, columns):
                    block = replace(lazy.block(), files=[FileStart(file.name, 0)])
                    yield LazyBlock.ready(block, reached)


def _contents(files: Sequence[Source], expected: int) -> Iterator[bytes]:
    """The files' bytes, which must be those that were found at first."""
    contents = [read_head(file.blob, file.compression, file.label) for file in files]
    digest = 0
    for data in contents:
        digest = chained_hash(digest, xxhash.xxh3_128_intdigest(data))
    if digest != expected:
        raise changed(f"{files[0].label}, or a file soon after it,")
    yield from contents


def _text(data: bytes, reading: Reading, label: str) -> tuple[bytes, int]:
    text, replacements = Decoder(reading, label).decode(data) if reading.transcodes else (data, 0)
    return text.removeprefix(codecs.BOM_UTF8), replacements


def _joined_text(
    files: Sequence[Source],
    contents: Iterator[bytes],
    reading: Reading,
    ending: bytes,
    is_followed: bool,
) -> Block:
    stored = list(contents)
    texts, starts = [], []
    size = replacements = 0
    for file, data in zip(files, stored, strict=True):
        text, made = _text(data, reading, file.label)
        if not text.endswith(ending) and (is_followed or file is not files[-1]):
            text += ending
        texts.append(text)
        starts.append(FileStart(file.name, size))
        size, replacements = size + len(text), replacements + made

    def explain_bad_utf8() -> InputError:
        places = zip(files, stored, map(first_bad_byte, stored), strict=True)
        return next(undecodable(file.label, at) for file, data, at in places if at < len(data))

    return Block(
        b"".join(texts), explain_bad_utf8=explain_bad_utf8, files=starts, replacements=replacements
    )


def _in_memory(file: Source, data: bytes) -> Source:
    blob = MemoryBlob(file.blob.name, len(data), file.blob.version, data)
    return replace(file, blob=blob, compression=None)


def _joined_rows(
    files: Sequence[Source],
    contents: Iterator[bytes],
    cutter: Cutter,
    columns: Sequence[str],
) -> Block:
    parts: list[Block] = []
    starts, row_ends = [], []
    passed_over: list[tuple[int, str]] = []
    size = rows = 0
    for file, data in zip(files, contents, strict=True):
        starts.append(FileStart(file.name, rows, rows + len(passed_over)))
        alone = _in_memory(file, data)
        for lazy in format_of(alone).blocks(whole(alone), cutter, columns):
            parts.append(part := lazy.block())
            before = rows + len(passed_over)
            passed_over += [(before + place, why) for place, why in part.passed_over]
            row_ends.append(_kernel.shifted(part.row_ends or b"", size))
            size, rows = size + len(part.text), rows + len(part)

    def explain_bad_utf8() -> InputError:
        bad = (part for part in parts for row in part.rows() if first_bad_byte(row) < len(row))
        return next(bad).explain_bad_utf8()

    return Block(
        b"".join(part.text for part in parts),
        b"".join(row_ends),
        explain_bad_utf8=explain_bad_utf8,
        columns={
            name: [value for part in parts for value in part.columns.get(name, [None] * len(part))]
            for name in columns
            if any(name in part.columns for part in parts)
        },
        passed_over=passed_over,
        files=starts,
        replacements=sum(part.replacements for part in parts),
        notices={subject: said for part in parts[::-1] for subject, said in part.notices.items()},
    )
