"""Bytes for which a tokenizer has no token: where they stand, and U+FFFD in their place."""

import re
from bisect import bisect_right
from dataclasses import replace
from functools import cache

from tokenmill.sources.block import Block
from tokenmill.sources.cutting import Boundaries, Cutter
from tokenmill.sources.formats import format_of
from tokenmill.sources.pieces import whole
from tokenmill.sources.source import Source
from tokenmill.sources.views import open_view, text_start

_REPLACEMENT = "\ufffd".encode()


def without_lacking(block: Block, boundaries: Boundaries) -> Block:
    """Replaces each character that holds such a byte, except within a special token."""
    if len(block.text.translate(None, boundaries.lacking)) == len(block.text):
        return block
    pattern, text, files = _characters(boundaries.lacking), block.text, block.files
    passages = boundaries.splitter.passages((text, block.row_ends, None))
    replaced = [pattern.subn(_REPLACEMENT, text[start:stop]) for start, stop in passages]
    count = block.replacements + sum(count for _, count in replaced)
    if block.row_ends is not None:
        rows = Block.of_rows([row for row, _ in replaced])
        return replace(block, text=rows.text, row_ends=rows.row_ends, replacements=count)

    parts, moved, size = [], {}, 0
    stops = [*(start for start, _ in passages[1:]), len(text)]
    for (start, stop), following, (passage, _) in zip(passages, stops, replaced, strict=True):
        moved[start] = size
        parts += [passage, text[stop:following]]
        size += len(passage) + following - stop
    files = [file._replace(start=moved[file.start]) for file in files]
    return replace(block, text=b"".join(parts), files=files, replacements=count)


@cache
def _characters(lacking: bytes) -> re.Pattern[bytes]:
    def among(first: int, last: int) -> bytes:
        found = b"".join(b"\\x%02x" % byte for byte in lacking if first <= byte <= last)
        return b"[%s]" % found if found else b"(?!)"

    return re.compile(
        rb"%s|(?:%s|[\xc0-\xff](?=[\x80-\xbf]*%s))[\x80-\xbf]*"
        % (among(0, 0x7F), among(0xC0, 0xFF), among(0x80, 0xBF))
    )


def first_place(byte: int, source: Source, cutter: Cutter) -> str:
    """The file, and its offset or row, where a byte first stands. The source is read again."""
    before = 0  # bytes, or rows
    if not (source.has_rows or source.bundle):
        before = text_start(open_view(source))
    for lazy in format_of(source).blocks(whole(source), cutter, ()):
        block = lazy.block()
        if (at := block.text.find(byte)) < 0:
            before += len(block) + len(block.passed_over)
            continue
        label, position = source.label, block.position_of(at)
        if block.files:
            file = block.files[bisect_right(block.files, position, key=lambda f: f.start) - 1]
            label, before = file.name, -(file.rows_before if source.has_rows else file.start)
        if not source.has_rows:
            return f"{label}: the text at offset {before + position}"
        for place, _ in block.passed_over:
            position += place <= position
        return f"{label}: row {before + position + 1}"
    return source.label  # a normaliser made the byte
