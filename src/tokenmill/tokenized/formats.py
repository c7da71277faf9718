"""Token arrays as nanoGPT, llm.c and Megatron-LM read them. `docs/migrating.md` has the layouts."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from tokenmill import limits
from tokenmill.errors import InputError
from tokenmill.options import group, option
from tokenmill.runtime import files
from tokenmill.runtime.progress import Advance, Reporter
from tokenmill.tokenized.array import TokenArray
from tokenmill.tokenized.npy import NpyFiles
from tokenmill.tokenizer.model import Model

if TYPE_CHECKING:
    from numpy.typing import NDArray

FORMATS = ("npy", "nanogpt", "llmc", "megatron")  # the others are exported from npy

_BLOCK = 1 << 20  # numbers in memory at a time

_LLMC_HEADER = struct.Struct("<3i1012x")  # magic, version, tokens
_LLMC_MAGIC = {2: (20240520, 1), 4: (20240801, 7)}  # by the bytes of an id
_LLMC_SHARD_TOKENS = 100_000_000
_LLMC_USUAL_BATCH = 1 << 19  # 8 processes, 64 sequences of 1,024 tokens

_MEGATRON_HEADER = struct.Struct("<9sQBQQ")  # magic, version, dtype, sequences, documents + 1
_MEGATRON_UINT16_BELOW = 65_500
_MEGATRON_DTYPE_CODES = {"<u2": 8, "<i4": 4}


@group("output")
class Output:
    format: tuple[str, ...] = option(
        default=(), help="also write this trainer's format", choices=FORMATS
    )
    shard_tokens: int | None = option(
        default=None,
        help="cut each array into numbered shards of this many tokens, such as 100M",
        metavar="N",
        is_size=True,
    )

    @property
    def exports(self) -> list[str]:
        return [name for name in dict.fromkeys(self.format) if name != "npy"]


def check_format(format: str, model: Model, shard_tokens: int | None) -> None:
    """Refuses, before any long work, what the format cannot hold."""
    if format == "nanogpt" and model.id_bytes > 2:
        raise InputError(
            f"nanoGPT reads only uint16, which cannot hold this tokenizer's ids up to "
            f"{model.size - 1:,}; use a vocabulary of at most 65,536, or another --format"
        )
    most = (2 * limits.GIB - 1 - _LLMC_HEADER.size) // model.id_bytes
    if format == "llmc" and (shard_tokens or 0) > most:
        raise InputError(
            f"llm.c cannot seek past 2 GiB, so a shard of {shard_tokens:,} tokens is too large; "
            f"give --shard-tokens {most} or less"
        )


def export_array(
    format: str,
    array: TokenArray,
    model: Model,
    target: Path,
    *,
    shard_tokens: int | None = None,
    first_shard: int = 0,
    reporter: Reporter,
) -> list[Path]:
    """For `x.bin`, writes nanoGPT's `x.bin`, llm.c's `x_000000.bin` on, or `x.bin` and `x.idx`."""
    check_format(format, model, shard_tokens)
    if not array.tokens:
        raise InputError(f"there is no token to write as {format}; check the sources")
    if shard_tokens and format != "llmc":
        reporter.notice(f"the {format} format has no shards, so its tokens go into one file")
    prefix = target.with_suffix("") if target.suffix.lower() in (".bin", ".idx") else target
    stream = _Stream.for_format(format, array.id_files, model)
    files.require_space(target.parent, len(stream) * stream.id_bytes, f"the {format} export")
    target.parent.mkdir(parents=True, exist_ok=True)
    with reporter.stage(f"export {format}", len(stream), "tokens") as advance:
        if format == "llmc":
            shards = _llmc_shards(stream, shard_tokens or _LLMC_SHARD_TOKENS, reporter)
            paths = [Path(f"{prefix}_{first_shard + i:06}.bin") for i in range(len(shards))]
            for path, shard in zip(paths, shards, strict=True):
                header = _LLMC_HEADER.pack(*_LLMC_MAGIC[stream.id_bytes], len(shard))
                stream.write(path, shard, advance, header)
            return paths
        paths = [target]
        if format == "megatron":
            paths = [Path(f"{prefix}.bin"), Path(f"{prefix}.idx")]
            with paths[1].open("wb") as file:
                _write_megatron_index(file, array.offset_files, stream)
        stream.write(paths[0], range(len(stream)), advance)
        return paths


def export_corpus(
    format: str,
    name: str,
    splits: dict[str, TokenArray],
    model: Model,
    folder: Path,
    *,
    shard_tokens: int | None,
    reporter: Reporter,
) -> dict[str, list[str]]:
    """Writes each split under the name that its trainer expects, and gives the relative paths."""
    written = {}
    for split, array in splits.items():
        short = "train" if split == "train" else "val"
        file_name = {
            "nanogpt": f"{short}.bin",
            "llmc": f"{name}_{short}.bin",
            "megatron": f"{name}_{split}_text_document.bin",
        }[format]
        paths = export_array(
            format,
            array,
            model,
            folder / "tokenized" / format / name / file_name,
            shard_tokens=shard_tokens,
            first_shard=1 if split == "train" else 0,
            reporter=reporter,
        )
        written[split] = [path.relative_to(folder).as_posix() for path in paths]
    return written


@dataclass(frozen=True)
class _Stream:
    """Our ids up to `kept`, with end-of-text tokens around them as a trainer wants them."""

    ids: NpyFiles
    dtype: str
    kept: int
    before: tuple[int, ...] = ()
    after: tuple[int, ...] = ()

    @classmethod
    def for_format(cls, format: str, ids: NpyFiles, model: Model) -> "_Stream":
        count = len(ids)
        separator = () if model.end_of_text is None else (model.end_of_text,)
        is_closed = tuple(ids.array(count - 1, count)) == separator
        if format == "llmc":
            # Each separator moves from the end of one document to the start of the next.
            return cls(ids, f"<u{model.id_bytes}", count - is_closed, before=separator)
        if format == "megatron":
            # It shuffles documents and joins them, so the last one needs its separator too.
            dtype = "<u2" if model.size < _MEGATRON_UINT16_BELOW else "<i4"
            return cls(ids, dtype, count, after=() if is_closed else separator)
        return cls(ids, "<u2", count)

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
            for start, stop in _blocks(max(first, 0), min(last, self.kept)):
                file.write(_fitted(self.ids.array(start, stop), self.dtype, path, "the id"))
                advance(stop - start)
            if last > self.kept:
                file.write(np.array(self.after, self.dtype).data)


def _blocks(start: int, stop: int) -> Iterator[tuple[int, int]]:
    return ((at, min(at + _BLOCK, stop)) for at in range(start, stop, _BLOCK))


def _fitted(numbers: "NDArray[Any]", dtype: str, path: Path, what: str) -> memoryview:
    """The numbers' bytes as `dtype`. A plain cast would wrap around in silence."""
    import numpy as np

    if (greatest := int(numbers.max())) > np.iinfo(dtype).max:
        raise InputError(
            f"{path.name}: {what} {greatest:,} does not fit this format's {np.dtype(dtype).name}; "
            "choose another --format"
        )
    return numbers.astype(dtype, copy=False).data


