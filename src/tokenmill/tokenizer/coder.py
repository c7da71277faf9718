"""A model, compiled into the kernel."""

import os
from array import array
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

from tokenmill import _kernel
from tokenmill.errors import InputError, nearest
from tokenmill.runtime.resources import Runtime
from tokenmill.sources.block import Block, UnknownByteError
from tokenmill.sources.cutting import Boundaries
from tokenmill.tokenizer.caching import cached
from tokenmill.tokenizer.model import AddedToken, Model
from tokenmill.tokenizer.normalizers import IDENTITY, Normalizer

if TYPE_CHECKING:
    from tokenmill._kernel import Buffer, Parts, Token

    # Text as the kernel's encoder and walker take it. The last two open and close a document.
    Input = tuple[_kernel.Splitter, _kernel.Joins | None, Parts, int, int]

CACHE_BYTES = 256 << 20  # holds some two million pre-tokens, and its own growth


def cache_bytes(runtime: Runtime) -> int:
    return min(CACHE_BYTES * max(runtime.workers // 4, 1), runtime.budget // 2)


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
    decoded: Block  # what the ids decode to, less the opening tokens
    changed: list[int]  # the block's documents that do not decode to themselves, by index


class MergedWords(NamedTuple):
    """The training text's pre-tokens as the trainer leaves them, which spares merging them."""

    words: bytes
    tokens: bytes


class Coder:
    """Safe to share between threads, which then share its cache of pre-tokens.

    A text is encoded as HF encodes it. In a block, each document is encoded as a text of its own.
    """

    def __init__(self, model: Model, cache_bytes: int = CACHE_BYTES) -> None:
        self.model = model
        self._cache_bytes = cache_bytes
        self._backend = _backend()
        self._pattern = _kernel.Pattern[model.pre_tokenizer.name.replace(".", "")]
        # Looked up once, since a short text takes only microseconds.
        self._is_custom = self._pattern == _kernel.Pattern.custom
        self._is_narrow = model.id_bytes == 2

    @classmethod
    def within(
        cls, model: Model, runtime: Runtime, merged_words: MergedWords | None = None
    ) -> "Coder":
        """A coder whose cache keeps to the runtime's memory, ready for many threads."""
        coder = cls(model, cache_bytes(runtime))
        encoder = coder._encoder  # made now, so that threads do not race to make it
        if merged_words:
            encoder.learn(*merged_words)
        return coder

    @property
    def boundaries(self) -> Boundaries:
        model = self.model
        separator = model.separator.encode() if model.separator else None
        tokens = tuple(token._replace(id=0) for token in model.added_tokens)
        # Where characters are the base symbols, the cuts may depend on the whole vocabulary.
        identity = (
            None if model.is_character_level else (model.pre_tokenizer, model.normalizer, tokens)
        )
        return Boundaries(self.splitter, separator, model.lacking_bytes, model.joins_text, identity)

    @cached
    def splitter(self) -> _kernel.Splitter:
        """For blocks. Their end-of-text token parts the raw text, and takes nothing after it."""
        model = self.model
        as_end = {"rstrip": False, "single_word": False, "normalized": False}
        tokens = [
            token._replace(**as_end) if token.content == model.separator else token  # type: ignore[arg-type]
            for token in model.added_tokens
        ]
        return self._splitter(tokens, model.normalizer, model.separator)

    @cached
    def text_splitter(self) -> _kernel.Splitter:
        return self._splitter(self.model.added_tokens, self.model.normalizer)

    @cached
    def _decoded_splitter(self) -> _kernel.Splitter:
        """For decoded text. Its ids show the added tokens; this looks for any that they missed."""
        tokens = self.model.added_tokens
        if any(token.single_word for token in tokens):
            tokens = []
        always = [t._replace(lstrip=False, rstrip=False) for t in tokens if self._always_matches(t)]
        return self._splitter(always, IDENTITY)

    def _always_matches(self, token: AddedToken) -> bool:
        """Whether decoded text can hold the token's bytes only where it was matched."""
        model, content = self.model, token.content
        if " " in content and model.normalizer != Normalizer(model.normalizer.form):
            return False
        # Under NFC, only these three characters of ASCII can come from others.
        is_stable = model.normalizer.form is None or (
            model.normalizer.form == "NFC" and content.isascii() and not set(content) & set("K;`")
        )
        is_as_matched = model.matched_text(token).encode() == model.token(token.id)
        return is_as_matched and (is_stable or token.normalized)

    def _splitter(
        self, tokens: Iterable[AddedToken], normalizer: Normalizer, end: str | None = None
    ) -> _kernel.Splitter:
        def compiled(token: AddedToken) -> "Token":
            text, decoded = self.model.matched_text(token).encode(), self.model.token(token.id)
            flags = token.rstrip, token.single_word, token.special, token.normalized
            is_end = token.content == end
            return text, token.id, token.lstrip, is_end, *flags, b"" if decoded == text else decoded

        return _kernel.Splitter(
            self._pattern,
            list(map(compiled, tokens)),
            self._backend,
            normalizer.compiled(),
            self._joins if self.model.is_character_level and self._cuts_by_joins else None,
        )

    @cached
    def _joins(self) -> _kernel.Joins | None:
        """A part of a pre-token must not be looked up as a whole word, so such models have none."""
        model = self.model
        return None if model.whole_words else _kernel.Joins(model.table, model.is_ordinary)

    @cached
    def _cuts_by_joins(self) -> bool:
        return self._pattern in (_kernel.Pattern.none, _kernel.Pattern.superwords)

    @cached
    def _encoder(self) -> _kernel.Encoder16:
        model, table = self.model, self.model.table
        if model.pre_tokenizer.spelled_digits:
            # Never to merge across a place is to cut there, and leaves pre-tokens whole characters.
            kept = (
                rule
                for rule, (left, right) in zip(model.merge_ids, model.merges, strict=True)
                if not model.pre_tokenizer.parts_bytes(left[-1], right[0])
            )
            table = table._replace(merges=array("I", chain.from_iterable(kept)).tobytes())
        kind = _kernel.Encoder16 if model.id_bytes == 2 else _kernel.Encoder32
        return kind(
            table, model.is_ordinary, model.byte_fallback, model.whole_words, self._cache_bytes
        )

    @cached
    def _decoder(self) -> _kernel.Decoder:
        return _kernel.Decoder(self.model.table)

    @cached
    def _numbers(self) -> list[int]:
        """Each id as an object, which lists of ids can share."""
        return list(range(self.model.size))

    def parts(self, text: "Buffer", row_ends: bytes | None = None) -> "Parts":
        return self._with_cuts(self.splitter, (text, row_ends, None))

    def _with_cuts(self, splitter: _kernel.Splitter, parts: "Parts") -> "Parts":
        """Text as the kernel takes it. A custom pattern's cuts are found here, by `regex`."""
        if not self._is_custom:
            return parts
        cuts = array("I")
        text, passages = splitter.prepared(parts)
        for start, stop in passages:
            for word in self.model.pre_tokenizer.pre_tokens(text[start:stop].decode()):
                start += len(word.encode())
                cuts.append(start)
        return (*parts[:2], cuts, *parts[3:])  # type: ignore[return-value]

    def count(self, counter: _kernel.Counter, block: Block) -> None:
        """Adds the block's pre-tokens: normalised, and without the added tokens."""
        parts = (block.text, block.row_ends, None, block.continues, None, None)
        counter.add_text(self.splitter, self._with_cuts(self.splitter, parts))

    def _input(self, splitter: _kernel.Splitter, parts: "Parts") -> "Input":
        joins = self._joins if self._cuts_by_joins else None
        return splitter, joins, self._with_cuts(splitter, parts), _kernel.NO_ID, _kernel.NO_ID

    def _as_documents(
        self, splitter: _kernel.Splitter, block: Block, known: bytes | None = None
    ) -> "Input":
        parts = (block.text, block.row_ends, None, block.continues, None, known)
        return *self._input(splitter, parts)[:3], *self._frame

    def _encode(self, text: "Input") -> "_kernel.Encoded":
        try:
            return self._encoder.encode(*text)
        except _kernel.UnknownByte as error:
            raise UnknownByteError(int(str(error))) from None

    @cached
    def _frame(self) -> tuple[int, int]:
        opening, closing = self.model.start_of_text, self.model.end_of_text
        no_id = _kernel.NO_ID
        return no_id if opening is None else opening, no_id if closing is None else closing

    def encode(self, text: str, *, special: bool = True, continues: bool = False) -> list[int]:
        parts = (utf8_of(text), None, None, continues, special, None)
        ids = self._encode(self._input(self.text_splitter, parts))[0]
        return (ids.cast("H") if self._is_narrow else ids.cast("I")).tolist()

    def encode_rows(self, rows: Block, *, special: bool) -> tuple[memoryview, bytes]:
        """Each row as a text, with no token around it: the ids, and each row's end in them."""
        parts = (rows.text, rows.row_ends, None, False, special, None)
        return self._encode(self._input(self.text_splitter, parts))[:2]

    def as_lists(self, ids: memoryview, ends: bytes) -> list[list[int]]:
        return self._encoder.to_lists(ids, ends, self._numbers)

    def encode_block(self, block: Block) -> Encoding:
        ids, ends, decoded, changed = self._encode(self._as_documents(self.splitter, block))
        if decoded:
            row_ends = None if block.row_ends is None else decoded[1]
            block = replace(block, text=decoded[0], row_ends=row_ends)
        return Encoding(ids, ends, block, changed)

    def encode_again(self, text: "Input") -> memoryview:
        return self._encode(text)[0]

    def read_back(
        self, ids: "Buffer", id_bytes: int, *, as_rows: bool = False, continues: bool = False
    ) -> tuple[Block, "Input"]:
        """What the ids decode to, and that as an input which is not changed a second time.

        Raises the kernel's UnknownId.
        """
        if self.model.round_trips:
            block = self.decode_block(ids, id_bytes, as_rows=as_rows, continues=continues)
            return block, self._as_documents(self.splitter, block)
        listed = bytearray(self.model.size)
        for token in self.model.added_tokens:
            if not (as_rows and token.special):
                listed[token.id] = 2 if token.content == self.model.separator else 1
        block, known = self._decode(ids, id_bytes, as_rows, continues, False, listed)
        return block, self._as_documents(self._decoded_splitter, block, known)

    def encode_words(self, word_list: "Buffer") -> bytes:
        """The same word list, with each word's ids in place of its bytes. No word is split."""
        try:
            return self._encoder.encode_words(self._joins, word_list)
        except _kernel.UnknownByte as error:
            raise UnknownByteError(int(str(error))) from None

    def text_bytes(self, decoded: Block, document_ends: bytes) -> int:
        """The size of the text that the ids decode to, without its separators."""
        end = self.model.end_of_text
        if decoded.row_ends is not None or end is None:
            return len(decoded.text)
        return len(decoded.text) - len(document_ends) // 8 * len(self.model.token(end))

    def spell(self, ids: "Buffer", id_bytes: int) -> bytes:
        """Every id's bytes, with nothing dropped. Raises the kernel's UnknownId."""
        framing = (_kernel.NO_ID, _kernel.NO_ID, False, True, False)
        return self._decoder.decode(ids, id_bytes, framing, None)[0]

    def decode(self, ids: Iterable[int]) -> bytes:
        """As HF decodes a text's ids."""
        framing = (_kernel.NO_ID, _kernel.NO_ID, False, False, self.model.normalizer.strips_prefix)
        try:
            id_array = array("I", ids)
            return self._decoder.decode(id_array, 4, framing, None)[0]
        except OverflowError:
            raise InputError("an id is negative, or far beyond the vocabulary") from None
        except _kernel.UnknownId as error:
            position = int(str(error))
            raise InputError(
                f"the id {id_array[position]} at position {position} is not in the vocabulary"
            ) from None

    def decode_block(
        self,
        ids: "Buffer",
        id_bytes: int,
        *,
        as_rows: bool = False,
        continues: bool = True,
        restores: bool = False,
    ) -> Block:
        """Drops the token that opens each document and, with `restores`, its prefix too.

        Raises the kernel's UnknownId.
        """
        return self._decode(ids, id_bytes, as_rows, continues, restores, None)[0]

    def _decode(
        self,
        ids: "Buffer",
        id_bytes: int,
        as_rows: bool,
        continues: bool,
        restores: bool,
        listed: bytearray | None,
    ) -> tuple[Block, bytes]:
        continues = continues and not as_rows
        strips = restores and self.model.normalizer.strips_prefix
        framing = (*self._frame, as_rows, continues, strips)
        text, ends, known = self._decoder.decode(ids, id_bytes, framing, listed)
        return Block(text, ends if as_rows else None, continues), known


def boundaries_of(model: Model) -> Boundaries:
    return Coder(model).boundaries


def utf8_of(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise InputError(f"character {error.start} is half a surrogate pair, not text") from None
