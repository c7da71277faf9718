"""Examples as runs of text, each of one kind. This is the form in which a worker returns them."""

from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import NamedTuple

# The bits of a segment's kind.
TARGET = 1
TOKEN = 2  # a control token; a row that lists these has no other special token
END = 4  # an empty segment that ends an example

SPELLED = "spelled_specials"  # the remark on a row whose control tokens are listed

Segment = tuple[str, int]


class Example(NamedTuple):
    text: str
    targets: list[tuple[int, int]]  # ranges of characters, in order
    messages: int  # how many of the conversation's messages were rendered


def segments_of(examples: Iterable[Example]) -> Iterator[Segment]:
    for text, targets, _ in examples:
        bounds = [0, *chain.from_iterable(targets), len(text)]
        for number, (start, stop) in enumerate(pairwise(bounds)):
            if start < stop:
                yield text[start:stop], TARGET if number % 2 else 0
        yield "", END
