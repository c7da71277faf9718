"""A token array: ids in one file or in shards, and the offsets of their documents."""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, SupportsIndex

from tokenmill.errors import InputError
from tokenmill.sources.record import SourceRecord
from tokenmill.tokenized.npy import NpyFiles
from tokenmill.tokenized.record import ArrayRecord, Stretch

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from tokenmill.tokenized.memory_maps import ShardedTokens
    from tokenmill.tokenized.origins import Origin, Origins, SourceFile

IDS, MASK = "ids", "mask"
PACKING_COLUMNS = 3


class Packing(NamedTuple):
    """An index over an array's ids: the row, the start and the length of each segment."""

    files: NpyFiles
    length: int  # of a row

    @classmethod
    def open(cls, path: Path, length: int) -> "Packing":
        return cls(NpyFiles([path], PACKING_COLUMNS), length)


@dataclass(frozen=True, repr=False)
class TokenArray:
    """A sequence of documents, each an array of ids with its end-of-text token.

    `ids` and `offsets` are for users. tokenmill itself reads `id_files` and `offset_files`, since
    mapped pages would count against its memory cap.
    """

    files: Mapping[str, NpyFiles]  # by name: the arrays that have an item for every token
    offset_files: NpyFiles
    separators: int  # how many of the tokens are end-of-text
    text_bytes: int = 0  # separators left out
    stretches: Sequence[Stretch] = ()
    origins: "Origins | None" = None
    text_files: tuple[tuple[int, int], ...] = ()  # as in its record
    packing: Packing | None = None

    @classmethod
    def open(
        cls,
        record: ArrayRecord,
        locate: Callable[[str], Path],
        list_files: "Callable[[], Sequence[SourceFile]]" = tuple,
    ) -> "TokenArray":
        """`list_files` gives the files that its documents came from."""
        from tokenmill.tokenized.origins import Origins

        files = {name: NpyFiles(list(map(locate, paths))) for name, paths in record.files.items()}
        offsets = NpyFiles([locate(record.offsets)])
        origins = Origins(partial(locate, record.origins), list_files) if record.origins else None
        packed = record.packing
        packing = Packing.open(locate(packed.file), packed.length) if packed else None
        stated = record.separators, record.text_bytes, record.stretches
        return cls(files, offsets, *stated, origins, record.text_files, packing)

    def record(
        self, folder: Path, tokenizer: str, sources: Sequence[SourceRecord] = ()
    ) -> ArrayRecord:
        """As the manifest of the dataset in `folder` lists it."""

        def names(files: NpyFiles) -> list[str]:
            return [path.relative_to(folder).as_posix() for path in files.paths]

        return ArrayRecord(
            tokenizer=tokenizer,
            ids=names(self.id_files),
            offsets=names(self.offset_files)[0],
            dtype=self.id_files.dtype,
            tokens=self.tokens,
            separators=self.separators,
            documents=len(self),
            text_bytes=self.text_bytes,
            sources=list(sources),
            stretches=list(self.stretches),
            origins=names(self.origins.runs)[0] if self.origins else None,
            origins_hash=self.origins.digest() if self.origins else None,
            mask=names(self.files[MASK]) if MASK in self.files else None,
            targets=self._count_targets(),
            text_files=self.text_files,
        )

    def _count_targets(self) -> int | None:
        if MASK not in self.files:
            return None
        mask, step = self.files[MASK], 1 << 22
        return sum(int(mask[at : at + step].sum()) for at in range(0, len(mask), step))

    @property
    def paths(self) -> list[Path]:
        return [path for files in (*self.files.values(), self.offset_files) for path in files.paths]

    @property
    def id_files(self) -> NpyFiles:
        return self.files[IDS]

    @property
    def tokens(self) -> int:
        return len(self.id_files)

    @cached_property
    def ids(self) -> "NDArray[Any] | ShardedTokens":
        from tokenmill.tokenized.memory_maps import map_files

        return map_files(self.id_files)

    @cached_property
    def mask(self) -> "NDArray[Any] | ShardedTokens | None":
        """For conversations: whether each token is a target. It is not shifted."""
        from tokenmill.tokenized.memory_maps import map_files

        return map_files(self.files[MASK]) if MASK in self.files else None

    @cached_property
    def offsets(self) -> "NDArray[Any] | ShardedTokens":
        """Each document's first position in `ids`, and then their length."""
        from tokenmill.tokenized.memory_maps import map_files

        return map_files(self.offset_files)

    def __len__(self) -> int:
        return len(self.offset_files) - 1

    def __getitem__(self, document: SupportsIndex) -> "NDArray[Any]":
        start, stop = self.offsets[self._index(document) :][:2].tolist()
        ids: NDArray[Any] = self.ids[start:stop]
        return ids

    def origin(self, document: SupportsIndex) -> "Origin":
        """The corpus, the source and the row that a document came from."""
        if self.origins is None:
            raise InputError(
                "this array has no record of its documents' origins; rerun `tokenmill build` on a "
                "dataset of an earlier release, and open the array from the dataset"
            )
        return self.origins[self._index(document)]

    def are_examples(self, first: int, stop: int) -> "NDArray[np.bool_]":
        """Whether each of a range of documents was rendered from a conversation."""
        import numpy as np

        from tokenmill.tokenized.origins import ROW_BITS

        if not (self.text_files and self.origins):
            return np.full(stop - first, MASK in self.files)
        files = self.origins.codes(first, stop).astype(np.int64) >> ROW_BITS
        return np.asarray(np.ravel(self.text_files).searchsorted(files, "right") % 2 == 0)

    def _index(self, document: SupportsIndex) -> int:
        index = operator.index(document)
        if not -len(self) <= index < len(self):
            raise IndexError(f"there is no document {index} among {len(self):,}")
        return index % len(self)

    def __reduce__(self) -> tuple[Any, ...]:
        """With the maps, which refuse files that have changed, and without the many stretches."""
        stated = (
            (() if key.name == "stretches" else getattr(self, key.name)) for key in fields(self)
        )
        maps = {"ids": self.ids, "offsets": self.offsets, "mask": self.mask}
        return type(self), tuple(stated), maps

    def __repr__(self) -> str:
        return f"<TokenArray: {len(self):,} documents, {self.tokens:,} {self.id_files.dtype} ids>"

    def next_bound(self, position: int) -> int:
        """The first position from there at which a document starts, or the array ends."""
        document = min(self.offset_files.first_at_least(position), len(self))
        return int(self.offset_files.array(document, document + 1)[0])

    def spans(self, step: int) -> Iterator[tuple["NDArray[np.int64]", "NDArray[np.int64]"]]:
        """The starts and lengths of `step` documents at a time. End-of-text is left out."""
        import numpy as np

        for first in range(0, len(self), step):
            offsets = self.offset_files.array(first, first + step + 1).astype(np.int64)
            lengths = np.diff(offsets)
            lengths[: max(self.separators - first, 0)] -= 1  # only the last may have none
            yield offsets[:-1], lengths
