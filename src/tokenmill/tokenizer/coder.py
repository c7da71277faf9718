"""A model, compiled into the kernel."""

import os
from array import array
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from tokenmill import _kernel
from tokenmill.errors import InputError, nearest
from tokenmill.runtime.resources import Runtime
from tokenmill.text.block import Block
from tokenmill.text.cutting import Boundaries
from tokenmill.tokenizer.model import Model

if TYPE_CHECKING:
    from tokenmill._kernel import Buffer, Parts

CACHE_BYTES = 256 << 20  # holds some two million pre-tokens, and its own growth


def _backend() -> int:
    """The fastest SIMD back end, unless TOKENMILL_SIMD names another."""
    known = _kernel.backends()
    name = os.environ.get("TOKENMILL_SIMD") or known[0]
    if name not in known:
        raise InputError(f"this CPU cannot run TOKENMILL_SIMD={name}; {nearest(name, known)}")
    return known.index(name)


class Encoding(NamedTuple):
    ids: memoryview  # their bytes
    document_ends: bytes  # uint64
    new_words: list[str]
    new_ids: bytes


class MergedWords(NamedTuple):
    """The training text's pre-tokens as the trainer leaves them, which spares merging them."""

    words: bytes
    tokens: bytes


class Coder:
    """Safe to share between threads, which then share its cache of pre-tokens."""

    def __init__(self, model: Model, cache_bytes: int = CACHE_BYTES) -> None:
        self.model = model
        self._cache_bytes = cache_bytes
        specials = [
            (token.encode(), token_id, token in model.left_stripping)
            for token, token_id in model.specials.items()
        ]
        self.splitter = _kernel.Splitter(
            _kernel.Pattern[model.pre_tokenizer.name], specials, _backend()
        )
        self._is_custom = model.pre_tokenizer.name == "custom"

    @classmethod
    def within(
        cls, model: Model, runtime: Runtime, merged_words: MergedWords | None = None
    ) -> "Coder":
        """A coder whose cache keeps to the runtime's memory, ready for many threads."""
        coder = cls(model, min(CACHE_BYTES * max(runtime.workers // 4, 1), runtime.budget // 2))
        encoder = coder._encoder  # made now, so that threads do not race to make it
        if merged_words:
            encoder.learn(*merged_words)
        return coder

    @property
    def boundaries(self) -> Boundaries:
        separator = self.model.separator
        return Boundaries(self.splitter, separator.encode() if separator else None)

    @cached_property
    def _encoder(self) -> _kernel.Encoder16:
        model = self.model
        kind = _kernel.Encoder16 if model.id_bytes == 2 else _kernel.Encoder32
        return kind(
            self.splitter,
            [model.ids.get(bytes([byte]), _kernel.NO_ID) for byte in range(256)],
            model.merge_ids,
            list(model.ids.items()) if model.whole_words else [],
            model.end_of_text or 0,
            self._cache_bytes,
        )

    @cached_property
    def _decoder(self) -> _kernel.Decoder:
        return _kernel.Decoder(self.model.vocab.get(i, b"") for i in range(self.model.size))

    def parts(self, text: "Buffer", row_ends: bytes | None = None) -> "Parts":
        """Text as the kernel takes it. A custom pattern's cuts are found here, by `regex`."""
        if not self._is_custom:
            return text, row_ends, None
        cuts = array("I")
        for start, stop in self.splitter.passages((text, row_ends, None)):
            for word in self.model.pre_tokenizer.pre_tokens(str(text[start:stop], "utf-8")):
                start += len(word.encode())
                cuts.append(start)
        return text, row_ends, cuts

    def encode(self, text: str) -> list[int]:
        try:
            return self._encoder.encode_to_list(self.parts(text.encode()))
        except UnicodeEncodeError as error:
            raise InputError(
                f"character {error.start} is half a surrogate pair, not text"
            ) from None
        except _kernel.UnknownByte as error:
            raise _unknown_byte(error) from None

    def encode_block(self, block: Block, *, lists_new: bool = False) -> Encoding:
        try:
            return Encoding(
                *self._encoder.encode(self.parts(block.text, block.row_ends), lists_new)
            )
        except _kernel.UnknownByte as error:
            raise _unknown_byte(error) from None

    def text_bytes(self, block: Block, encoding: Encoding) -> int:
        """The size of an encoded block's text, without its separators."""
        spelled = len(encoding.document_ends) // 8 if block.row_ends is None else 0
        return len(block.text) - spelled * len((self.model.separator or "").encode())

    def decode(self, ids: Iterable[int]) -> bytes:
        try:
            id_array = array("I", ids)
            return self._decoder.decode(id_array, 4, _kernel.NO_ID)[0]
        except OverflowError:
            raise InputError("an id is negative, or far beyond the vocabulary") from None
        except _kernel.UnknownId as error:
            position = int(str(error))
            raise InputError(
                f"the id {id_array[position]} at position {position} is not in the vocabulary"
            ) from None

    def decode_block(self, ids: "Buffer", id_bytes: int, *, as_rows: bool = False) -> Block:
        """Raises the kernel's UnknownId."""
        separator = self.model.end_of_text if as_rows else None
        text, ends = self._decoder.decode(
            ids, id_bytes, _kernel.NO_ID if separator is None else separator
        )
        return Block(text, ends if as_rows else None)


def boundaries_of(model: Model) -> Boundaries:
    return Coder(model).boundaries


def _unknown_byte(error: Exception) -> InputError:
    return InputError(
        f"the text holds the byte 0x{int(str(error)):02X}, for which this tokenizer has no token "
        "(HF would drop it silently); remove it, or use another tokenizer"
    )
