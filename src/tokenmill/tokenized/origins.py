"""Which row of which file each document of an array came from.

An origin's *code* is one number: the file's index, and below it the row. A file of origins lists
runs of documents whose codes count upwards, each as its first document and its first code. So an
array in the order of its sources takes one run for each gap, and nothing for each document.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from tokenmill.tokenized.npy import NpyFiles, NpyWriter

Codes = NDArray[np.uint64]
SourceFile = tuple[str, str]  # its corpus, and its name
ROW_BITS = 36
_PAGE = 512  # documents
_STEP = 1 << 18  # runs that are read at once


class Origin(NamedTuple):
    corpus: str  # in a mixture, the part
    source: str  # the file, as the manifest names it
    row: int  # from 0; in a text file, the number of the document


@dataclass(frozen=True)
class Origins:
    """Both of its files are fetched only when they are first needed."""

    locate: Callable[[], Path]
    list_files: Callable[[], Sequence[SourceFile]] = tuple

    @cached_property
    def runs(self) -> NpyFiles:
        return NpyFiles([self.locate()])

    @cached_property
    def files(self) -> Sequence[SourceFile]:
        return self.list_files()

    @cached_property
    def _page(self) -> Callable[[int], Codes]:
        """Keeps the last one, since origins are mostly asked for in order."""
        return lru_cache(1)(lambda page: self.codes(page * _PAGE, (page + 1) * _PAGE))

    def __reduce__(self) -> tuple[Any, ...]:
        """Without the dataset that finds its files."""
        path, state = self.runs.paths[0], {"runs": self.runs, "files": self.files}
        return type(self), (path.absolute,), state

    def __getitem__(self, document: int) -> Origin:
        self.runs.check_unchanged(0, self.runs.paths[0])  # a kept page is not read again
        page, place = divmod(document, _PAGE)
        file, row = divmod(int(self._page(page)[place]), 1 << ROW_BITS)
        return Origin(*self.files[file], row)

    def codes(self, start: int, stop: int) -> Codes:
        """Of a range of documents."""
        first, last = (self.runs.first_at_least(document, 2) for document in (start + 1, stop))
        starts, codes = self.runs.array(2 * (first - 1), 2 * last).reshape(-1, 2).T
        documents = np.arange(start, stop, dtype=np.uint64)
        run = starts.searchsorted(documents, "right") - 1
        return np.asarray(codes[run] + documents - starts[run])

    def digest(self) -> str:
        digest = xxhash.xxh3_128()
        for runs in self.each_run():
            digest.update(runs.data)
        return digest.hexdigest()

    def each_run(self) -> Iterator[Codes]:
        """All the runs, many at a time, as rows of a document and a code."""
        for start in range(0, len(self.runs), 2 * _STEP):
            yield self.runs.array(start, start + 2 * _STEP).reshape(-1, 2)


def write_origins(path: Path, all_codes: Iterable[Codes]) -> Origins:
    """Takes the documents' codes in order. The bytes do not depend on how they are grouped."""
    writer, runs, documents, following = NpyWriter(path, 8), 0, 0, None
    for codes in filter(len, all_codes):
        starts = np.flatnonzero(np.append(codes[0] != following, np.diff(codes) != 1))
        writer.write(2 * runs, as_runs(documents + starts, codes[starts]))
        runs, documents, following = runs + len(starts), documents + len(codes), codes[-1] + 1
    writer.finish(2 * runs)
    return Origins(lambda: path)


def as_runs(documents: NDArray[np.integer], codes: Codes) -> bytes:
    return np.stack([documents.astype(np.uint64), codes], axis=1).tobytes()
