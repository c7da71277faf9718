"""One array without a dataset around it, as `tokenmill encode` writes it."""

import glob
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tokenmill.corpus.corpus import Corpus
from tokenmill.corpus.selection import Selection
from tokenmill.corpus.splits import TRAIN
from tokenmill.errors import InputError
from tokenmill.runtime import files
from tokenmill.runtime.resources import Runtime
from tokenmill.tokenized.array import MASK, Packing, TokenArray
from tokenmill.tokenized.encoder import encode
from tokenmill.tokenized.exports import (
    SHARDED_FORMATS,
    OutputOptions,
    check_ending,
    check_format,
    export_array,
)
from tokenmill.tokenized.npy import NpyFiles, companion_path, existing_files
from tokenmill.tokenized.record import PackingRecord
from tokenmill.tokenized.writer import Target
from tokenmill.tokenizer.model import Model

_PACKING = "packing"


class StandaloneArray(NamedTuple):
    paths: list[Path]
    array: TokenArray  # for its figures: its files have moved
    packing: PackingRecord | None


def check_target(
    target: Path, model: Model, output: OutputOptions, *, has_mask: bool, force: bool
) -> None:
    """The refusals that need no text."""
    if target.is_dir():
        raise InputError(f"{target} is a folder; name a file")
    check_ending(target, output)
    check_format(output.only_format, model, output.shard_tokens, has_mask)
    if output.pack and output.only_format not in ("npy", "parquet"):
        raise InputError(f"the {output.only_format} format has no rows; leave out --pack")
    is_taken = output.only_format == "npy" and target.exists() and target.stat().st_size
    if is_taken and not (force or _earlier_array(target)):
        raise InputError(
            f"{target} exists, and tokenmill did not write it; choose another name or add --force"
        )


def encode_to_file(
    corpus: Corpus,
    selection: Selection,
    model: Model,
    target: Path,
    output: OutputOptions,
    runtime: Runtime,
    *,
    force: bool,
) -> StandaloneArray:
    format, is_npy = output.only_format, output.only_format == "npy"
    staged = runtime.scratch / "output" / target.name
    staged.parent.mkdir()
    ids = staged if is_npy else runtime.scratch_file(".npy")
    shard_tokens = output.shard_tokens if is_npy else None
    targets = {TRAIN: Target(ids, companion_path(ids, "offsets"), shard_tokens)}
    array = encode(corpus, selection, model, targets, runtime).arrays[TRAIN]
    made, packing = array.paths, None
    if output.pack:
        from tokenmill.tokenized.packer import Packer, check_few_too_long

        packer, path = Packer(array, output.pack, output.too_long), companion_path(ids, _PACKING)
        if output.too_long is None:
            check_few_too_long([packer], output.pack)
        packing = packer.write(path, path.name, runtime)
        array = replace(array, packing=Packing.open(path, output.pack))
        made.insert(-1, path)
    if not is_npy:
        made = export_array(
            format,
            array,
            model,
            staged,
            shard_tokens=output.shard_tokens,
            runtime=runtime,
        )

    earlier = _earlier_array(target) if is_npy else []
    written = [target.with_name(path.name) for path in made]
    for path, place in zip(made, written, strict=True):
        if not (force or place in earlier):
            files.check_replaceable(path, place)
    if format in SHARDED_FORMATS:
        _refuse_other_shards(written)
    # The old offsets go first and the new ones come last, so that old and new files together
    # never pass for a whole array.
    for stale in reversed(earlier):
        stale.unlink()
    for path, place in zip(made, written, strict=True):
        files.install(path, place, replace=True)
    return StandaloneArray(written, array, packing)


def _refuse_other_shards(shards: list[Path]) -> None:
    """Trainers take shards by a glob, so one left from a longer array would be trained on."""
    stem = glob.escape(shards[0].stem)
    pattern = re.sub(r"(?<=_)0{5,}$", lambda zeros: "[0-9]" * len(zeros[0]), stem)
    pattern += glob.escape(shards[0].suffix)
    if others := set(shards[0].parent.glob(pattern)) - set(shards):
        raise InputError(f"{min(others)} would pass for a shard of this array; remove it first")


def _earlier_array(target: Path) -> list[Path]:
    """The files of an array that an earlier run wrote here, known by offsets that fit it."""
    ids = existing_files(target)
    try:
        offsets = NpyFiles([companion_path(target, "offsets")])
        end = int.from_bytes(offsets.read(max(len(offsets) - 1, 0), len(offsets)), "little")
        if ids and end != len(NpyFiles(ids)):
            return []
    except InputError:
        return []
    mask, packing = companion_path(target, MASK), companion_path(target, _PACKING)
    beside = []
    with suppress(InputError):
        files = NpyFiles(existing_files(mask) or [mask])
        beside += files.paths if (files.dtype, len(files)) == ("bool", end) else []
    with suppress(InputError):
        beside += Packing.open(packing, 0).files.paths
    return [*ids, *beside, *offsets.paths]