def _llmc_shards(stream: _Stream, size: int, reporter: Reporter) -> list[range]:
    starts = range(0, len(stream), size)
    if len(starts) > limits.SHARDS:
        raise InputError(
            f"{len(starts):,} llm.c shards are past the limit of {limits.SHARDS:,}; "
            "give a larger --shard-tokens"
        )
    shards = [range(start, min(start + size, len(stream))) for start in starts]
    if stream.id_bytes > 2:
        reporter.notice("these ids need uint32 shards, which in llm.c only train_llama3.py reads")
    if len(shards[-1]) <= _LLMC_USUAL_BATCH < len(shards[0]):
        reporter.notice(
            f"the last llm.c shard holds {len(shards[-1]):,} tokens; leave it out if that is not "
            "more than one batch, as llm.c then refuses it"
        )
    return shards


def _write_megatron_index(file: BinaryIO, offsets: NpyFiles, stream: _Stream) -> None:
    """One sequence for each document: the lengths, the positions in bytes, then 0 to the count."""
    import numpy as np

    count = len(offsets) - 1
    code = _MEGATRON_DTYPE_CODES[stream.dtype]
    file.write(_MEGATRON_HEADER.pack(b"MMIDIDX\0\0", 1, code, count, count + 1))
    for start, stop in _blocks(0, count):
        lengths = np.diff(offsets.array(start, stop + 1).astype(np.int64))
        if stop == count:
            lengths[-1] += len(stream.after)
        file.write(_fitted(lengths, "<i4", Path(file.name), "a document's length of"))
    for start, stop in _blocks(0, count):
        file.write((offsets.array(start, stop).astype("<i8") * stream.id_bytes).data)
    for start, stop in _blocks(0, count + 1):
        file.write(np.arange(start, stop, dtype="<i8").data)
