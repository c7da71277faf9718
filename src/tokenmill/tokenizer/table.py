"""A vocabulary and its merges as flat buffers, which load with no object per token."""

from array import array
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, chain, pairwise
from typing import NamedTuple

from tokenmill import _kernel, limits
from tokenmill.errors import InputError


class TokenTable(NamedTuple):
    tokens: bytes  # what each id decodes to, in order; an id that is not in use has nothing
    ends: bytes  # uint64
    merges: bytes = b""  # uint32: for each, the ids of its left part, its right part and its result

    @classmethod
    def of(cls, vocab: Mapping[int, bytes]) -> "TokenTable":
        if vocab and not 0 <= min(vocab) <= max(vocab) < limits.VOCAB_SIZE:
            raise InputError(f"token ids must be from 0 to {limits.VOCAB_SIZE - 1:,}")
        if not all(vocab.values()):
            raise InputError(f"token {next(i for i in vocab if not vocab[i])} is empty")
        return cls(b"", b"").appended(vocab.get(i, b"") for i in range(max(vocab, default=-1) + 1))

    def appended(
        self, tokens: Iterable[bytes], merges: Iterable[tuple[int, int, int]] = ()
    ) -> "TokenTable":
        tokens = list(tokens)
        ends = array("Q", accumulate(map(len, tokens), initial=len(self.tokens)))[1:]
        return TokenTable(
            b"".join([self.tokens, *tokens]) if tokens else self.tokens,
            self.ends + ends.tobytes(),
            self.merges + array("I", chain.from_iterable(merges)).tobytes(),
        )

    @property
    def size(self) -> int:
        return len(self.ends) // 8

    @property
    def merge_count(self) -> int:
        return len(self.merges) // 12

    def token(self, token_id: int) -> bytes:
        ends = memoryview(self.ends).cast("Q")
        return self.tokens[ends[token_id - 1] if token_id else 0 : ends[token_id]]

    def spans(self) -> Iterable[tuple[int, int]]:
        return pairwise([0, *array("Q", self.ends)])

    def token_list(self) -> list[bytes]:
        tokens = self.tokens
        return [tokens[start:stop] for start, stop in self.spans()]

    def merges_from(self, first: int) -> "TokenTable":
        return self._replace(merges=self.merges[12 * first :])

    def merged(self, lefts: Sequence[int], rights: Sequence[int]) -> "TokenTable":
        """Appends a merge for each pair of ids, and gives its token the next id."""
        return TokenTable(*_kernel.append_merges(self, lefts, rights))

    def merge_ids(self) -> list[tuple[int, int, int]]:
        ids = array("I", self.merges)
        return list(zip(ids[::3], ids[1::3], ids[2::3], strict=True))
