"""Decodes a token array, on all threads."""

from collections.abc import Iterator
from typing import BinaryIO

from tokenmill import _kernel
from tokenmill.errors import InputError
from tokenmill.runtime.resources import Runtime
from tokenmill.runtime.threads import ordered_map
from tokenmill.tokenized.npy import NpyFiles
from tokenmill.tokenizer.coder import Coder
from tokenmill.tokenizer.model import Model

BLOCK_TOKENS = 1 << 18


def decode(ids: NpyFiles, model: Model, out: BinaryIO, runtime: Runtime) -> None:
    coder = Coder(model)

    frame = {*model.opening_ids, model.end_of_text}

    def id_at(position: int) -> int:
        return int.from_bytes(ids.read(position, position + 1), "little")

    def cut_from(position: int) -> int:
        """Only after another id than those is it plain that no document opens."""
        while 0 < position < len(ids) and id_at(position - 1) in frame:
            position += 1
        return min(position, len(ids))

    def spans() -> Iterator[tuple[int, int]]:
        stop = 0
        while stop < len(ids):
            yield stop, (stop := cut_from(stop + BLOCK_TOKENS))

    def decode_block(span: tuple[int, int]) -> tuple[bytes, int]:
        start, data = span[0], ids.read(*span)
        try:
            block = coder.decode_block(data, ids.id_bytes, continues=start > 0, restores=True)
            return block.text, len(data)
        except _kernel.UnknownId as error:
            position = start + error.position
            shard, within = ids.locate(position)
            raise InputError(
                f"{ids.paths[shard]}: the id {id_at(position)} at position {within} is not in "
                "this tokenizer's vocabulary; give the tokenizer that made the array"
            ) from None

    with runtime.reporter.stage("decode", len(ids) * ids.id_bytes) as advance:
        for text, size in ordered_map(decode_block, spans(), runtime.workers):
            out.write(text)
            advance(size)
