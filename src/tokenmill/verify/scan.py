"""The pass over a whole array: it decodes to its sources, and is the one right encoding of them.

Each block is decoded, hashed, and encoded again, which must give the same ids. The encoder lists
every pre-token that it has not met before, and the judge must agree on each. So every id in the
array is one that the judge gives for its pre-token.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import xxhash

from tokenmill import _kernel
from tokenmill.errors import InputError, VerificationError
from tokenmill.runtime.progress import Advance
from tokenmill.runtime.resources import Runtime
from tokenmill.runtime.threads import run_in_order
from tokenmill.text.block import Block
from tokenmill.tokenized.writing import TextHash
from tokenmill.tokenizer.coder import Encoding
from tokenmill.verify.judge import NAME, GaveUp, Judge, longest_text
from tokenmill.verify.stored import StoredArray

# Not the builder's block size, so that each of its seams falls inside one of these blocks.
_BLOCK_TOKENS = 200_003
_WORDS_AT_ONCE = 4096


class _Scanned(NamedTuple):
    stretch: int
    start: int
    stop: int
    decoded: Block
    text_bytes: int
    document_ends: bytes
    new_words: int
    unjudged: int


class Scan:
    def __init__(self, array: StoredArray, judge: Judge, runtime: Runtime) -> None:
        self._subject, self._judge, self._runtime = array, judge, runtime
        self._words = self._unjudged = 0
        self._stretch_hash = TextHash()
        self._source_hash, self._source_bytes = xxhash.xxh3_128(), 0
        self._separators = self._text_bytes = 0

    def run(self, advance: Advance) -> tuple[int, int]:
        """Returns how many pre-tokens the judge agreed on, and how many it could not take."""

        def finish(block: _Scanned) -> None:
            self._check_offsets(block)
            self._check_stretch(block)
            self._check_source(block)
            self._words += block.new_words
            self._unjudged += block.unjudged
            advance((block.stop - block.start) * self._subject.ids.id_bytes)

        run_in_order(self._ranges(), self._encode_again, finish, self._runtime.workers)
        self._check_totals()
        return self._words - self._unjudged, self._unjudged

    def _ranges(self) -> Iterator[tuple[int, int, int]]:
        starts = self._subject.stretch_starts
        for stretch in range(len(starts) - 1):
            for start, stop in self._subject.blocks(
                starts[stretch], starts[stretch + 1], _BLOCK_TOKENS
            ):
                yield stretch, start, stop

    def _encode_again(self, place: tuple[int, int, int]) -> _Scanned:
        array, (stretch, start, stop) = self._subject, place
        stored = array.ids.read(start, stop)
        decoded = array.decode(start, stored, as_rows=array.source_at(start).rows)
        try:
            again = array.coder.encode_block(decoded, lists_new=True)
        except (_kernel.InvalidUtf8, UnicodeDecodeError, InputError):
            raise array.not_text(start, stored) from None
        if again.ids.tobytes() != stored:
            raise array.mismatch(start, stored, again.ids, array.record.tokenizer)
        unjudged = self._judge_words(again, start)
        return _Scanned(
            stretch,
            start,
            stop,
            decoded,
            array.coder.text_bytes(decoded, again),
            again.document_ends,
            len(again.new_words),
            unjudged,
        )

    def _judge_words(self, encoding: Encoding, start: int) -> int:
        """Returns how many were more than the judge could take."""
        words, longest = encoding.new_words, longest_text(self._runtime)
        try:
            if max(map(len, words), default=0) <= longest and self._judge.knows(encoding.new_ids):
                batches = (
                    words[i : i + _WORDS_AT_ONCE] for i in range(0, len(words), _WORDS_AT_ONCE)
                )
                if b"".join(map(self._judge.words, batches)) == encoding.new_ids:
                    return 0
        except GaveUp:
            pass
        # One by one, to find the culprit. A word's ids are those that spell as many bytes.
        ids = np.frombuffer(encoding.new_ids, self._subject.dtype)
        word_ends = np.cumsum([len(word.encode()) for word in words])
        each = np.split(ids, np.searchsorted(np.cumsum(self._subject.lengths[ids]), word_ends) + 1)
        return sum(
            len(word) > longest
            or not self._judge.knows(ours.tobytes())
            or not self._judge_word(word, ours.tobytes(), start)
            for word, ours in zip(words, each, strict=False)
        )

    def _judge_word(self, word: str, ours: bytes, start: int) -> bool:
        array = self._subject
        try:
            theirs = self._judge.words([word])
        except GaveUp:
            return False
        if theirs != ours:
            ids = [np.frombuffer(data, array.dtype)[:12].tolist() for data in (ours, theirs)]
            raise array.fault(
                start,
                f"or soon after, the pre-token {word[:80]!r} has the ids {ids[0]} where {NAME} "
                f"gives {ids[1]}",
            )
        return True

    def _check_offsets(self, block: _Scanned) -> None:
        array, first = self._subject, self._separators + 1
        ends = _kernel.shifted(block.document_ends, block.start)
        self._separators += len(ends) // 8
        if (stored := array.offsets.read(first, self._separators + 1)) != ends:
            pairs = zip(
                memoryview(ends).cast("Q"), [*memoryview(stored).cast("Q"), None], strict=False
            )
            at, (right, wrong) = next(item for item in enumerate(pairs) if item[1][0] != item[1][1])
            raise VerificationError(
                f"{array.record.offsets}: entry {first + at} is "
                f"{'missing' if wrong is None else wrong}, but the separators in "
                f"{array.name} put it at {right}"
            )

    def _check_stretch(self, block: _Scanned) -> None:
        array = self._subject
        self._stretch_hash.update(block.decoded)
        self._text_bytes += block.text_bytes
        if block.stop == array.stretch_starts[block.stretch + 1]:
            stretch, found = array.record.stretches[block.stretch], self._stretch_hash
            if (found.size, found.hexdigest()) != (stretch.bytes, stretch.xxh128):
                raise array.fault(
                    block.stop - stretch.tokens,
                    f"the next {stretch.tokens:,} tokens do not decode to the text of "
                    f"{array.source_at(block.start).name}: its hash differs",
                )
            self._stretch_hash = TextHash()

    def _check_source(self, block: _Scanned) -> None:
        """A plain file is also held to its own hash, which owes nothing to how it was cut up."""
        array = self._subject
        source = array.source_at(block.start)
        if not source.verbatim:
            return
        own_text = block.decoded.text[
            : source.bytes - self._source_bytes
        ]  # a separator may be added
        self._source_hash.update(own_text)
        self._source_bytes += len(own_text)
        if block.stop == len(array.ids) or array.source_at(block.stop) is not source:
            if self._source_hash.hexdigest() != source.xxh128:
                raise VerificationError(
                    f"{array.name} does not decode to the hash of {source.name}"
                )
            self._source_hash, self._source_bytes = xxhash.xxh3_128(), 0

    def _check_totals(self) -> None:
        array, record = self._subject, self._subject.record
        offsets, tokens = array.offsets, len(array.ids)
        is_closed = array.ids.array(tokens - 1, tokens)[0] == array.model.end_of_text
        documents = self._separators + (not is_closed)
        edges = [*offsets.array(0, 1), *offsets.array(documents, len(offsets))]
        if edges != [0, tokens]:
            raise VerificationError(
                f"{record.offsets} should start at 0 and end at {tokens}, with an entry for each "
                f"of the {documents:,} documents"
            )
        for what, found, stated in (
            ("separators", self._separators, record.separators),
            ("documents", documents, record.documents),
            ("bytes of text", self._text_bytes, record.text_bytes),
        ):
            if found != stated:
                raise VerificationError(
                    f"{array.name} holds {found:,} {what}, not the manifest's {stated:,}"
                )
