"""The hash that ties a stretch of an array to the text that it was made from."""

import xxhash

from tokenmill import _kernel
from tokenmill.tokenizer.documents import Documents


class TextHash:
    """The fingerprint of a stretch of text, whatever blocks it comes in."""

    def __init__(self) -> None:
        self.size = 0
        self._text = xxhash.xxh3_128()
        self._rows: xxhash.xxh3_128 | None = None

    def update(self, block: Documents) -> None:
        if not block.parses_specials:  # the text does not show where its documents end
            self._rows = self._rows or xxhash.xxh3_128()
            self._rows.update(_kernel.shifted(block.ends, self.size))
        self._text.update(block.text)
        self.size += len(block.text)

    def hexdigest(self) -> str:
        if self._rows is None:
            return self._text.hexdigest()
        return xxhash.xxh3_128_hexdigest(self._text.digest() + self._rows.digest())
