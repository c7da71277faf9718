"""A text file. Its documents end at a separator, and at the file's end."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import count

from tokenmill import _kernel, limits
from tokenmill.sources.block import Block, first_bad_byte, undecodable
from tokenmill.sources.cutting import Boundaries, Cutter, search
from tokenmill.sources.formats import separated
from tokenmill.sources.log import ReadLog
from tokenmill.sources.pieces import LazyBlock, Piece, Span, byte_ranges, spans
from tokenmill.sources.source import Source
from tokenmill.sources.views import View, open_view

IS_SERIAL = False
piece_ranges = byte_ranges


def blocks(piece: Piece, cutter: Cutter, columns: Sequence[str]) -> Iterator[LazyBlock]:
    source, boundaries, view = piece.source, cutter.boundaries, open_view(piece.source)
    splitter = _splitter_for(view, boundaries)

    def load(span: Span) -> Block:
        text, continues = span.read(), span.start.is_inside_document
        block = _documents(text, continues, source, boundaries, splitter)
        block = replace(
            block,
            explain_bad_utf8=lambda: undecodable(
                source.label, span.start.position + first_bad_byte(span.read())
            ),
        )
        if not (span.is_last and block.is_open):
            return block
        block = block.logged(open_ends=1)
        # CS336's public token counts rest on this exception: such a file keeps exactly the ids of
        # its text as one string.
        is_one_string = (
            piece.is_alone
            and block.parses_specials
            and splitter is boundaries.splitter
            and not boundaries.model.opening_ids
            and (block.ends or not span.is_first)
            and (block.ends or not continues or _holds_separator(source, splitter))
        )
        return block if is_one_string else _ended(block)

    cut = partial(cutter.cut, view, splitter, source.parses_specials, source.label)
    return spans(view, piece, cutter.block_bytes, cut, load)


def whole_rows(source: Source, cutter: Cutter) -> Iterator[object]:
    return separated.whole_rows(replace(source, format="lines"), cutter)


def _splitter_for(view: View, boundaries: Boundaries) -> _kernel.Splitter:
    """The separator is the tokenizer's end-of-text token or the usual one, whichever is first."""
    usual, own = boundaries.usual_splitter, boundaries.end_of_text
    if usual is boundaries.splitter:
        return usual
    end = search(view, usual.find_break, usual.context, 0, limits.WHOLE_DOCUMENT_BYTES) or 0
    return boundaries.splitter if view.read(max(end - len(own), 0), end) == own else usual


def _documents(
    text: bytes, continues: bool, source: Source, boundaries: Boundaries, splitter: _kernel.Splitter
) -> Block:
    end = boundaries.end_of_text
    block: Callable[..., Block] = partial(
        Block, continues=continues, hash_suffix=end, is_divisible=True
    )
    if not source.parses_specials:
        return block(text)
    spelled, ends = _kernel.find_documents(splitter, text, end)
    log = ReadLog.of(edits=spelled is not text)
    return block(spelled, ends, parses_specials=True, separator=end, log=log)


def _ended(block: Block) -> Block:
    """Ends a file's last document. White space after the last separator is no document."""
    if block.parses_specials and not block.separator:
        return block
    start, _ = block.span(len(block) - 1)
    goes_on = block.continues and not block.ends
    if not goes_on and block.text[start:].decode(errors="replace").isspace():
        return replace(block, text=block.text[:start], fates=b"").logged(edits=1)
    text = block.text + block.separator
    ends = block.ends + len(text).to_bytes(8, "little")
    return replace(block, text=text, ends=ends).logged(added_ends=1)


def _holds_separator(source: Source, splitter: _kernel.Splitter) -> bool:
    """Whether a document ends before the file does."""
    view, step = open_view(source), limits.WHOLE_DOCUMENT_BYTES
    for start in count(0, step):
        if (found := search(view, splitter.find_break, splitter.context, start, step)) is not None:
            break
        view.read_later(start, start + step)  # lets the view forget these bytes
    return bool(view.read(found or 0, (found or 0) + 1))
