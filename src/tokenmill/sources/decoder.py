"""Text in any encoding as UTF-8, with a count of the replacements that this took."""

import codecs
import re

from tokenmill.errors import InputError
from tokenmill.sources.block import undecodable
from tokenmill.sources.source import ReadOptions

_SURROGATE = re.compile("[\ud800-\udfff]")  # such encodings as UTF-7 can spell half a pair


class Decoder:
    def __init__(self, reading: ReadOptions, label: str) -> None:
        self._reading, self._label = reading, label
        self._decoder = codecs.getincrementaldecoder(reading.encoding)(reading.errors)
        self._offset = 0

    def decode(self, chunk: bytes, *, is_final: bool = True) -> tuple[bytes, int]:
        """The next chunk's text, and the number of replacements in it."""
        reading = self._reading
        self._offset += len(chunk)
        try:
            text, replacements = self._decode(chunk, is_final)
            try:
                return text.encode(), replacements
            except UnicodeEncodeError:
                if reading.errors == "strict":
                    raise
                text, halves = _SURROGATE.subn("\ufffd", text)
                return text.encode(), replacements + halves
        except UnicodeDecodeError as error:
            offset = self._offset - len(error.object) + error.start
            raise undecodable(self._label, offset, reading.encoding) from None
        except UnicodeError as error:
            raise InputError(f"{self._label}: {error}; check --encoding") from None

    def _decode(self, chunk: bytes, is_final: bool) -> tuple[str, int]:
        state = self._decoder.getstate()
        text = self._decoder.decode(chunk, is_final)
        if self._reading.errors == "strict" or "\ufffd" not in text:
            return text, 0
        # The text may hold U+FFFD of its own. A decoder that drops what is malformed keeps those.
        dropping = codecs.getincrementaldecoder(self._reading.encoding)("ignore")
        dropping.setstate(state)
        return text, len(text) - len(dropping.decode(chunk, is_final))
