"""The tokens that say most about what a tokenizer has learned."""

import unicodedata
from dataclasses import dataclass

from tokenmill.tokenizer.display import readable
from tokenmill.tokenizer.model import Model

_EXAMPLES = 8


@dataclass(frozen=True)
class TokenKind:
    count: int
    examples: list[str]  # the longest


@dataclass(frozen=True)
class TokenKinds:
    """Tokens of one byte are not learned, so none is counted here."""

    name: str
    longest: list[str]  # but for white space, which has a kind of its own
    last_merges: list[tuple[str, str]]
    words: TokenKind
    white_space: TokenKind
    spanning_words: TokenKind
    partial_characters: TokenKind


def token_kinds(name: str, model: Model) -> TokenKinds:
    tokens = sorted((token for token in model.ids if len(token) > 1), key=len, reverse=True)
    texts = [(token, token.decode(errors="surrogateescape")) for token in tokens]
    return TokenKinds(
        name,
        longest=_kind([token for token, text in texts if not text.isspace()]).examples,
        words=_kind([token for token, text in texts if _is_word(text)]),
        last_merges=[(readable(a), readable(b)) for a, b in model.merges[-_EXAMPLES:]],
        white_space=_kind([token for token, text in texts if text.isspace()]),
        spanning_words=_kind([token for token, text in texts if len(text.split(None, 1)) > 1]),
        partial_characters=_kind([token for token in tokens if _is_partial(token)]),
    )


def _kind(tokens: list[bytes]) -> TokenKind:
    return TokenKind(len(tokens), [readable(token) for token in tokens[:_EXAMPLES]])


def _is_word(text: str) -> bool:
    """Letters with their marks, after at most one space. A run of one or two letters is none."""
    letters = text.removeprefix(" ")
    return len(set(letters)) > 2 and all(unicodedata.category(c)[0] in "LM" for c in letters)


def _is_partial(token: bytes) -> bool:
    return not token.isascii() and token.decode(errors="ignore").encode() != token
