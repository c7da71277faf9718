"""nanoGPT's `.bin`: the array's ids as bare uint16."""

from pathlib import Path

from tokenmill.errors import InputError
from tokenmill.tokenized.exports.export import Export, Stream
from tokenmill.tokenizer.model import Model


def check(model: Model, shard_tokens: int | None) -> None:
    if model.id_bytes > 2:
        raise InputError(
            f"nanoGPT reads only uint16, which cannot hold this tokenizer's ids up to "
            f"{model.size - 1:,}; use a vocabulary of at most 65,536, or another --format"
        )


def write(export: Export) -> list[Path]:
    stream = Stream(export.array.id_files, "<u2", export.array.tokens)
    stream.write(export.target, range(len(stream)), export.advance)
    return [export.target]
