"""llm.c's `gpt2_tokenizer.bin`, from which it takes the first token of a sample, and its text."""

import struct
from collections.abc import Iterator

from tokenmill.errors import InputError
from tokenmill.tokenizer.model import Model

LONGEST_TOKEN = 255  # its length is one byte

_HEADER = struct.Struct("<4I1008x")  # magic, version, entries, the token that opens a document
_UNUSED = "\N{REPLACEMENT CHARACTER}".encode()  # llm.c refuses an empty entry


def parts(model: Model) -> Iterator[bytes]:
    """A longer token is cut short, which changes only how a sample is printed."""
    opening = next(iter(model.opening_ids), model.end_of_text)
    if opening is None:
        raise InputError("llm.c needs an end-of-text token; name one with --special-token")
    yield _HEADER.pack(20240328, 2, model.size, opening)
    for token_id in range(model.size):
        token = model.vocab.get(token_id, _UNUSED)[:LONGEST_TOKEN]
        yield bytes([len(token)]) + token
