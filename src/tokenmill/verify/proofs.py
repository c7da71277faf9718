"""Ties an array to its sources: by hashes of its text or, once shuffled, of its documents."""

from collections import deque
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from itertools import starmap
from operator import call

import xxhash

from tokenmill.errors import VerificationError
from tokenmill.runtime.resources import Runtime
from tokenmill.runtime.threads import Turns, ordered_map
from tokenmill.tokenized.array import MASK
from tokenmill.tokenized.segments import ChunkBounds, DocumentHash, Keys, chunks
from tokenmill.tokenized.text_hash import TextHash
from tokenmill.tokenizer.documents import Documents
from tokenmill.verify.stored import StoredArray

_BLOCK_TOKENS = 1 << 20


class StretchProof:
    """Takes the text of one block after another. Stretches and sources are hashed side by side."""

    def __init__(self, array: StoredArray) -> None:
        self._array, self._stretch = array, 0
        self._stretch_hash, self._stretch_turns = TextHash(), Turns()
        self._source = _SourceProof(array)

    def check(self, blocks: Iterable[tuple[int, int, Documents]], threads: int) -> None:
        """Each block comes with its start and its stop in the array."""
        deque(ordered_map(call, starmap(self._task, blocks), threads), maxlen=0)

    def _task(self, start: int, stop: int, decoded: Documents) -> Callable[[], None]:
        array, stretch = self._array, self._array.record.stretches[self._stretch]
        found, turn = self._stretch_hash, self._stretch_turns.next()
        if is_last := stop == array.stretch_starts[self._stretch + 1]:
            self._stretch += 1
            self._stretch_hash, self._stretch_turns = TextHash(), Turns()
        source = array.source_at(start)
        ends_source = stop == len(array.ids) or array.source_at(stop) is not source
        proof, source_turn = self._source, self._source.turns.next()
        if ends_source:
            self._source = _SourceProof(array)

        def hash_block() -> None:
            with turn:
                found.update(decoded)
            if source.verbatim:
                proof.add(start, stop, decoded, source_turn)
            if is_last and (found.size, found.hexdigest()) != (stretch.bytes, stretch.xxh128):
                raise array.fault(
                    stop - stretch.tokens,
                    f"the next {stretch.tokens:,} tokens do not decode to the text of "
                    f"{source.name}: its hash differs",
                )
            if source.verbatim and ends_source and proof.hash.hexdigest() != source.xxh128:
                raise VerificationError(
                    f"{array.name} does not decode to the hash of {source.name}"
                )

        return hash_block


class _SourceProof:
    """A plain file is also held to its own hash, which owes nothing to how it was cut up."""

    def __init__(self, array: StoredArray) -> None:
        self.hash, self.turns = xxhash.xxh3_128(), Turns()
        self._array, self._size = array, 0

    def add(
        self, start: int, stop: int, decoded: Documents, turn: AbstractContextManager[None]
    ) -> None:
        array, text = self._array, b""
        try:
            if array.model.normalizer.prefix != "never":
                decoded = array.decode(start, array.ids.read(start, stop), restores=True)
            text = decoded.text
        finally:  # The later blocks wait for this turn.
            with turn:
                text = text[: array.source_at(start).bytes - self._size]  # less an added separator
                self.hash.update(text)
                self._size += len(text)


def check_text(array: StoredArray, runtime: Runtime) -> None:
    """Checks only the hashes of the text, for an array that is about to be shuffled and deleted."""

    def decode(span: tuple[int, int]) -> tuple[int, int, Documents]:
        (as_rows,) = array.as_rows(span[0])
        return *span, array.decode(span[0], array.ids.read(*span), as_rows=as_rows)

    spans = array.all_blocks(_BLOCK_TOKENS)
    StretchProof(array).check(ordered_map(decode, spans, runtime.workers), runtime.workers)
    check_mask_hashes(array)


def check_mask_hashes(array: StoredArray) -> None:
    """A shuffled array has no stretches. The hash of its documents covers their masks."""
    mask = array.tokens.files.get(MASK)
    for stretch, start in zip(array.record.stretches, array.stretch_starts, strict=False):
        digest, stop = xxhash.xxh3_128(), start + stretch.tokens
        for first in range(start, stop, _BLOCK_TOKENS) if mask else ():
            digest.update(array.tokens.files[MASK].read(first, min(first + _BLOCK_TOKENS, stop)))
        if stretch.mask_hash != (digest.hexdigest() if mask else None):
            raise array.fault(
                start,
                f"the next {stretch.tokens:,} tokens do not have the mask that their conversations "
                "gave: its hash differs",
            )


def check_documents(array: StoredArray, runtime: Runtime) -> None:
    """A shuffled array holds the documents that were taken for it, each as often as it was."""
    assert array.record.shuffle
    parts, found = array.record.shuffle.parts.values(), DocumentHash()

    def hash_chunk(chunk: ChunkBounds) -> tuple[Keys, Keys, bool]:
        segments = chunk.read(array.tokens)
        return segments.sums(), chunk.origins(array.tokens), segments.goes_on

    all_chunks = chunks(array.tokens, _BLOCK_TOKENS)
    for hashed in ordered_map(hash_chunk, all_chunks, runtime.workers):
        found.add(*hashed)
    record = array.record
    if (found.total, record.tokens, record.documents, record.separators) != (
        _total(part.document_hash for part in parts),
        sum(part.tokens for part in parts),
        *[sum(part.documents for part in parts)] * 2,
    ):
        raise VerificationError(
            f"{array.name} does not hold the documents that were shuffled into it: their hash "
            "differs, so one was dropped, doubled or altered"
            + ", or has another mask"
            * bool(record.mask)
        )
    if record.origins and found.with_origins != _total(part.origins_hash for part in parts):
        raise VerificationError(
            f"{record.origins} does not give each document of {array.name} the origin that it had "
            "before the shuffle"
        )


def _total(hashes: Iterable[str | None]) -> int | None:
    try:
        return sum(int(each or "", 16) for each in hashes) % 2**64
    except ValueError:
        return None
