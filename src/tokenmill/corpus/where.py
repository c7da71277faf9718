"""The filter of `--where`, and the check that every source has the columns that it tests."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any

import pyarrow
from pyarrow import compute

from tokenmill import _kernel
from tokenmill.corpus import reasons
from tokenmill.corpus.comparisons import IncomparableError, compare
from tokenmill.corpus.conditions import MEASURES, TEXT, Column, Comparison, Condition, Test
from tokenmill.corpus.stages import Filter
from tokenmill.errors import InputError
from tokenmill.runtime.resources import Runtime
from tokenmill.runtime.threads import ordered_map
from tokenmill.sources.block import Block
from tokenmill.sources.cutter import Boundaries, Cutter
from tokenmill.sources.formats import read_blocks
from tokenmill.sources.pieces import whole
from tokenmill.sources.source import Source

_MEASURED_AT_ONCE = 1 << 14  # the measures of very short documents far outweigh their text
_PROBE_BYTES = 1 << 16
_JOINS = {"and": compute.and_kleene, "or": compute.or_kleene}


@dataclass(frozen=True)
class Where(Filter):
    """A verdict is true, false or unknown, as in SQL. Only a true one keeps a document."""

    conditions: Sequence[Condition]
    spares_plain_text: bool = False  # which then loses only what is known to fail

    @property
    def reasons(self) -> Sequence[str]:
        return [f"{reasons.WHERE}{condition.text}" for condition in self.conditions]

    @cached_property
    def columns(self) -> Sequence[str]:
        return [column.name for column in self._comparisons if not column.is_measure]

    @property
    def memory_per_byte(self) -> int:
        return 28 if self._measures else 4  # the n-grams of one-letter words take the most

    def check_sources(
        self, sources: Sequence[Source], boundaries: Boundaries, runtime: Runtime
    ) -> None:
        if not (columns := [name for name in self.columns if name != TEXT]):
            return
        cutter = Cutter.within(replace(runtime, block_bytes=_PROBE_BYTES), boundaries)
        files = (
            file
            for source in sources
            if not self._spares(source)
            for file in ([source] if _is_sparse(source) else source.files)
        )
        for _ in ordered_map(partial(_check_columns, columns, cutter), files, runtime.workers):
            pass

    def mask(self, block: Block) -> bytes:
        if not (mask := bytes(len(block))):
            return mask
        parts: dict[Comparison, list[Any]] = defaultdict(list)
        for column, cells in self._cells(block):
            try:
                for comparison in self._comparisons[column]:
                    parts[comparison].append(compare(cells, comparison))
            except IncomparableError as error:
                label = block.source.label if block.source else "a source"
                raise InputError(
                    f"--where: the column {column.name!r} of {label} {error}"
                ) from None
        is_spared = bool(block.source and self._spares(block.source))
        for number, condition in enumerate(self.conditions, 1):
            verdicts = _verdicts(condition.test, parts)
            is_known, passes = verdicts.buffers()
            mask = _kernel.mask_failures(mask, is_known, passes, verdicts.offset, is_spared, number)
        return mask

    def _spares(self, source: Source) -> bool:
        return self.spares_plain_text and source.format in ("text", "lines")

    @cached_property
    def _comparisons(self) -> Mapping[Column, Sequence[Comparison]]:
        by_column = defaultdict(list)
        for each in dict.fromkeys(c for one in self.conditions for c in one.comparisons):
            by_column[each.column].append(each)
        return by_column

    @cached_property
    def _measures(self) -> Mapping[Column, int]:
        return {column: MEASURES[column.name] for column in self._comparisons if column.is_measure}

    def _cells(self, block: Block) -> Iterator[tuple[Column, Any]]:
        """Each column and each measure that is tested, in one or more arrays."""
        documents = len(block)
        for name in self.columns:
            column = Column(name, False)
            if name in block.columns:
                for array in block.columns[name].arrays():
                    yield column, array
            else:
                yield column, _texts(block) if name == TEXT else pyarrow.nulls(documents)
        for first in range(0, documents if self._measures else 0, _MEASURED_AT_ONCE):
            count = min(documents - first, _MEASURED_AT_ONCE)
            values = _kernel.measure_documents(block, first, count, list(self._measures.values()))
            buffers = [None, pyarrow.py_buffer(values)]
            array = pyarrow.Array.from_buffers(pyarrow.float64(), len(values) // 8, buffers)
            for place, column in enumerate(self._measures):
                yield column, array.slice(place * count, count)


def _verdicts(test: Test, parts: Mapping[Comparison, Sequence[Any]]) -> Any:
    if isinstance(test, Comparison):
        arrays = parts[test]
        return pyarrow.concat_arrays(arrays) if len(arrays) > 1 else arrays[0]
    inner = [_verdicts(part, parts) for part in test.parts]
    return (
        compute.invert(*inner) if test.operator == "not" else reduce(_JOINS[test.operator], inner)
    )


def _texts(block: Block) -> Any:
    text, ends = _kernel.spell_ends(block, b"")
    offsets = bytes(8) + ends + len(text).to_bytes(8, "little")
    buffers = [None, pyarrow.py_buffer(offsets), pyarrow.py_buffer(text)]
    return pyarrow.Array.from_buffers(pyarrow.large_string(), len(block), buffers)


def _is_sparse(source: Source) -> bool:
    """Whether a column may first turn up in any row."""
    return source.format in ("json", "jsonl", "wet")


def _check_columns(columns: Sequence[str], cutter: Cutter, source: Source) -> None:
    missing, has_documents = list(columns), False
    for lazy in read_blocks(whole(source), cutter, columns):
        block = lazy.block()
        has_documents |= len(block) > 0
        missing = [name for name in missing if name not in block.columns]
        if not missing or (has_documents and not _is_sparse(source)):
            break
    if missing and has_documents:
        advice = "check its name, or give that source a corpus of its own"
        if missing[0].startswith(f"{TEXT}."):
            advice = f"the measures of a text are {', '.join(MEASURES)}"
        raise InputError(f"--where: no row of {source.label} has a column {missing[0]!r}; {advice}")
