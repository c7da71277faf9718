"""Cuts a stream of text into blocks, at places that change no id."""

from functools import partial
from typing import NamedTuple

from tokenmill import _kernel, limits
from tokenmill.errors import InputError
from tokenmill.runtime.resources import Runtime
from tokenmill.sources.newlines import Finder, find_as_folded
from tokenmill.sources.source import Source
from tokenmill.sources.views import View
from tokenmill.tokenizer.coder import Coder
from tokenmill.tokenizer.model import END_OF_TEXT, Model
from tokenmill.units import format_size

SPACE_BEFORE_OPENING = 8  # bytes that may lie between a separator and a spelled start token
_WORKING_BYTES_PER_BYTE = 20  # of a pre-token that is being merged


class Boundaries(NamedTuple):
    """What a reader knows of a tokenizer: where its pre-tokens and its documents end."""

    model: Model
    end_of_text: bytes  # empty if it has no such token
    splitter: _kernel.Splitter
    # For a file whose documents end with the usual <|endoftext|>, whatever the tokenizer's own is.
    usual_splitter: _kernel.Splitter

    @classmethod
    def of(cls, coder: Coder) -> "Boundaries":
        own = coder.model.separator
        usual = coder.splitter if own == END_OF_TEXT else coder.splitter_ending_at(END_OF_TEXT)
        return cls(coder.model, (own or "").encode(), coder.splitter, usual)

    @property
    def opening(self) -> bytes:
        """How a text spells the tokens that open a document, unless that would be a separator."""
        bos = self.model.bos
        return b"" if bos is None or bos == self.model.separator else bos.encode()

    @classmethod
    def without_tokenizer(cls, end_of_text: str | None) -> "Boundaries":
        bytes_only = Model({byte: bytes([byte]) for byte in range(256)})
        return cls.of(Coder(bytes_only.with_specials([end_of_text] if end_of_text else [])))


class Cut(NamedTuple):
    position: int
    is_inside_document: bool = False
    is_fixed: bool = False  # whether it is one of the fixed places at which a long document is cut


def search(
    view: View, find: Finder, context: int, start: int, reach: int, *, folds: bool = False
) -> int | None:
    """The first hit within `reach` bytes of `start`, or the stream's end if that comes first."""
    if folds:
        find, context = partial(find_as_folded, find), 2 * context + 2
    limit, step = start + reach, 1 << 12
    while start < limit:
        first, stop = max(start - context, 0), min(start + step, limit)
        window = view.read(first, stop + context)
        if (found := find(window, start - first, stop - first)) is not None:
            return first + found
        if first + len(window) <= stop:
            return first + len(window)
        start, step = stop, min(step * 2, 1 << 22)
    return None


class Cutter(NamedTuple):
    """A cut depends only on the bytes around it, so any worker finds the same one."""

    boundaries: Boundaries
    longest: int  # the most bytes that may pass without a cut
    budget: int  # the memory that the whole job may take
    block_bytes: int
    keeps_documents: bool  # whether a document of up to WHOLE_DOCUMENT_BYTES stays in one block

    @classmethod
    def within(
        cls, runtime: Runtime, boundaries: Boundaries, keeps_documents: bool = False
    ) -> "Cutter":
        longest = min(limits.PRE_TOKEN_BYTES, runtime.budget // _WORKING_BYTES_PER_BYTE)
        block_bytes = min(runtime.block_bytes, limits.WHOLE_DOCUMENT_BYTES)
        return cls(boundaries, longest, runtime.budget, block_bytes, keeps_documents)

    def for_first(self, size: int) -> "Cutter":
        """With blocks so small that little is read beyond the first `size` bytes."""
        return self._replace(block_bytes=min(self.block_bytes, max(size // 8, 1 << 16)))

    def cut(self, view: View, splitter: _kernel.Splitter, source: Source, position: int) -> Cut:
        """The first good cut from `position` on. The byte at `position` must exist.

        Under `keeps_documents`, that is a document's end, or else the next multiple of
        WHOLE_DOCUMENT_BYTES before which no document has ended for that long. So the parts of a
        long document are the same for any size of block.
        """
        parses, folds = source.parses_specials, source.folds_newlines
        find_end = splitter.find_break if parses else lambda *window: None
        next_end = partial(search, view, find_end, splitter.context, folds=folds)
        if self.keeps_documents:
            step = limits.WHOLE_DOCUMENT_BYTES
            line = -(-position // step) * step
            if next_end(line - step, position - (line - step)) is not None:
                line += step
            if (found := next_end(position, line - position + 1)) is not None:
                return Cut(found)
            position = line
        elif parses and self.boundaries.opening:
            # A document's first block must hold all of a spelled start token, and what follows.
            # Each byte of space before it may be stored as a CRLF.
            reach = 2 * SPACE_BEFORE_OPENING + len(self.boundaries.opening) + 1
            if (found := next_end(position, reach)) is not None:
                return Cut(found)
            position += reach
        find_cut = partial(splitter.find_cut, sees_specials=parses)
        found = search(view, find_cut, splitter.context, position, self.longest, folds=folds)
        if found is None:
            raise self.too_long(
                f"{source.label}: the pre-token at offset {position}", limits.PRE_TOKEN_BYTES
            )
        is_inside = next_end(found, 1) is None
        return Cut(found, is_inside, is_fixed=is_inside and self.keeps_documents)

    def row_cut(self, view: View, find: Finder, context: int, source: Source, position: int) -> Cut:
        """The same between rows, whose ends `find` knows."""
        found = search(view, find, context, position, self.longest, folds=source.folds_newlines)
        if found is None:
            raise self.too_long(f"{source.label}: the row at offset {position}", limits.ROW_BYTES)
        return Cut(found)

    def too_long(self, what: str, limit: int) -> InputError:
        if self.longest < limit:
            return InputError(
                f"{what} runs on for over {format_size(self.longest)}, more than --max-memory "
                "leaves room for; raise that, or break the text up"
            )
        return InputError(
            f"{what} is past the limit of {limit >> 20} MiB; break the text up (under --split "
            "none or --split-pattern, only a special token does)"
        )
