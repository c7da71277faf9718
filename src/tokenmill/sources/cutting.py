"""Cuts a stream of text into blocks, at places that change no id."""

from collections.abc import Callable, Hashable
from typing import NamedTuple

from tokenmill import _kernel, limits
from tokenmill.errors import InputError
from tokenmill.sources.views import View
from tokenmill.units import format_size

_WORKING_BYTES_PER_BYTE = 20  # of a pre-token that is being merged

Finder = Callable[[bytes, int, int], int | None]


class Boundaries(NamedTuple):
    """What a reader knows of a tokenizer: where its pre-tokens and its documents end."""

    splitter: _kernel.Splitter
    end_of_text: bytes | None
    lacking: bytes = b""  # the bytes for which it has no token
    joins_text: bool = True  # whether text after an end token gets the ids that a file's start does
    splitter_identity: Hashable = None  # equal for splitters that cut alike; None if not known

    @classmethod
    def without_tokenizer(cls, end_of_text: str | None) -> "Boundaries":
        ending = end_of_text.encode() if end_of_text else None
        specials = [(ending, 0, False)] if ending else []
        return cls(_kernel.Splitter(_kernel.Pattern.gpt2, specials, 0), ending)


class Cut(NamedTuple):
    position: int
    is_inside_document: bool = False


def search(view: View, find: Finder, context: int, start: int, reach: int) -> int | None:
    """The first hit within `reach` bytes of `start`, or the stream's end if that comes first."""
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
    whole_up_to: int = 0  # no document of up to this size is cut

    @classmethod
    def within(cls, budget: int, boundaries: Boundaries, whole_up_to: int = 0) -> "Cutter":
        longest = min(limits.PRE_TOKEN_BYTES, budget // _WORKING_BYTES_PER_BYTE)
        return cls(boundaries, longest, budget, whole_up_to)

    @property
    def identity(self) -> Hashable:
        """Equal for cutters that give the same blocks. None if that is not known."""
        return self.boundaries.splitter_identity and (self.boundaries[1:], self[1:])

    def cut(self, view: View, position: int, label: str) -> Cut:
        """The first good cut from `position` on. The byte at `position` must exist."""
        splitter, context = self.boundaries.splitter, self.boundaries.splitter.context
        found = search(view, splitter.find_break, context, position, self.whole_up_to)
        if found is None:
            found = search(
                view, splitter.find_cut, context, position + self.whole_up_to, self.longest
            )
        if found is None:
            raise self.too_long(
                f"{label}: the pre-token at offset {position}", limits.PRE_TOKEN_BYTES
            )
        return Cut(found, search(view, splitter.find_break, context, found, 1) is None)

    def row_cut(self, view: View, find: Finder, context: int, position: int, label: str) -> Cut:
        """The same between rows, whose ends `find` knows."""
        if (found := search(view, find, context, position, self.longest)) is None:
            raise self.too_long(f"{label}: the row at offset {position}", limits.ROW_BYTES)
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
