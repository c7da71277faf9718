"""Refusals that need a look at the text, made before the first whole pass."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from tokenmill import limits
from tokenmill.errors import InputError
from tokenmill.runtime.resources import Runtime
from tokenmill.sources.block import Block
from tokenmill.sources.cutter import Boundaries, Cutter
from tokenmill.sources.formats import read_blocks
from tokenmill.sources.newlines import fold_newlines
from tokenmill.sources.pieces import whole
from tokenmill.sources.source import Source
from tokenmill.sources.views import open_view

_SAMPLED_SOURCES, _SAMPLE_BYTES = 8, 1 << 16


def refuse_spelled_specials(
    sources: Sequence[Source], boundaries: Boundaries, runtime: Runtime
) -> None:
    """Rows that nearly all spell a special token were written for it to be parsed."""
    rows = [
        source
        for source in sources
        if source.has_rows
        and source.reading.specials is None
        and not (source.parses_specials or source.is_chat)
    ]
    cutter = Cutter.within(replace(runtime, block_bytes=_SAMPLE_BYTES), boundaries)
    for source in rows[:: -(-len(rows) // _SAMPLED_SOURCES) or 1]:
        texts: list[bytes] = []
        for lazy in islice(read_blocks(whole(source), cutter), 4):
            if len(texts := texts + lazy.block().take().texts()) > 3:
                break
        sample = b"".join(texts)
        tokens = [token for token in map(str.encode, boundaries.model.specials) if token in sample]
        spelling = sum(any(token in text for token in tokens) for text in texts if tokens)
        if spelling > 1 and 2 * spelling > len(texts):
            commonest = max(tokens, key=sample.count).decode()
            raise InputError(
                f"most rows of {source.label} spell a special token, such as {commonest!r}; give "
                "--specials parse if that is the token, or --specials text if it is text"
            )


def refuse_absent_separator(sources: Sequence[Source]) -> None:
    """The search ends at the first place where it stands, which is usually near the start."""
    files = [file for source in sources for file in source.files if file.format == "text"]
    separator = files[0].reading.separator_string if files else None
    if separator is None or any(_may_hold(file, separator.encode()) for file in files):
        return
    advice = "check its spelling, or keep each file whole with --separator none"
    if "\\" in separator:
        advice = "it is matched as typed, so write $'\\n' in a shell, or give --separator paragraph"
    raise InputError(f"no source holds the separator {separator!r}; {advice}")


def _may_hold(source: Source, separator: bytes) -> bool:
    if source.blob.is_remote and source.reading.limit:  # the search could fetch all of it
        return True

    def as_read(text: bytes) -> bytes:
        return fold_newlines(Block(text)).text if source.folds_newlines else text

    view, start, overlap = open_view(source), 0, 2 * len(separator)
    while text := view.read_later(start, start + limits.MIB + overlap)():
        if as_read(separator) in as_read(text):
            return True
        start += limits.MIB
    return False
