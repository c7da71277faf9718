"""A small, fixed sample of a corpus's text, for choices that come before the first whole pass."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from itertools import accumulate

from tokenmill.corpus.corpus import Corpus
from tokenmill.corpus.reader import Reader
from tokenmill.corpus.stages import Filter
from tokenmill.errors import InputError
from tokenmill.runtime.resources import Runtime
from tokenmill.sources.block import FIRST_REASON
from tokenmill.sources.cutter import Boundaries

_PLACES, _EXCERPT_BYTES = 16, 1 << 16


def excerpts(
    corpus: Corpus, filters: Sequence[Filter], boundaries: Boundaries, runtime: Runtime
) -> Iterator[bytes]:
    """About a megabyte from evenly spaced places, less the documents that the filters drop.

    A source that can only be read from its start, such as a compressed one, gives its whole share
    from there. The sizes of the runtime's blocks and pieces play no part.
    """
    piece_bytes = max(corpus.size // _PLACES, _EXCERPT_BYTES)
    runtime = replace(runtime, block_bytes=_EXCERPT_BYTES, piece_bytes=piece_bytes)
    pieces = Corpus(corpus.sources).pieces(runtime)
    if not (ends := list(accumulate(piece.size for piece in pieces))) or not ends[-1]:
        return
    places = (ends[-1] * (2 * place + 1) // (2 * _PLACES) for place in range(_PLACES))
    columns = [column for each in filters for column in each.columns]
    for index, shares in Counter(bisect_right(ends, place) for place in places).items():
        wanted = shares * _EXCERPT_BYTES
        blocks = Reader([pieces[index]], runtime).blocks(boundaries, columns=columns)
        # The whole pass that follows reports a source's first fault, which this one may not be.
        with suppress(InputError, UnicodeDecodeError), closing(blocks):
            for block in blocks:
                for each in filters:
                    block = block.with_fate(each.mask(block), FIRST_REASON)
                yield block.take().text[:wanted].replace(block.separator, b"")
                if (wanted := wanted - len(block.text)) <= 0:
                    break
