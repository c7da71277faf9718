"""GPT-2's alphabet, which spells every byte as one printable character."""

import codecs

_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_UNPRINTABLE = [byte for byte in range(256) if byte not in _PRINTABLE]

BYTE_ORDER = _PRINTABLE + _UNPRINTABLE  # the bytes, sorted by their characters
ALPHABET = "".join(
    chr(byte if byte in _PRINTABLE else 256 + _UNPRINTABLE.index(byte)) for byte in range(256)
)
# CPython makes its fast kind of table only for an alphabet in which NUL spells byte 0.
_BYTES = codecs.charmap_build("\0" + ALPHABET[1:])


def unspell(spelling: str) -> bytes:
    """Raises UnicodeEncodeError for a character outside the alphabet."""
    if "\0" in spelling:
        raise UnicodeEncodeError("gpt2", spelling, 0, len(spelling), "NUL is not in the alphabet")
    return codecs.charmap_encode(spelling.replace(ALPHABET[0], "\0"), "strict", _BYTES)[0]
