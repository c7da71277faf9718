"""A text file. Its documents end at a separator, and at the file's end."""

import codecs
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import count

from tokenmill import _kernel, limits
from tokenmill.sources.block import Block, first_bad_byte, undecodable
from tokenmill.sources.cutter import Boundaries, Cutter, search
from tokenmill.sources.formats import separated
from tokenmill.sources.newlines import fold_newlines
from tokenmill.sources.pieces import LazyBlock, Piece, Span, byte_ranges, spans
from tokenmill.sources.source import Source
from tokenmill.sources.views import View, open_view
from tokenmill.tokenizer.model import END_OF_TEXT

IS_SERIAL = False
piece_ranges = byte_ranges

_COMPARED_BYTES = 1 << 18
_USUAL_END = END_OF_TEXT.encode()


def blocks(piece: Piece, cutter: Cutter, columns: Sequence[str]) -> Iterator[LazyBlock]:
    source, boundaries, view = piece.source, cutter.boundaries, open_view(piece.source, piece.stop)
    splitter = _splitter_for(view, boundaries)

    def load(span: Span) -> Block:
        continues = span.start.is_inside_document
        block = Block(
            span.read(),
            continues=continues,
            hash_suffix=boundaries.end_of_text,
            is_divisible=True,
            explain_bad_utf8=lambda: undecodable(
                source.label, span.start.position + first_bad_byte(span.read())
            ),
        ).logged(edits=span.is_first and span.start.position > 0)  # after a byte-order mark
        if source.folds_newlines:
            block = fold_newlines(block)
        if source.parses_specials:
            block = _with_ends(block, splitter, boundaries.end_of_text)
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

    cut = partial(cutter.cut, view, splitter, source)
    return spans(view, piece, cutter.block_bytes, cut, load)


def is_one_document(text: bytes, boundaries: Boundaries) -> bool:
    """Whether a file surely has no byte-order mark and no separator, and is not blank."""
    own = boundaries.end_of_text.partition(b"\n")[0]  # the file may spell that line end as CRLF
    if (
        text.startswith(codecs.BOM_UTF8)
        or _USUAL_END in text
        or (boundaries.end_of_text and own in text)
    ):
        return False
    return bool(text[:256].decode(errors="ignore").strip())


def as_documents(source: Source, texts: Sequence[bytes], boundaries: Boundaries) -> Block:
    """What `blocks` gives for files of which each `is_one_document`, as one block."""
    block = Block.of(texts)
    if source.folds_newlines:
        block = fold_newlines(block)
    if source.parses_specials:
        block = block.with_spelled_ends(boundaries.end_of_text)
    block = replace(block, hash_suffix=boundaries.end_of_text, is_divisible=True)
    return block.logged(open_ends=len(texts), added_ends=len(texts))


def whole_rows(source: Source, cutter: Cutter) -> Iterator[object]:
    return separated.whole_rows(replace(source, format="lines"), cutter)


def _splitter_for(view: View, boundaries: Boundaries) -> _kernel.Splitter:
    """The usual end-of-text token parts documents, unless the file mostly uses the tokenizer's."""
    usual, own = boundaries.usual_splitter, boundaries.end_of_text
    if usual is boundaries.splitter:
        return usual
    end = search(view, usual.find_break, usual.context, 0, limits.WHOLE_DOCUMENT_BYTES) or 0
    if view.read(max(end - len(own), 0), end) != own:
        return usual
    head = view.read(0, end + _COMPARED_BYTES)
    return boundaries.splitter if head.count(own) > head.count(_USUAL_END) else usual


def _with_ends(block: Block, splitter: _kernel.Splitter, end_of_text: bytes) -> Block:
    """Finds the separators, and spells each as the tokenizer's own end-of-text token."""
    text, ends = _kernel.find_documents(splitter, block.text, end_of_text)
    return replace(
        block, text=text, ends=ends, fates=b"", parses_specials=True, separator=end_of_text
    ).logged(edits=text is not block.text)


def _ended(block: Block) -> Block:
    """Ends a file's last document. White space after the last separator is no document."""
    if block.parses_specials and not block.separator:
        return block
    start, _ = block.span(len(block) - 1)
    goes_on = block.continues and not block.ends
    if not goes_on and block.text[start:].decode(errors="replace").isspace():
        return replace(block, text=block.text[:start], fates=b"").logged(edits=1)
    return block.ended()


def _holds_separator(source: Source, splitter: _kernel.Splitter) -> bool:
    """Whether a document ends before the file does."""
    view, step = open_view(source), limits.WHOLE_DOCUMENT_BYTES
    for start in count(0, step):
        if (found := search(view, splitter.find_break, splitter.context, start, step)) is not None:
            break
        view.read_later(start, start + step)  # lets the view forget these bytes
    return bool(view.read(found or 0, (found or 0) + 1))
