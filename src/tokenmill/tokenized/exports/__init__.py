"""Token arrays as other tools read them. `docs/format.md` has the layouts."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from tokenmill import limits
from tokenmill.corpus.splits import TRAIN, VALID
from tokenmill.errors import InputError
from tokenmill.options import group, option
from tokenmill.runtime import files
from tokenmill.runtime.resources import Runtime
from tokenmill.tokenized.array import MASK, TokenArray
from tokenmill.tokenized.exports import llmc, megatron, nanogpt, parquet
from tokenmill.tokenized.exports.export import Export
from tokenmill.tokenizer.model import Model


class _Format(NamedTuple):
    write: Callable[[Export], list[Path]]
    file_name: str  # in a dataset; `short` is the split's name, but `val` for `valid`
    has_shards: bool = False
    check: Callable[[Model, int | None], None] = lambda model, shard_tokens: None


_EXPORTED = {
    "nanogpt": _Format(nanogpt.write, "{short}.bin", check=nanogpt.check),
    "llmc": _Format(llmc.write, "{name}_{short}.bin", has_shards=True, check=llmc.check),
    "megatron": _Format(megatron.write, "{name}_{split}_text_document.bin", check=megatron.check),
    "parquet": _Format(parquet.write, "{split}.parquet", has_shards=True),
}
FORMATS = ("npy", *_EXPORTED)
SHARDED_FORMATS = tuple(name for name, format in _EXPORTED.items() if format.has_shards)

_BARE_IDS = ("nanogpt", "llmc", "megatron")
_FOREIGN_ENDINGS = (
    ".7z .arrow .avro .bz2 .csv .db .ds .feather .gz .h5 .hdf5 .joblib .json .jsonl .lz4 .mat .md "
    ".mds .msgpack .ndjson .npz .orc .pickle .pkl .pt .pth .safetensors .sqlite .tar .tfrecord "
    ".tfrecords .tgz .tsv .txt .xz .zarr .zip .zst"
)
# The endings that promise a reader some layout, each with those of our formats that have it.
_PROMISED_FORMATS: dict[str, tuple[str, ...]] = {
    ".npy": ("npy",),
    ".idx": ("megatron",),
    **dict.fromkeys((".parquet", ".pq"), ("parquet",)),
    **dict.fromkeys((".bin", ".dat", ".raw", ".memmap", ".mmap", ".u16", ".uint16"), _BARE_IDS),
    **dict.fromkeys(_FOREIGN_ENDINGS.split(), ()),
}


@group("output")
class OutputOptions:
    format: tuple[str, ...] = option(
        default=(),
        help="also write this trainer's format, or rows for load_dataset (parquet)",
        choices=FORMATS,
    )
    shard_tokens: int | None = option(
        default=None,
        help="cut each array into numbered shards of this many tokens, such as 100M",
        metavar="N",
        is_count=True,
    )

    pack: int | None = option(
        default=None,
        help="also arrange each split's documents into rows of this many tokens",
        metavar="N",
        is_count=True,
        example=64,
    )
    too_long: str | None = option(
        default=None,
        help="what packing does with a conversation that is longer than a row (default: drop, "
        "but refuse to drop over a twentieth)",
        choices=("drop", "cut"),
        needs="pack",
    )

    def __post_init__(self) -> None:
        least, most = limits.SHORTEST_PACKED_ROW, limits.LONGEST_PACKED_ROW
        if self.pack is not None and not least <= self.pack <= most:
            raise InputError(f"--pack must be from {least} to {most:,}, not {self.pack}")

    @property
    def only_format(self) -> str:
        """For a command that writes one array, and no dataset."""
        if len(set(self.format)) > 1:
            raise InputError("one file has one --format; run the command once for each")
        return self.format[0] if self.format else "npy"

    @property
    def exports(self) -> list[str]:
        return [name for name in dict.fromkeys(self.format) if name in _EXPORTED]


def check_ending(target: Path, output: OutputOptions) -> None:
    """Refuses a file name that would make a reader take the array for another format."""
    format = output.only_format
    promised = _PROMISED_FORMATS.get(target.suffix.lower(), FORMATS)
    if format not in promised and "npy" not in output.format:
        remedy = (
            f"give --format {' or '.join(promised)}, or" if promised else "no --format fits, so"
        )
        ending = ".npy" if format == "npy" else Path(_EXPORTED[format].file_name).suffix
        raise InputError(
            f"{target} would hold the {format} format, which a reader of {target.suffix} files "
            f"misreads; {remedy} end the name in {ending}"
        )


def check_format(
    format: str, model: Model, shard_tokens: int | None, has_mask: bool = False
) -> None:
    """Refuses, before any long work, what the format cannot hold."""
    if has_mask and format in _BARE_IDS:
        raise InputError(
            f"the {format} format cannot carry the mask of conversations, so their prompts would "
            "be trained on too; use the .npy arrays, or --format parquet"
        )
    if format in _EXPORTED:
        _EXPORTED[format].check(model, shard_tokens)


def export_array(
    format: str,
    array: TokenArray,
    model: Model,
    target: Path,
    *,
    shard_tokens: int | None = None,
    split: str | None = None,
    runtime: Runtime,
) -> list[Path]:
    """Writes `target`, or files named after it. `split` is given for an array of a dataset."""
    check_format(format, model, shard_tokens, MASK in array.files)
    if not _has_rows(array):
        raise InputError(f"there is no token to write as {format}; check the sources")
    if shard_tokens and format not in SHARDED_FORMATS:
        runtime.reporter.notice(
            f"the {format} format has no shards, so its tokens go into one file"
        )
    files.require_space(target.parent, array.tokens * model.id_bytes, f"the {format} export")
    target.parent.mkdir(parents=True, exist_ok=True)
    with runtime.reporter.stage(f"export {format}", array.tokens, "tokens") as advance:
        export = Export(array, model, target, shard_tokens, split, runtime, advance)
        return _EXPORTED[format].write(export)


def _has_rows(array: TokenArray) -> bool:
    return bool(len(array.packing.files) if array.packing else array.tokens)


def export_corpus(
    format: str,
    name: str,
    splits: dict[str, TokenArray],
    model: Model,
    folder: Path,
    *,
    shard_tokens: int | None,
    runtime: Runtime,
) -> dict[str, list[str]]:
    """Writes each split under the name that its trainer expects, and gives the relative paths."""
    written = {}
    for split, array in splits.items():
        short = "val" if split == VALID and "val" not in splits else split
        file_name = _EXPORTED[format].file_name.format(name=name, split=split, short=short)
        if _has_rows(array) or split == TRAIN:
            paths = export_array(
                format,
                array,
                model,
                folder / "tokenized" / format / name / file_name,
                shard_tokens=shard_tokens,
                split=split,
                runtime=runtime,
            )
            written[split] = [path.relative_to(folder).as_posix() for path in paths]
    return written
