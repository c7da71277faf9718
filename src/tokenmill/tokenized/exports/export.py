"""What the formats share: the export that each is asked for, and the writing of bare ids."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from tokenmill import limits
from tokenmill.errors import InputError
from tokenmill.runtime.progress import Advance
from tokenmill.runtime.resources import Runtime
from tokenmill.tokenized.array import TokenArray
from tokenmill.tokenized.npy import NpyFiles
from tokenmill.tokenizer.model import Model

if TYPE_CHECKING:
    from numpy.typing import NDArray

BLOCK = 1 << 20  # numbers in memory at a time


class Export(NamedTuple):
    array: TokenArray
    model: Model
    target: Path
    shard_tokens: int | None
    split: str | None  # None for an array outside a dataset
    runtime: Runtime
    advance: Advance

    @property
    def prefix(self) -> Path:
        """The target, without an ending that a format adds by itself."""
        has_ending = self.target.suffix.lower() in (".bin", ".idx", ".parquet")
        return self.target.with_suffix("") if has_ending else self.target

    @property
    def separator(self) -> tuple[int, ...]:
        return () if self.model.end_of_text is None else (self.model.end_of_text,)

    @property
    def is_closed(self) -> bool:
        """Whether the last document has its end-of-text token."""
        count = self.array.tokens
        return tuple(self.array.id_files.array(count - 1, count)) == self.separator

    def shard_starts(self, tokens: int, usual_shard_tokens: int) -> range:
        starts = range(0, tokens, self.shard_tokens or usual_shard_tokens)
        if len(starts) > limits.SHARDS:
            raise InputError(
                f"{self.prefix.name}: {len(starts):,} shards are past the limit of "
                f"{limits.SHARDS:,}; give a larger --shard-tokens"
            )
        return starts


@dataclass(frozen=True)
class Stream:
    """Our ids up to `kept`, with end-of-text tokens around them as a trainer wants them."""

    ids: NpyFiles
    dtype: str
    kept: int
    before: tuple[int, ...] = ()
    after: tuple[int, ...] = ()

    def __len__(self) -> int:
        return len(self.before) + self.kept + len(self.after)

    @property
    def id_bytes(self) -> int:
        return int(self.dtype[-1])

    def write(self, path: Path, span: range, advance: Advance, header: bytes = b"") -> None:
        import numpy as np

        first, last = span.start - len(self.before), span.stop - len(self.before)  # in `ids`
        with path.open("wb") as file:
            file.write(header)
            if first < 0:
                file.write(np.array(self.before, self.dtype).data)
            for start, stop in blocks(max(first, 0), min(last, self.kept)):
                file.write(fitted(self.ids.array(start, stop), self.dtype, path, "the id"))
                advance(stop - start)
            if last > self.kept:
                file.write(np.array(self.after, self.dtype).data)


def blocks(start: int, stop: int) -> Iterator[tuple[int, int]]:
    return ((at, min(at + BLOCK, stop)) for at in range(start, stop, BLOCK))


def fitted(numbers: "NDArray[Any]", dtype: str, path: Path, what: str) -> memoryview:
    """The numbers' bytes as `dtype`. A plain cast would wrap around in silence."""
    import numpy as np

    if (greatest := int(numbers.max(initial=0))) > np.iinfo(dtype).max:
        raise InputError(
            f"{path.name}: {what} {greatest:,} does not fit this format's {np.dtype(dtype).name}; "
            "choose another --format"
        )
    return numbers.astype(dtype, copy=False).data
