"""A model, compiled into the kernel."""

import os
from array import array
from collections.abc import Callable, Container, Iterable
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

from tokenmill import _kernel
from tokenmill.errors import InputError, nearest
from tokenmill.runtime.resources import Runtime
from tokenmill.tokenizer.cache import cached
from tokenmill.tokenizer.documents import Documents, Unframed
from tokenmill.tokenizer.model import AddedToken, Model
from tokenmill.tokenizer.normalizers import IDENTITY, Normalizer

if TYPE_CHECKING:
    from tokenmill._kernel import Buffer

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


class UnknownByteError(InputError):
    """The text holds a byte for which the tokenizer has no token."""

    def __init__(self, byte: int, where: str = "the text") -> None:
        super().__init__(
            f"{where} holds the byte 0x{byte:02X}, for which this tokenizer has no token (HF would "
            "drop it silently); allow U+FFFD there with --errors replace, or use another tokenizer"
        )
        self.byte, self._where = byte, where

    def __reduce__(self) -> tuple[type, tuple[int, str]]:
        return type(self), (self.byte, self._where)


class Input(NamedTuple):
    """The arguments of the kernel's encoder, and of its walker."""

    splitter: _kernel.Splitter
    joins: _kernel.Joins | None
    text: _kernel.Text
    frame: _kernel.Frame


_NO_FRAME = _kernel.Frame()


class Encoding(NamedTuple):
    ids: memoryview  # their bytes
    document_ends: bytes  # uint64, in the ids
    decoded: Documents  # what the ids decode to, less the opening tokens
    changed: list[int]  # the documents that do not decode to themselves, by index


