"""Ends a source's blocks where --limit has said."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from tokenmill.sources.log import ReadLog
from tokenmill.sources.pieces import LazyBlock
from tokenmill.sources.source import Stop

_REPLACEMENT = "\ufffd".encode()


def up_to(stop: Stop, blocks: Iterable[LazyBlock]) -> Iterator[LazyBlock]:
    """It loads each block to count its documents, so the stop holds wherever blocks are cut."""
    assert stop.documents is not None
    size = documents = replacements = 0
    for lazy in blocks:
        block = lazy.block()
        if stop.documents:
            if is_last := documents + len(block.ends) // 8 >= stop.documents:
                block = block.first(stop.documents - documents)
        elif is_last := size + len(block.text) >= stop.text_bytes:
            text = block.text[: stop.text_bytes - size]
            block = replace(block, text=text, ends=b"", fates=b"").ended()
        size, documents = size + len(block.text), documents + len(block.ends) // 8

        # Decoding runs ahead of the stop, so its counts are held to what the text shows.
        replacements += block.log["replacements"]
        shown = replacements and min(replacements, block.text.count(_REPLACEMENT))
        replacements -= shown
        counts = {**block.log.counts, "replacements": shown}
        if is_last:
            counts["line_ends"] = min(block.log["line_ends"], block.text.count(b"\n"))
        log = replace(ReadLog.of(**counts), notices=block.log.notices)
        yield LazyBlock.ready(replace(block, log=log), size)
        if is_last:
            return
