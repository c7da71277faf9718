"""A BPE tokenizer as plain data."""

import operator
from array import array
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import chain, zip_longest
from typing import Any, NamedTuple

from tokenmill import _kernel, limits
from tokenmill.errors import InputError, nearest
from tokenmill.tokenizer.cache import cached
from tokenmill.tokenizer.document_tokens import NO_BOS, end_first, put_first, tokens_spelled
from tokenmill.tokenizer.normalizers import IDENTITY, METASPACE, Normalizer
from tokenmill.tokenizer.pretokenizers import GPT2, PreTokenizer
from tokenmill.tokenizer.table import TokenTable

Merge = tuple[bytes, bytes]

END_OF_TEXT = "<|endoftext|>"
_UTF8_BYTES = (*range(0xC0), *range(0xC2, 0xF5))


def first_difference(a: Sequence[Merge], b: Sequence[Merge]) -> int | None:
    return next((at for at, (x, y) in enumerate(zip_longest(a, b)) if x != y), None)


class AddedToken(NamedTuple):
    """A token that is matched in the text before that is split. The flags are HF's."""

    content: str
    id: int
    special: bool = True  # stays text in a row; a plain one is matched everywhere
    lstrip: bool = False
    rstrip: bool = False
    single_word: bool = False
    normalized: bool = False
    is_ordinary: bool = False  # it is also a base symbol, or takes part in a merge


class Original(NamedTuple):
    """The files that a tokenizer came in, which saving keeps."""

    tokenizer_json: bytes | None  # None if it came in another container
    config: bytes  # JSON
    outline: tuple[int, int, int]  # as `Model.outline` was, which shows what has been appended
    post_processor: bytes = b"null"  # JSON, in layout 1.0


