"""Megatron-LM's indexed dataset, with one sequence for each document."""

import struct
from pathlib import Path

from tokenmill.errors import InputError
from tokenmill.tokenized.exports.export import Export, Stream, blocks, fitted
from tokenmill.tokenized.npy import NpyFiles
from tokenmill.tokenizer.formats import hf_config
from tokenmill.tokenizer.model import Model

_HEADER = struct.Struct("<9sQBQQ")  # magic, version, dtype, sequences, documents + 1
_UINT16_BELOW = 65_500
_DTYPE_CODES = {"<u2": 8, "<i4": 4}


def check(model: Model, shard_tokens: int | None) -> None:
    """Megatron finds the ends of documents by `eos_token`, which in a chat model ends a turn."""
    eos_token = hf_config.named_token(hf_config.of(model), "eos_token")
    if model.separator is not None and eos_token != model.separator:
        raise InputError(
            f"documents would end with {model.separator!r}, but Megatron looks for this "
            f"tokenizer's eos_token, {eos_token!r}; give --eos {eos_token!r}, or a tokenizer whose "
            f"eos_token is {model.separator!r}, as the base model's usually is"
        )


def write(export: Export) -> list[Path]:
    dtype = "<u2" if export.model.size < _UINT16_BELOW else "<i4"
    # Megatron shuffles documents and joins them, so the last one needs its separator too.
    closing = () if export.is_closed else export.separator
    stream = Stream(export.array.id_files, dtype, export.array.tokens, after=closing)
    data, index = Path(f"{export.prefix}.bin"), Path(f"{export.prefix}.idx")
    _write_index(index, export.array.offset_files, stream)
    stream.write(data, range(len(stream)), export.advance)
    return [data, index]


def _write_index(path: Path, offsets: NpyFiles, stream: Stream) -> None:
    """The lengths, the positions in bytes, then 0 to the count."""
    import numpy as np

    count = len(offsets) - 1
    with path.open("wb") as file:
        file.write(_HEADER.pack(b"MMIDIDX\0\0", 1, _DTYPE_CODES[stream.dtype], count, count + 1))
        for start, stop in blocks(0, count):
            lengths = np.diff(offsets.array(start, stop + 1).astype(np.int64))
            if stop == count:
                lengths[-1] += len(stream.after)
            file.write(fitted(lengths, "<i4", path, "a document's length of"))
        for start, stop in blocks(0, count):
            file.write((offsets.array(start, stop).astype("<i8") * stream.id_bytes).data)
        for start, stop in blocks(0, count + 1):
            file.write(np.arange(start, stop, dtype="<i8").data)
