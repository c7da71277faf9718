"""Writes vocab.json, merges.txt and merges.json, spelled as in a tokenizer.json. `pair` reads them.

The kernel spells bytes as it writes, because a corpus of one letter makes tokens of many megabytes.
"""

from collections.abc import Callable
from json.encoder import encode_basestring as quoted

from tokenmill import _kernel
from tokenmill.tokenizer.model import Model
from tokenmill.tokenizer.normalizers import METASPACE
from tokenmill.tokenizer.spelling import ALPHABET

Write = Callable[[bytes], object]


def _in_json(text: str) -> str:
    return quoted(text)[1:-1]


def _in_line(text: str) -> str:
    return text.replace("\n", r"\n").replace("\r", r"\r")


def _alphabet(model: Model, escape: Callable[[str], str]) -> list[bytes]:
    """How each byte of a token is written."""
    if not model.is_character_level:
        return [escape(letter).encode() for letter in ALPHABET]
    of_ascii = [escape(chr(byte)).replace(" ", METASPACE).encode() for byte in range(128)]
    return of_ascii + [bytes([byte]) for byte in range(128, 256)]


def write_vocab(model: Model, write: Write, *, spell_specials: bool = False) -> None:
    """Added tokens stand as they are. Only vocab.json spells the special ones, as it does bytes."""
    is_spelled = spell_specials and not model.is_character_level
    added = (token for token in model.added_tokens if not (token.special and is_spelled))
    literals = {token.id: _in_json(token.content) for token in added}
    literals |= {i: f"<0x{byte:02X}>" for byte, i in enumerate(model.byte_fallback)}
    write(b"{\n")
    _kernel.write_vocab(write, _alphabet(model, _in_json), model.table, literals)
    write(b"\n}\n")


def write_merges(model: Model, write: Write) -> None:
    """A line end within a token, as SentencePiece may have, is written as its escape in JSON."""
    write(b"#version: 0.2\n")
    _kernel.write_merges(write, _alphabet(model, _in_line), model.table, " ", "\n")
    write(b"\n" if model.merge_count else b"")


def write_merges_json(model: Model, write: Write) -> None:
    write(b"[\n")
    write_merge_items(model, write)
    write(b"]\n")


def write_merge_items(model: Model, write: Write, first: int = 0, *, joined: bool = False) -> None:
    """The items of a JSON array, one on each line: `["a", "b"]` or, if `joined`, `"a b"`."""
    if first == model.merge_count:
        return
    opening, within, closing = ('"', " ", '"') if joined else ('["', '", "', '"]')
    table, between = model.table.merges_from(first), f"{closing},\n{opening}"
    write(opening.encode())
    _kernel.write_merges(write, _alphabet(model, _in_json), table, within, between)
    write(f"{closing}\n".encode())
