"""Decodes a token array, on all threads."""

from typing import BinaryIO

from tokenmill import _kernel
from tokenmill.errors import InputError
from tokenmill.runtime.resources import Runtime
from tokenmill.runtime.threads import run_in_order
from tokenmill.tokenized.npy import NpyFiles
from tokenmill.tokenizer.coder import Coder
from tokenmill.tokenizer.model import Model

BLOCK_TOKENS = 1 << 18


def decode(ids: NpyFiles, model: Model, out: BinaryIO, runtime: Runtime) -> None:
    coder = Coder(model)

    def decode_block(start: int) -> tuple[bytes, int]:
        data = ids.read(start, start + BLOCK_TOKENS)
        try:
            return coder.decode_block(data, ids.id_bytes).text, len(data)
        except _kernel.UnknownId as error:
            position = start + int(str(error))
            shard, within = ids.locate(position)
            token_id = int.from_bytes(ids.read(position, position + 1), "little")
            raise InputError(
                f"{ids.paths[shard]}: the id {token_id} at position {within} is not in this "
                "tokenizer's vocabulary; give the tokenizer that made the array"
            ) from None

    with runtime.reporter.stage("decode", len(ids) * ids.id_bytes) as advance:

        def write(decoded: tuple[bytes, int]) -> None:
            out.write(decoded[0])
            advance(decoded[1])

        run_in_order(range(0, len(ids), BLOCK_TOKENS), decode_block, write, runtime.workers)
