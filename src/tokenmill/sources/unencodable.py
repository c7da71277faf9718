"""Bytes for which a tokenizer has no token: where they stand, and U+FFFD in their place."""

import re
from array import array
from bisect import bisect_right
from dataclasses import replace
from functools import cache

from tokenmill.sources.block import Block
from tokenmill.sources.cutter import Boundaries, Cutter
from tokenmill.sources.formats import read_blocks
from tokenmill.sources.pieces import whole
from tokenmill.sources.source import Source
from tokenmill.sources.views import open_view, text_start

_REPLACEMENT = "\ufffd".encode()


def replace_unencodable_bytes(boundaries: Boundaries, block: Block) -> Block:
    """Replaces each character that holds such a byte, except within a special token."""
    text, unencodable = block.text, boundaries.model.unencodable_bytes
    if len(text.translate(None, unencodable)) == len(text):
        return block
    passages = boundaries.splitter.passages(block.for_kernel())
    followers = [*(start for start, _ in passages[1:]), len(text)]
    parts, moved, size, count = [], {}, 0, 0
    for (start, stop), following in zip(passages, followers, strict=True):
        passage, replaced = _characters(unencodable).subn(_REPLACEMENT, text[start:stop])
        parts += [passage, text[stop:following]]
        moved[following] = size = size + len(passage) + following - stop
        count += replaced
    ends = array("Q", map(moved.__getitem__, memoryview(block.ends).cast("Q"))).tobytes()
    return replace(block, text=b"".join(parts), ends=ends).logged(replacements=count)


@cache
def _characters(unencodable: bytes) -> re.Pattern[bytes]:
    def among(first: int, last: int) -> bytes:
        found = b"".join(b"\\x%02x" % byte for byte in unencodable if first <= byte <= last)
        return b"[%s]" % found if found else b"(?!)"

    return re.compile(
        rb"%s|(?:%s|[\xc0-\xff](?=[\x80-\xbf]*%s))[\x80-\xbf]*"
        % (among(0, 0x7F), among(0xC0, 0xFF), among(0x80, 0xBF))
    )


def first_place(sought: int | bytes, source: Source, cutter: Cutter) -> str:
    """The file, and its offset or row, where some bytes first stand. The source is read again."""
    before = 0 if source.has_rows or source.bundle else text_start(open_view(source))
    for lazy in read_blocks(whole(source), cutter):
        block = lazy.block()
        if (at := block.text.find(sought)) < 0:
            before += len(block) if source.has_rows else len(block.text)
            continue
        label, document = source.label, block.document_at(at)
        if block.files:
            file = block.files[bisect_right(block.files, document, key=lambda f: f.document) - 1]
            label = file.name
            before = -(file.document if source.has_rows else block.span(file.document)[0])
        if source.has_rows:
            return f"{label}: row {before + document + 1}"
        return f"{label}: the text at offset {before + at}"
    return source.label  # a normaliser made the byte