@dataclass(frozen=True, init=False, repr=False)
class Model:
    """A tokenizer. Its fields hold everything that decides the ids and the saved files."""

    table: TokenTable
    specials: dict[str, int]  # the first is end-of-text
    pre_tokenizer: PreTokenizer = GPT2
    whole_words: bool = False  # HF's `ignore_merges`: a pre-token in `vocab` skips the merges
    added: tuple[AddedToken, ...] = ()  # added tokens that are plain or have flags
    normalizer: Normalizer = IDENTITY
    byte_fallback: tuple[int, ...] = ()  # where base symbols are characters: each byte's id
    has_end: bool = True  # False if none of the special tokens is known to end a document
    bos: str | None = None  # spells the special tokens that open each document of an array
    chat_template: str | None = None  # Jinja, in place of any that `original` has
    original: Original | None = None
    extended_from: int | None = None  # the first id that continued training appended

    def __init__(
        self,
        vocab: dict[int, bytes] | None = None,
        merges: list[Merge] | None = None,
        specials: dict[str, int] | None = None,
        pre_tokenizer: PreTokenizer = GPT2,
        whole_words: bool = False,
        **others: Any,
    ) -> None:
        """Takes `vocab` (special tokens too) and `merges` (in order of priority), or a `table`."""
        specials = specials or {}
        state = vars(self)
        state.update(
            others, specials=specials, pre_tokenizer=pre_tokenizer, whole_words=whole_words
        )
        unusual = (token for token in self.added if token != AddedToken(*token[:2]))
        state["added"] = tuple(sorted(unusual, key=lambda token: token.id))
        if vocab is None and merges is not None:
            raise TypeError("merges need the vocab whose tokens they join")
        if vocab is not None:
            state.update(vocab=vocab, merges=merges or [], table=TokenTable.of(vocab))
            state["table"] = self.table.appended((), self._checked_merge_ids())
        if self.merge_count > limits.VOCAB_SIZE:
            raise InputError(f"there are more merges than the limit of {limits.VOCAB_SIZE:,}")

    def _checked_merge_ids(self) -> list[tuple[int, int, int]]:
        vocab, ids = self.vocab, self.ids
        for token, token_id in self.specials.items():
            if not token or vocab.get(token_id) != token.encode():
                raise InputError(f"the special token {token!r} does not have the id {token_id}")
        if len(named := {*ids.values(), *self.added_ids.values()}) != len(vocab):
            twin = vocab[next(i for i in vocab if i not in named)]
            raise InputError(f"the token {twin[:40]!r} has two ids")
        try:
            return [(ids[left], ids[right], ids[left + right]) for left, right in self.merges]
        except KeyError as error:
            missing = error.args[0][:40]
            raise InputError(f"a merge needs the token {missing!r}, which has no id") from None

    def __getstate__(self) -> dict[str, Any]:
        return {key.name: getattr(self, key.name) for key in fields(self)}

    def __repr__(self) -> str:
        return f"<Model: {self.size:,} ids, {self.merge_count:,} merges, {self.pre_tokenizer.name}>"

    @cached
    def vocab(self) -> dict[int, bytes]:
        """The bytes that each id decodes to."""
        return {i: token for i, token in enumerate(self.table.token_list()) if token}

    @cached
    def merges(self) -> list[Merge]:
        vocab = self.vocab
        return [(vocab[left], vocab[right]) for left, right, _ in self.merge_ids]

    @cached
    def merge_ids(self) -> list[tuple[int, int, int]]:
        """Each merge as the ids of its left part, its right part and its result."""
        return self.table.merge_ids()

    @cached
    def ids(self) -> dict[bytes, int]:
        """The id of each token that BPE itself can give."""
        is_ordinary = self.is_ordinary
        ordinary = {token: i for i, token in self.vocab.items() if is_ordinary[i]}
        return self._fallback_ids | ordinary if self.byte_fallback else ordinary

    @property
    def _fallback_ids(self) -> dict[bytes, int]:
        return {bytes([b]): i for b, i in enumerate(self.byte_fallback) if i != _kernel.NO_ID}

    @cached
    def is_ordinary(self) -> bytes:
        """By id: 1 if BPE can give the token, and 0 for an added token or a fallback byte."""
        flags = bytearray(b"\1") * self.size
        for i in (*(t.id for t in self.added_tokens if not t.is_ordinary), *self.byte_fallback):
            if 0 <= i < len(flags):
                flags[i] = 0
        return bytes(flags)

    @cached
    def added_tokens(self) -> list[AddedToken]:
        """The special tokens in their order, and then the plain ones."""
        usual = {content: AddedToken(content, i) for content, i in self.specials.items()}
        return list((usual | {token.content: token for token in self.added}).values())

    @cached
    def added_ids(self) -> dict[str, int]:
        return {token.content: token.id for token in self.added_tokens}

    def token(self, token_id: int) -> bytes:
        return self.table.token(token_id)

    def name_of(self, token_id: int) -> str:
        """An added token as it is written, or else the token's text."""
        names = (token.content for token in self.added_tokens if token.id == token_id)
        return next(names, self.token(token_id).decode(errors="replace"))

    @cached
    def token_lengths(self) -> "array[int]":
        ends = array("Q", self.table.ends)
        return array("Q", map(operator.sub, ends, chain([0], ends)))

    @property
    def token_bytes(self) -> "array[int]":
        """The bytes of text that each id stands for: 0 for a special token or an unused id."""
        lengths = array("i", self.token_lengths)
        for token_id in self.specials.values():
            lengths[token_id] = 0
        return lengths

    @property
    def size(self) -> int:
        """The rows that an embedding table needs: the greatest id, plus one."""
        return self.table.size

    @property
    def merge_count(self) -> int:
        return self.table.merge_count

    @property
    def outline(self) -> tuple[int, int, int]:
        """The numbers of ids, merges and special tokens. Appending to a tokenizer changes them."""
        return self.size, self.merge_count, len(self.specials)

    @property
    def id_bytes(self) -> int:
        return 2 if self.size <= 1 << 16 else 4

    @property
    def separator(self) -> str | None:
        """The end-of-text token as it is written."""
        return next(iter(self.specials), None) if self.has_end else None

    @property
    def end_of_text(self) -> int | None:
        return None if self.separator is None else self.specials[self.separator]

    @cached
    def opening_ids(self) -> tuple[int, ...]:
        """The ids before each document of an array."""
        tokens = tokens_spelled(self.bos, self.specials)
        if self.bos and not tokens:
            raise InputError(
                f"this tokenizer opens a text with {self.bos!r}, which is no special token; give "
                "that to --bos to make it one, or give --bos none"
            )
        return tuple(self.specials[token] for token in tokens)

    @property
    def is_character_level(self) -> bool:
        """Whether the base symbols are characters, as in SentencePiece, and not bytes."""
        return bool(self.byte_fallback)

    @cached
    def unencodable_bytes(self) -> bytes:
        """The bytes that UTF-8 can hold, and for which there is no token."""
        singles = _kernel.single_byte_ids(self.table)
        known = {*self._fallback_ids, *(self.token(i) for i in singles if self.is_ordinary[i])}
        return bytes(byte for byte in _UTF8_BYTES if bytes([byte]) not in known)

    @property
    def joins_text(self) -> bool:
        """Whether what follows an end-of-text token always gets the ids that it would get alone."""
        end = self.separator or ""
        tails = [end[start:] for start in range(len(end))]
        longer = (c for c in self.added_ids if c.startswith(tuple(tails)))
        return not any(c.startswith(tail) and c != tail for c in longer for tail in tails)

    def matched_text(self, token: AddedToken) -> str:
        return self.normalizer.of_token(token.content) if token.normalized else token.content

    @cached
    def changes(self) -> list[str]:
        """In words, each way in which decoding the ids may give another text."""
        changes = self.normalizer.changes
        if stripping := [token.content for token in self.added if token.lstrip or token.rstrip]:
            others = f" and {len(stripping) - 1} more" if len(stripping) > 1 else ""
            changes.append(f"drops white space beside the token {stripping[0]}{others}")
        return changes

    @property
    def round_trips(self) -> bool:
        return not self.changes

    @property
    def plain_obstacle(self) -> str | None:
        """Why a tool that has only bytes, merges, one split and special tokens gives other ids."""
        if self.is_character_level:
            return "it merges bytes, and this tokenizer merges characters"
        if self.normalizer.changes:
            return f"it leaves text as it is, and this tokenizer {self.normalizer.changes[0]}"
        if self.pre_tokenizer.stages:
            return "it splits by one pattern, and this tokenizer in stages"
        if stripping := [token for token in self.added if token.lstrip or token.rstrip]:
            return f"it cannot make {stripping[0].content} swallow white space"
        if self.added:
            return f"it cannot match the added token {self.added[0].content!r} as HF does"
        return None

    @property
    def is_plain(self) -> bool:
        """Whether it is byte-level BPE with one split, no normaliser and only special tokens."""
        return (
            not self.is_character_level
            and self.normalizer == IDENTITY
            and not self.pre_tokenizer.stages
            and all(token._replace(lstrip=False) == AddedToken(*token[:2]) for token in self.added)
        )

    def with_specials(self, tokens: Iterable[str]) -> "Model":
        """Makes `tokens` special, with new ids for those that have none.

        The end token stays. If there is none, one of `tokens` becomes it.
        """
        specials: dict[str, int] = {}
        appended: list[bytes] = []
        for token in dict.fromkeys(tokens):
            if not token:
                raise InputError("a special token cannot be empty")
            if (known := self._reusable_id(token)) is None:
                known = self.size + len(appended)
                spelling = token.replace(METASPACE, " ") if self.is_character_level else token
                appended.append(spelling.encode())
            specials[token] = known
        if self.size + len(appended) > limits.VOCAB_SIZE:
            raise InputError(f"token ids must be from 0 to {limits.VOCAB_SIZE - 1:,}")
        added = (t._replace(special=True) if t.content in specials else t for t in self.added)
        end = self.separator or next(iter(end_first(specials)), None)
        return replace(
            self,
            table=self.table.appended(appended),
            specials=put_first(self.specials | specials, end),
            added=tuple(added),
            has_end=self.has_end or bool(specials),
        )

    def check_has(self, flag: str, token: str, advice: str) -> None:
        """Refuses a token that would need a new id to be special."""
        if self._reusable_id(token) is None:
            choice = nearest(token, list(self.specials)[:8])
            raise InputError(
                f"{flag}: {token!r} is no special token of this tokenizer; "
                + (f"{choice}{'' if choice[-1] == '?' else '.'} Or " if self.specials else "")
                + advice
            )

    def _reusable_id(self, token: str) -> int | None:
        """The id that a token keeps when it is made special, or None if it needs a new one.

        A base symbol or a part of a merge also encodes ordinary text, so its id cannot be reused.
        """
        if token in self.added_ids:
            if token not in self.specials and self.is_ordinary[self.added_ids[token]]:
                raise InputError(f"{token!r} also encodes ordinary text, so it cannot be special")
            return self.added_ids[token]
        known = self.ids.get(token.encode())
        is_symbol = len(token if self.is_character_level else token.encode()) == 1
        if known is None or is_symbol or known in array("I", self.table.merges):
            return None
        return known

    def with_document_tokens(self, bos: str | None, eos: str | None) -> "Model":
        """With the tokens that open and end each document. None leaves either as it is."""
        if bos is None and eos is None:
            return self
        named = {} if eos is None else {"--eos": eos}
        if bos is not None and bos != NO_BOS and not tokens_spelled(bos, self.specials):
            named["--bos"] = bos
        for flag, token in named.items():
            self.check_has(flag, token, "add it in training, with --special-token")
        model, end = self.with_specials(named.values()), eos or self.separator
        return replace(
            model,
            specials=put_first(model.specials, end),
            bos=None if bos == NO_BOS else bos or self.bos,
            has_end=end is not None or not model.specials,
        )

    def with_template(self, template: str | None) -> "Model":
        return self if template is None else replace(self, chat_template=template)

    def extended(
        self, characters: Sequence[bytes], lefts: Sequence[int] = (), rights: Sequence[int] = ()
    ) -> "Model":
        """Appends an id for each new character, and then one for each merge of two ids."""
        table = self.table.appended(characters).merged(lefts, rights)
        return replace(self, table=table, extended_from=self.size)

    def first(self, size: int) -> "Model":
        """The tokenizer as it was before `extended` appended the ids from `size` on."""
        table, kept = self.table, sum(result < size for _, _, result in self.merge_ids)
        ends = table.ends[: 8 * size]
        table = TokenTable(table.tokens[: array("Q", ends)[-1]], ends, table.merges[: 12 * kept])
        return replace(self, table=table, original=None, extended_from=None)

    def new_tokens(self) -> Mapping[int, list[int]]:
        """For each id that `extended` appended, the older ids that spell its token."""
        first = self.size if self.extended_from is None else self.extended_from
        latest = self.table.merges_from(max(self.merge_count - (self.size - first), 0))
        parts = {result: pair for *pair, result in latest.merge_ids() if result >= first}
        spelled: dict[int, list[int]] = {}
        for i in range(first, self.size):
            if i in parts:
                spelled[i] = [old for part in parts[i] for old in spelled.get(part, [part])]
            elif self.is_ordinary[i]:
                spelled[i] = [self.byte_fallback[byte] for byte in self.token(i)]
        return spelled
