"""How a token is shown to people."""

from collections.abc import Mapping

from tokenmill.tokenizer.document_tokens import tokens_spelled
from tokenmill.tokenizer.model import Merge

_ESCAPES = {" ": "␣", "␣": r"\u2423", "\\": r"\\", "\n": r"\n", "\r": r"\r", "\t": r"\t"}
_SHOWN_BYTES = 200


def readable(token: bytes) -> str:
    r"""One line of printable text: `␣` is a space, `\n` a newline, `\xe2` part of a character.

    The result is not markup, so a page or a table must still escape it. A huge token is cut short.
    """
    shown = "".join(map(_character, token[:_SHOWN_BYTES].decode(errors="surrogateescape")))
    return shown if len(token) <= _SHOWN_BYTES else f"{shown}… ({len(token):,} bytes)"


def _character(char: str) -> str:
    if char in _ESCAPES:
        return _ESCAPES[char]
    if char.isprintable():
        return char
    code = ord(char)
    if code < 0x80 or 0xDC80 <= code <= 0xDCFF:  # a control, or a byte that did not decode
        return rf"\x{code & 0xFF:02x}"
    return rf"\u{code:04x}" if code <= 0xFFFF else rf"\U{code:08x}"


def frame_phrase(specials: Mapping[str, int], bos: str | None, eos: str | None) -> str:
    """The tokens around each document, for a summary."""

    def named(token: str) -> str:
        return f"{token if token.isprintable() else repr(token)} ({specials[token]})"

    opening = " ".join(map(named, tokens_spelled(bos, specials)))
    ending = "have no end token" if eos is None else f"end with {named(eos)}"
    return f"documents open with {opening} and {ending}" if opening else f"documents {ending}"


def readable_merge(merge: Merge) -> str:
    return f"{readable(merge[0])} + {readable(merge[1])}"
