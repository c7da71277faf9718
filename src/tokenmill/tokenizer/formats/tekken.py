"""Mistral's tekken.json: tiktoken's ranks, after a range of special ids. It is only read."""

import msgspec

from tokenmill import limits
from tokenmill.errors import InputError
from tokenmill.tokenizer.dialects import pre_tokenizer_from
from tokenmill.tokenizer.document_tokens import end_first
from tokenmill.tokenizer.formats import tiktoken
from tokenmill.tokenizer.formats.checks import by_id
from tokenmill.tokenizer.model import Model

# The names that Mistral's own code gives where a file lists none.
_FIRST_SPECIALS = (
    "<unk> <s> </s> [INST] [/INST] [AVAILABLE_TOOLS] [/AVAILABLE_TOOLS] [TOOL_RESULTS] "
    "[/TOOL_RESULTS] [TOOL_CALLS] [IMG] <pad> [IMG_BREAK] [IMG_END] [PREFIX] [MIDDLE] [SUFFIX] "
    "[SYSTEM_PROMPT] [/SYSTEM_PROMPT] [TOOL_CONTENT]"
)


class _Config(msgspec.Struct):
    pattern: str
    default_vocab_size: int
    default_num_special_tokens: int


class _Token(msgspec.Struct, gc=False):
    rank: int
    token_bytes: bytes


class _Special(msgspec.Struct):
    rank: int
    token_str: str


class _File(msgspec.Struct):
    config: _Config
    vocab: list[_Token]
    special_tokens: list[_Special] | None = None


def read(content: bytes) -> Model:
    try:
        file = msgspec.json.decode(content, type=_File)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InputError(f"cannot be parsed as a tekken.json: {error}") from None
    first, size = file.config.default_num_special_tokens, file.config.default_vocab_size
    if not 0 <= first < size <= limits.VOCAB_SIZE:
        raise InputError(f"its sizes must ascend from 0 to at most {limits.VOCAB_SIZE:,}")
    names = {special.rank: special.token_str for special in file.special_tokens or ()}
    names = names or dict(enumerate(_FIRST_SPECIALS.split()))
    specials = {names.get(i, f"<SPECIAL_{i}>"): i for i in range(first)}
    used = file.vocab[: size - first]
    return tiktoken.from_ranks(
        by_id([token.rank + first for token in used], [token.token_bytes for token in used]),
        end_first(specials),
        pre_tokenizer_from(file.config.pattern),
    )
