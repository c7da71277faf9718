"""SentencePiece's .model file, a protocol buffer. It is read, and never written."""

import struct
from array import array
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from tokenmill import _kernel, limits
from tokenmill.errors import InputError
from tokenmill.runtime import files
from tokenmill.tokenizer.document_tokens import default_end, put_first
from tokenmill.tokenizer.formats.checks import brief, utf8
from tokenmill.tokenizer.formats.hf_pipeline import unsupported
from tokenmill.tokenizer.model import AddedToken, Model
from tokenmill.tokenizer.normalizers import METASPACE, Normalizer
from tokenmill.tokenizer.pretokenizers import PreTokenizer
from tokenmill.tokenizer.table import TokenTable

# The numbers of fields and values, from sentencepiece_model.proto.
_PIECE, _TRAINER, _NORMALIZER = 1, 2, 3
_TEXT, _SCORE, _KIND = 1, 2, 3
_MODEL_TYPE, _SPACE_AS_SUFFIX, _BYTE_FALLBACK, _EOS_PIECE = 3, 24, 35, 47
_NAME, _CHARACTER_MAP, _ADDS_PREFIX, _REMOVES_SPACES, _ESCAPES_SPACES = 1, 2, 3, 4, 5
_NORMAL, _UNKNOWN, _CONTROL, _USER_DEFINED, _UNUSED, _BYTE = range(1, 7)
_MODEL_TYPES = {1: "Unigram", 2: "BPE", 3: "Word", 4: "Char"}


def is_one(start: bytes) -> bool:
    """Whether a file begins with a piece, which begins with its text."""
    return start[:1] == start[2:3] == b"\n" and start[3:4] < start[1:2]


def read(path: Path) -> Model:
    try:
        return _model(list(_fields(files.read_bytes(path, limits.TOKENIZER_FILE_BYTES))))
    except (IndexError, TypeError, AttributeError, UnicodeError, struct.error):
        raise InputError("it is a SentencePiece model that is damaged or cut short") from None


def _fields(message: bytes) -> Iterator[tuple[int, Any]]:
    """Each field's number, with its value as a number or as bytes."""
    at = 0

    def varint() -> int:
        nonlocal at
        value = 0
        for shift in range(0, 70, 7):
            byte, at = message[at], at + 1
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise IndexError

    while at < len(message):
        number, wire_type = divmod(varint(), 8)
        if wire_type == 0:
            yield number, varint()
            continue
        size = varint() if wire_type == 2 else {1: 8, 5: 4}.get(wire_type, len(message))
        if (at := at + size) > len(message):
            raise IndexError
        yield number, message[at - size : at]


def _normalizer(trainer: dict[int, Any], settings: dict[int, Any]) -> Normalizer:
    kind = _MODEL_TYPES.get(trainer.get(_MODEL_TYPE, 1), "unknown")
    for is_used, feature in (
        (kind != "BPE", f"SentencePiece's {kind} model"),
        (not trainer.get(_BYTE_FALLBACK), "BPE on characters without byte_fallback"),
        (trainer.get(_SPACE_AS_SUFFIX), "treat_whitespace_as_suffix"),
        (settings.get(_CHARACTER_MAP), f"the rule {brief(settings.get(_NAME, b'').decode())}"),
        (not settings.get(_ESCAPES_SPACES, True), "spaces that are not escaped"),
    ):
        if is_used:
            raise unsupported(feature)
    adds_prefix = bool(settings.get(_ADDS_PREFIX, True))
    return Normalizer(
        metaspace="early",
        prefix="always" if adds_prefix else "never",
        strips_prefix=adds_prefix,
        removes_extra_spaces=bool(settings.get(_REMOVES_SPACES, True)),
    )


def _model(fields: list[tuple[int, Any]]) -> Model:
    last = dict(fields)
    if _TRAINER not in last:
        raise IndexError
    trainer = dict(_fields(last[_TRAINER]))
    normalizer = _normalizer(trainer, dict(_fields(last.get(_NORMALIZER, b""))))
    vocab, scores, added = {}, {}, []
    fallback = [_kernel.NO_ID] * 256
    pieces = (dict(_fields(value)) for number, value in fields if number == _PIECE)
    for i, piece in enumerate(pieces):
        text, kind = piece.get(_TEXT, b"").decode(), piece.get(_KIND, _NORMAL)
        vocab[i] = text.replace(METASPACE, " ").encode()
        if kind == _BYTE and len(text) == 6 and not text[3:5].strip("0123456789ABCDEF"):
            vocab[i] = bytes.fromhex(text[3:5])
            fallback[vocab[i][0]] = i
        elif kind == _NORMAL and " " not in text:
            scores[i] = struct.unpack("<f", piece.get(_SCORE, bytes(4)))[0]
        elif kind in (_UNKNOWN, _CONTROL, _USER_DEFINED) and utf8(text):
            is_plain = kind == _USER_DEFINED
            if is_plain and normalizer.removes_extra_spaces and {" ", METASPACE} & set(text):
                raise unsupported(f"remove_extra_whitespaces with the symbol {brief(text)}")
            added.append(AddedToken(text, i, special=not is_plain, normalized=is_plain))
        else:
            raise unsupported(f"the unused or malformed piece {brief(text)}")
    distinct = {*map(vocab.get, scores), *(token.content for token in added)}
    if len(distinct) < len(scores) + len(added):
        raise InputError("a piece is listed twice")

    table = TokenTable.of(vocab)
    ranks = {score: rank for rank, score in enumerate(sorted(set(scores.values()), reverse=True))}
    by_id = array("I", (ranks[scores[i]] if i in scores else _kernel.NO_ID for i in vocab))
    merges, _ = _kernel.recover_merges(table, by_id, True)
    if _kernel.NO_ID in array("I", merges):
        raise unsupported("a piece made of a character that is no piece")
    specials = {token.content: token.id for token in added if token.special}
    stated = trainer.get(_EOS_PIECE, b"</s>").decode()
    is_unprefixed = normalizer.prefix == "always" and any(token.normalized for token in added)
    end = default_end(specials, stated, stated)
    return Model(
        None,
        None,
        put_first(specials, end),
        PreTokenizer.named("none"),
        table=table._replace(merges=merges),
        added=tuple(added),
        normalizer=replace(normalizer, prefixes_tokens=not is_unprefixed),
        byte_fallback=tuple(fallback),
        has_end=end is not None,
    )
