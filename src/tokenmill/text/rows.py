"""What the row formats share: finding the text column, and Arrow strings as a block."""

from collections.abc import Sequence
from typing import Any

import numpy

from tokenmill import limits
from tokenmill.errors import InputError
from tokenmill.text.block import Block
from tokenmill.text.source import Source


def match_column(names: Sequence[str], wanted: str) -> str | None:
    """The column of that name or else, if only one fits, that name in another letter case."""
    if wanted in names:
        return wanted
    alike = [name for name in names if name.strip().casefold() == wanted.casefold()]
    return alike[0] if len(alike) == 1 else None


def find_column(names: Sequence[str], source: Source) -> str:
    wanted = source.reading.column
    if (name := match_column(names, wanted)) is None:
        shown = ", ".join(repr(name[:40]) for name in names[:20]) or "none"
        raise InputError(
            f"{source.label} has no column {wanted!r}; pick one with --column (it has {shown})"
        )
    if names.count(name) > 1:
        raise InputError(f"{source.label} has two columns named {name!r}; rename one")
    return name


def row_too_long(where: str) -> InputError:
    return InputError(
        f"{where} is past the limit of {limits.ROW_BYTES >> 20} MiB for a row; break it up"
    )


def block_of(strings: Any, source: Source) -> Block:
    """An Arrow array of strings without nulls, taken by its buffers."""
    if len(strings) == 0:
        return Block.of_rows([])
    if source.reading.newlines == "lf":
        import pyarrow.compute

        strings = pyarrow.compute.replace_substring(strings, "\r\n", "\n")
    _, offsets, data = strings.buffers()
    width = numpy.int64 if str(strings.type).startswith("large") else numpy.int32
    bounds = numpy.frombuffer(offsets, width, len(strings) + 1, strings.offset * width().itemsize)
    text = data[bounds[0] : bounds[-1]].to_pybytes() if data else b""
    return Block(text, (bounds[1:] - bounds[0]).astype(numpy.uint64).tobytes())
