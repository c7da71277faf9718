"""Opens a split as rows, mapping only the files that they need."""

import numbers
from collections.abc import Callable
from pathlib import Path

from tokenmill.dataset.manifest import Manifest
from tokenmill.errors import InputError
from tokenmill.tokenized.array import Packing
from tokenmill.tokenized.memory_maps import map_files
from tokenmill.tokenized.npy import NpyFiles
from tokenmill.tokenized.record import ArrayRecord
from tokenmill.tokenized.rows import PackedRows, Windows


def open_rows(
    manifest: Manifest,
    record: ArrayRecord,
    id_files: NpyFiles,
    locate: Callable[[str], Path],
    keyword: str,
    length: int | None,
    *,
    overlap: int = 0,
    has_positions: bool = True,
) -> Windows | PackedRows:
    """`keyword` names the `length` in errors. A window also has `overlap` tokens of the next."""
    packed = record.packing
    if length is None and packed is None:
        raise InputError(f"the split is not packed; give {keyword}, or build with --pack")
    if packed and length not in (None, packed.length):
        raise InputError(
            f"the split is packed into rows of {packed.length:,} tokens, not {length!r}; "
            f"leave out {keyword}, or build with another --pack"
        )
    tokenizer = manifest.tokenizers[record.tokenizer]
    padding = tokenizer.special_tokens.get(tokenizer.eos or "", 0)
    ids = map_files(id_files)
    mask = map_files(NpyFiles(list(map(locate, record.mask)))) if record.mask else None
    if packed:
        packing = map_files(Packing.open(locate(packed.file), packed.length).files)
        return PackedRows(ids, mask, packing, padding, packed.length)
    stride = whole_number(keyword, length, least=2 - overlap)
    offsets = map_files(NpyFiles([locate(record.offsets)])) if has_positions else None
    return Windows(ids, mask, offsets, padding, stride + overlap, stride)


def whole_number(name: str, value: object, least: int) -> int:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)
