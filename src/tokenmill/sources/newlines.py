"""Line ends as LF, as in Python's text mode. Text without a CR costs one search for that byte."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import replace

from tokenmill import _kernel
from tokenmill.sources.block import Block

# Gives the first place that it seeks within a window of text, from a start to a stop.
Finder = Callable[[bytes, int, int], int | None]


def fold_newlines(block: Block) -> Block:
    """For a block that spells no separators."""
    if not (folded := _kernel.fold_newlines(block)):
        return block
    (text, ends), count = folded
    return replace(block, text=text, ends=ends).logged(line_ends=count)


def find_as_folded(find: Finder, window: bytes, start: int, stop: int) -> int | None:
    """Finds a place in the text as it will be once folded, and so never one within a CRLF."""
    if b"\r" not in window:
        return find(window, start, stop)

    def folded(position: int) -> int:
        return position - window.count(b"\r\n", 0, position)

    found = find(fold_newlines(Block(window)).text, folded(start), folded(stop))
    if found is None:
        return None
    return bisect_right(range(len(window) + 1), found, key=folded) - 1
