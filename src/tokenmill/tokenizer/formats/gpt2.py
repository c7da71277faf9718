"""Writes vocab.json, merges.txt and merges.json, spelled as in a tokenizer.json. `pair` reads them.

The kernel spells bytes as it writes, because a corpus of one letter makes tokens of many megabytes.
"""

import json
from collections.abc import Callable, Iterator
from itertools import chain
from json.encoder import encode_basestring as quoted

from tokenmill import _kernel
from tokenmill.tokenizer.model import Model
from tokenmill.tokenizer.normalizers import METASPACE
from tokenmill.tokenizer.spelling import ALPHABET, spell

Write = Callable[[bytes], object]

_IN_JSON = [quoted(letter)[1:-1] for letter in ALPHABET]


def _as_they_are(model: Model, spell_specials: bool) -> dict[int, str]:
    """The tokens that are not spelled: in HF the added ones, in vocab.json the plain ones."""
    is_spelled = spell_specials and not model.is_character_level
    added = {t.id: t.content for t in model.added_tokens if not (t.special and is_spelled)}
    return added | {i: f"<0x{byte:02X}>" for byte, i in enumerate(model.byte_fallback)}


def _spell_characters(token: bytes) -> str:
    return token.decode().replace(" ", METASPACE)


def spelled_vocab(model: Model, *, spell_specials: bool = False) -> dict[str, int]:
    literal = _as_they_are(model, spell_specials)
    speller = _spell_characters if model.is_character_level else spell
    return {literal.get(i) or speller(token): i for i, token in sorted(model.vocab.items())}


def spelled_merges(model: Model, first: int = 0) -> Iterator[list[str]]:
    speller = _spell_characters if model.is_character_level else spell
    return ([speller(left), speller(right)] for left, right in model.merges[first:])


def write_vocab(model: Model, write: Write, *, spell_specials: bool = False) -> None:
    if model.is_character_level:
        write(json.dumps(spelled_vocab(model), indent=0, ensure_ascii=False).encode() + b"\n")
        return
    tokens = dict(sorted(model.vocab.items()))
    endings = {token_id: b'": %d,\n"' % token_id for token_id in tokens}
    for token_id, content in _as_they_are(model, spell_specials).items():
        tokens[token_id] = b""
        endings[token_id] = quoted(content)[1:-1].encode() + endings[token_id]
    write(b'{\n"')
    _kernel.write_spelled(write, _IN_JSON, tokens.values(), endings.values())
    write(endings[max(endings)].removesuffix(b',\n"') + b"\n}\n")


def write_merges(model: Model, write: Write) -> None:
    """A line end within a token, as SentencePiece may have, is written as its escape in JSON."""
    write(b"#version: 0.2\n")
    if model.is_character_level:
        lines = (" ".join(pair).replace("\n", r"\n") for pair in spelled_merges(model))
        write("\n".join(lines).replace("\r", r"\r").encode())
    else:
        tokens = chain.from_iterable(model.merges)
        _kernel.write_spelled(write, list(ALPHABET), tokens, [b" ", b"\n"])
    write(b"\n" if model.merges else b"")


def write_merges_json(model: Model, write: Write) -> None:
    if model.is_character_level:
        lines = (f"[{quoted(left)}, {quoted(right)}]" for left, right in spelled_merges(model))
        write(b"[\n%b\n]\n" % ",\n".join(lines).encode())
        return
    write(b'[\n["' if model.merges else b"[")
    joints = [b'", "', b'"],\n["']
    _kernel.write_spelled(write, _IN_JSON, chain.from_iterable(model.merges), joints)
    write(b'"]\n]\n' if model.merges else b"\n]\n")