class Coder:
    """Safe to share between threads, which then share its cache of pre-tokens.

    A text is encoded as HF encodes it. Each of many documents is encoded as a text of its own.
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
    def within(cls, model: Model, runtime: Runtime) -> "Coder":
        """A coder whose cache keeps to the runtime's memory, ready for many threads."""
        coder = cls(model, cache_bytes(runtime))
        _ = coder._encoder  # made now, so that threads do not race to make it
        return coder

    @cached
    def splitter(self) -> _kernel.Splitter:
        """For documents. Their end-of-text token parts the raw text, and takes nothing after it."""
        return self.splitter_ending_at(self.model.separator)

    def splitter_ending_at(self, spelling: str | None) -> _kernel.Splitter:
        """The same, where that spelling too stands for the end-of-text token."""
        model = self.model
        tokens = {token.content: token for token in model.added_tokens}
        ends = {model.separator, spelling} if model.separator and spelling else set()
        for content in ends:
            tokens[content] = tokens[str(model.separator)]._replace(
                content=str(content), rstrip=False, single_word=False, normalized=False
            )
        return self._splitter(tokens.values(), model.normalizer, ends)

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
        self, tokens: Iterable[AddedToken], normalizer: Normalizer, ends: Container[object] = ()
    ) -> _kernel.Splitter:
        def compiled(token: AddedToken) -> _kernel.AddedToken:
            text, decoded = self.model.matched_text(token).encode(), self.model.token(token.id)
            return _kernel.AddedToken(
                text,
                token.id,
                ends_document=token.content in ends,
                lstrip=token.lstrip,
                rstrip=token.rstrip,
                single_word=token.single_word,
                special=token.special,
                normalized=token.normalized,
                decoded=None if decoded == text else decoded,
            )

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

    def _input(
        self, splitter: _kernel.Splitter, text: Callable[..., _kernel.Text], frame: _kernel.Frame
    ) -> Input:
        """`text` takes the keyword `cuts`. A custom pattern's cuts are found here, by `regex`."""
        joins = self._joins if self._cuts_by_joins else None
        if not self._is_custom:
            return Input(splitter, joins, text(), frame)
        cuts = array("I")
        prepared, passages = splitter.prepared(text())
        for start, stop in passages:
            for word in self.model.pre_tokenizer.pre_tokens(prepared[start:stop].decode()):
                start += len(word.encode())
                cuts.append(start)
        return Input(splitter, joins, text(cuts=cuts), frame)

    def count(self, counter: _kernel.Counter, documents: Documents) -> None:
        """Adds the documents' pre-tokens: normalised, and without the added tokens."""
        text = self._input(self.splitter, documents.for_kernel, _NO_FRAME).text
        counter.add_text(self.splitter, text)

    def _encode(self, text: Input) -> _kernel.Encoded:
        try:
            return self._encoder.encode(*text)
        except _kernel.UnknownByte as error:
            raise UnknownByteError(error.byte) from None

    @cached
    def _frame(self) -> _kernel.Frame:
        return _kernel.Frame(self.model.opening_ids, self.model.end_of_text)

    def encode(self, text: str, *, special: bool = True, continues: bool = False) -> list[int]:
        given = partial(_kernel.Text, utf8_of(text), None, continues, special)
        ids = self._encode(self._input(self.text_splitter, given, _NO_FRAME)).ids
        return (ids.cast("H") if self._is_narrow else ids.cast("I")).tolist()

    def encode_rows(self, rows: Documents, *, special: bool) -> tuple[memoryview, bytes]:
        """Each row as a text, with no token around it: the ids, and each row's end in them."""
        given = partial(_kernel.Text, rows.text, rows.ends, False, special)
        encoded = self._encode(self._input(self.text_splitter, given, _NO_FRAME))
        return encoded.ids, encoded.document_ends

    def as_lists(self, ids: memoryview, ends: bytes) -> list[list[int]]:
        return self._encoder.to_lists(ids, ends, self._numbers)

    def encode_block(self, documents: Documents) -> Encoding:
        """As an array holds them: each with the tokens that open it and end it."""
        encoded = self._encode(self._input(self.splitter, documents.for_kernel, self._frame))
        if encoded.decoded is not None:
            documents = self._documents(
                encoded.decoded,
                encoded.decoded_ends,
                documents.continues,
                documents.parses_specials,
            )
        return Encoding(encoded.ids, encoded.document_ends, documents, encoded.changed)

    def encode_unframed(self, documents: Unframed) -> Encoding:
        """Each as HF encodes a text, with no token around it."""
        encoded = self._encode(self._input(self.text_splitter, documents.for_kernel, _NO_FRAME))
        if encoded.decoded is not None:
            documents = Unframed(encoded.decoded, encoded.decoded_ends)
        return Encoding(encoded.ids, encoded.document_ends, documents, encoded.changed)

    def read_back_unframed(
        self, ids: "Buffer", id_bytes: int, ends: bytes
    ) -> tuple[Documents, Input]:
        """Like `read_back`, for documents that have these `ends` in the text."""
        listed = bytearray(self.model.size)
        for token in self.model.added_tokens:
            listed[token.id] = 1
        found = self._decoder.decode(ids, id_bytes, _NO_FRAME, is_listed=listed)
        decoded = Unframed(found.text, ends, known=found.known)
        return decoded, self._input(self._decoded_splitter, decoded.for_kernel, _NO_FRAME)

    def encode_again(self, text: Input) -> memoryview:
        return self._encode(text).ids

    def read_back(
        self, ids: "Buffer", id_bytes: int, *, as_rows: bool = False, continues: bool = False
    ) -> tuple[Documents, Input]:
        """What the ids decode to, and that as an input which is not changed a second time.

        Raises the kernel's UnknownId.
        """
        if self.model.round_trips:
            decoded = self.decode_block(ids, id_bytes, as_rows=as_rows, continues=continues)
            return decoded, self._input(self.splitter, decoded.for_kernel, self._frame)
        listed = bytearray(self.model.size)
        for token in self.model.added_tokens:
            if not (as_rows and token.special):
                listed[token.id] = 2 if token.content == self.model.separator else 1
        found = self._decoder.decode(
            ids, id_bytes, self._frame, as_rows=as_rows, continues=continues, is_listed=listed
        )
        decoded = self._documents(found.text, found.document_ends, continues, not as_rows)
        given = partial(decoded.for_kernel, known=found.known)
        return decoded, self._input(self._decoded_splitter, given, self._frame)

    def encode_words(self, word_list: "Buffer") -> bytes:
        """The same word list, with each word's ids in place of its bytes. No word is split."""
        try:
            return self._encoder.encode_words(self._joins, word_list)
        except _kernel.UnknownByte as error:
            raise UnknownByteError(error.byte) from None

    def text_bytes(self, decoded: Documents, document_ends: bytes) -> int:
        """The size of the text that some ids decode to, without its separators."""
        return len(decoded.text) - len(document_ends) // 8 * len(decoded.separator)

    def spell(self, ids: "Buffer", id_bytes: int) -> bytes:
        """Every id's bytes, with nothing dropped. Raises the kernel's UnknownId."""
        return self._decoder.decode(ids, id_bytes, _NO_FRAME).text

    def decode(self, ids: Iterable[int]) -> bytes:
        """As HF decodes a text's ids."""
        strips_prefix = self.model.normalizer.strips_prefix
        try:
            id_array = array("I", ids)
            return self._decoder.decode(id_array, 4, _NO_FRAME, strips_prefix=strips_prefix).text
        except OverflowError:
            raise InputError("an id is negative, or far beyond the vocabulary") from None
        except _kernel.UnknownId as error:
            at = error.position
            raise InputError(
                f"the id {id_array[at]} at position {at} is not in the vocabulary"
            ) from None

    def decode_block(
        self,
        ids: "Buffer",
        id_bytes: int,
        *,
        as_rows: bool = False,
        continues: bool = True,
        restores: bool = False,
    ) -> Documents:
        """Drops the tokens that open each document and, with `restores`, its prefix too.

        Raises the kernel's UnknownId.
        """
        strips = restores and self.model.normalizer.strips_prefix
        found = self._decoder.decode(
            ids, id_bytes, self._frame, as_rows=as_rows, continues=continues, strips_prefix=strips
        )
        return self._documents(found.text, found.document_ends, continues, not as_rows)

    def _documents(self, text: bytes, ends: bytes, continues: bool, parses: bool) -> Documents:
        end = self.model.end_of_text
        separator = self.model.token(end) if parses and end is not None else b""
        return Documents(text, ends, continues, parses, separator)


def utf8_of(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise InputError(f"character {error.start} is half a surrogate pair, not text") from None
