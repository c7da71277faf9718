"""A byte-level BPE tokenizer as plain data."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

from tokenmill import limits
from tokenmill.errors import InputError
from tokenmill.tokenizer.pretokenizers import GPT2, PreTokenizer

Merge = tuple[bytes, bytes]

END_OF_TEXT = "<|endoftext|>"


@dataclass(frozen=True)
class Model:
    vocab: dict[int, bytes]  # special tokens too
    merges: list[Merge]  # in order of priority
    specials: dict[str, int] = field(default_factory=dict)  # the first is end-of-text
    pre_tokenizer: PreTokenizer = GPT2
    whole_words: bool = False  # HF's `ignore_merges`: a pre-token in `vocab` skips the merges
    left_stripping: frozenset[str] = frozenset()  # specials that swallow white space before them

    def __post_init__(self) -> None:
        if self.vocab and not 0 <= min(self.vocab) <= max(self.vocab) < limits.VOCAB_SIZE:
            raise InputError(f"token ids must be from 0 to {limits.VOCAB_SIZE - 1:,}")
        if len(self.merges) > limits.VOCAB_SIZE:
            raise InputError(f"there are more merges than the limit of {limits.VOCAB_SIZE:,}")
        for token, token_id in self.specials.items():
            if not token or self.vocab.get(token_id) != token.encode():
                raise InputError(f"the special token {token!r} does not have the id {token_id}")
        if b"" in self.ids:
            raise InputError(f"token {self.ids[b'']} is empty")
        if len(self.ids) + len(self.specials) != len(self.vocab):
            named = {*self.ids.values(), *self.specials.values()}
            twin = self.vocab[next(i for i in self.vocab if i not in named)]
            raise InputError(f"the token {twin[:40]!r} has two ids")
        _ = self.merge_ids  # fails now, not at first use, if a merge names an unknown token

    def __setstate__(self, state: dict[str, object]) -> None:
        if "split" in state:  # as release 0.1 named it in a pickle
            state["pre_tokenizer"] = state.pop("split")
        self.__dict__.update(state)

    @cached_property
    def ids(self) -> dict[bytes, int]:
        """The id of each token that is not special."""
        special_ids = set(self.specials.values())
        return {token: i for i, token in self.vocab.items() if i not in special_ids}

    @cached_property
    def merge_ids(self) -> list[tuple[int, int, int]]:
        """Each merge as the ids of its left part, its right part and its result."""
        ids = self.ids
        try:
            return [(ids[left], ids[right], ids[left + right]) for left, right in self.merges]
        except KeyError as error:
            missing = error.args[0][:40]
            raise InputError(f"a merge needs the token {missing!r}, which has no id") from None

    @cached_property
    def size(self) -> int:
        """The rows that an embedding table needs: the greatest id, plus one."""
        return max(self.vocab, default=-1) + 1

    @property
    def id_bytes(self) -> int:
        return 2 if self.size <= 1 << 16 else 4

    @property
    def end_of_text(self) -> int | None:
        return next(iter(self.specials.values()), None)

    @property
    def separator(self) -> str | None:
        """The end-of-text token as it is written."""
        return next(iter(self.specials), None)

    def with_specials(self, tokens: Iterable[str]) -> "Model":
        """Puts `tokens` first among the special tokens, with new ids for those that have none."""
        vocab, specials = dict(self.vocab), {}
        merged = {token for merge in self.merge_ids for token in merge}
        for token in dict.fromkeys(tokens):
            known = self.specials.get(token, self.ids.get(token.encode()))
            # A byte or a part of a merge has other work to do, so it cannot lend its id.
            if (
                known is None
                or known in merged
                or (len(vocab[known]) == 1 and token not in self.specials)
            ):
                known = max(vocab, default=-1) + 1
            vocab[known], specials[token] = token.encode(), known
        return replace(self, vocab=vocab, specials=specials | self.specials)


def merges_digest(merges: Iterable[Merge]) -> str:
    """The SHA-256 of the lines `left.hex() + " " + right.hex() + "\\n"`."""
    import hashlib

    digest = hashlib.sha256()
    for left, right in merges:
        digest.update(f"{left.hex()} {right.hex()}\n".encode())
    return digest.hexdigest()
