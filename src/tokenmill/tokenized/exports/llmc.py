"""The shards of llm.c and modded-nanogpt, in which a token opens each document."""

import struct
from itertools import pairwise
from pathlib import Path

from tokenmill import limits
from tokenmill.corpus.splits import TRAIN
from tokenmill.errors import InputError
from tokenmill.tokenized.exports.export import Export, Stream
from tokenmill.tokenizer.model import Model

_HEADER = struct.Struct("<3i1012x")  # magic, version, tokens
_MAGIC = {2: (20240520, 1), 4: (20240801, 7)}  # by the bytes of an id
_SHARD_TOKENS = 100_000_000
_USUAL_BATCH = 1 << 19  # 8 processes, 64 sequences of 1,024 tokens


def check(model: Model, shard_tokens: int | None) -> None:
    most = (2 * limits.GIB - 1 - _HEADER.size) // model.id_bytes - _USUAL_BATCH  # see `_shards`
    if (shard_tokens or 0) > most:
        raise InputError(
            f"llm.c cannot seek past 2 GiB, so a shard of {shard_tokens:,} tokens is too large; "
            f"give --shard-tokens {most} or less"
        )


def write(export: Export) -> list[Path]:
    stream = _stream(export)
    shards = _shards(export, len(stream))
    first = int(export.split == TRAIN)  # llm.c's own script gives the number 0 to validation
    paths = [Path(f"{export.prefix}_{first + i:06}.bin") for i in range(len(shards))]
    for path, shard in zip(paths, shards, strict=True):
        header = _HEADER.pack(*_MAGIC[stream.id_bytes], len(shard))
        stream.write(path, shard, export.advance, header)

    if stream.id_bytes > 2:
        export.runtime.reporter.notice(
            "these ids need uint32 shards, which in llm.c only train_llama3.py reads"
        )
    if len(shards[0]) <= _USUAL_BATCH:
        export.runtime.reporter.notice(
            f"{paths[0].name} holds {len(shards[0]):,} tokens, and llm.c refuses a shard that is "
            f"not longer than one batch over all processes (often {_USUAL_BATCH:,}); "
            f"{_remedy(export, shards)}, or train with smaller batches"
        )
    return paths


def _shards(export: Export, tokens: int) -> list[range]:
    """llm.c refuses a shard shorter than a batch, so a short remainder joins the shard before."""
    starts = export.shard_starts(tokens, _SHARD_TOKENS)
    if len(starts) > 1 and 0 < tokens % starts.step <= _USUAL_BATCH:
        starts = starts[:-1]
    return [range(start, stop) for start, stop in pairwise([*starts, tokens])]


def _stream(export: Export) -> Stream:
    ids, dtype = export.array.id_files, f"<u{export.model.id_bytes}"
    if export.model.bos is not None:
        return Stream(ids, dtype, len(ids))
    # Each separator moves from the end of one document to the start of the next.
    return Stream(ids, dtype, len(ids) - export.is_closed, before=export.separator)


def _remedy(export: Export, shards: list[range]) -> str:
    if len(shards) > 1:
        return "raise --shard-tokens"
    return (
        "add text"
        if export.split in (None, TRAIN)
        else "give this split more text (--holdout, --valid)"
    )
