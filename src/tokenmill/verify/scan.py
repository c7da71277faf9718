"""The pass over a whole array: it decodes to its sources, and is the one right encoding of them.

Each block is decoded, hashed, and encoded again, which must give the same ids. The encoder lists
every pre-token that it has not met before, and the judge must agree on each. So every id in the
array is one that the judge gives for its pre-token.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tokenmill import _kernel
from tokenmill.errors import InputError, VerificationError
from tokenmill.runtime.progress import Advance
from tokenmill.runtime.resources import Runtime
from tokenmill.runtime.threads import run_in_order
from tokenmill.text.block import Block
from tokenmill.tokenizer.coder import Encoding
from tokenmill.verify.judge import NAME, GaveUp, Judge, longest_text
from tokenmill.verify.proofs import StretchProof, check_documents
from tokenmill.verify.stored import StoredArray

# Not the builder's block size, so that each of its seams falls inside one of these blocks.
_BLOCK_TOKENS = 200_003
_WORDS_AT_ONCE = 4096


class _Scanned(NamedTuple):
    start: int
    stop: int
    decoded: Block
    text_bytes: int
    document_ends: bytes


@dataclass
class WordTally:
    agreed: int = 0
    unjudged: int = 0  # more than the judge could take


class Scan:
    def __init__(self, array: StoredArray, judge: Judge, runtime: Runtime) -> None:
        self._array, self._judge, self._runtime = array, judge, runtime
        self._separators = self._text_bytes = 0

    def run(self, advance: Advance) -> WordTally:
        array, words = self._array, WordTally()
        proof = None if array.record.shuffle else StretchProof(array)

        def work(span: tuple[int, int]) -> tuple[list[_Scanned], WordTally]:
            tally = WordTally()
            return list(self._encode_again(*span, tally)), tally

        def finish(done: tuple[list[_Scanned], WordTally]) -> None:
            for block in done[0]:
                self._check_offsets(block)
                if proof:
                    proof.add(block.start, block.stop, block.decoded)
                self._text_bytes += block.text_bytes
                advance((block.stop - block.start) * array.ids.id_bytes)
            words.agreed += done[1].agreed
            words.unjudged += done[1].unjudged

        run_in_order(array.all_blocks(_BLOCK_TOKENS), work, finish, self._runtime.workers)
        self._check_totals()
        if not proof:
            check_documents(array, self._runtime)
        return words

    def _encode_again(self, start: int, stop: int, tally: WordTally) -> Iterator[_Scanned]:
        array = self._array
        stored = array.ids.read(start, stop)
        for as_rows in (readings := array.as_rows(start)):
            try:
                again = array.encode_again(start, stored, as_rows=as_rows)
            except (_kernel.InvalidUtf8, UnicodeDecodeError, InputError):
                raise array.not_text(start, stored) from None
            is_same = again.ids.tobytes() == stored
            if is_same or len(readings) > 1:  # the encoder lists a new pre-token only once
                unjudged = self._judge_words(again, start)
                tally.agreed += len(again.new_words) - unjudged
                tally.unjudged += unjudged
            if is_same:
                text_bytes = array.coder.text_bytes(again)
                yield _Scanned(start, stop, again.decoded, text_bytes, again.document_ends)
                return
        # A row that spells a special token may stand beside a document that holds one.
        for middle in ((start + stop) // 2, start + 1) if len(readings) > 1 else ():
            if start < (middle := array.tokens.next_bound(middle)) < stop:
                yield from self._encode_again(start, middle, tally)
                yield from self._encode_again(middle, stop, tally)
                return
        raise array.mismatch(start, stored, again.ids, array.record.tokenizer)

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
        ids = np.frombuffer(encoding.new_ids, self._array.dtype)
        word_ends = np.cumsum([len(word.encode()) for word in words])
        each = np.split(ids, np.searchsorted(np.cumsum(self._array.lengths[ids]), word_ends) + 1)
        return sum(
            len(word) > longest
            or not self._judge.knows(ours.tobytes())
            or not self._judge_word(word, ours.tobytes(), start)
            for word, ours in zip(words, each, strict=False)
        )

    def _judge_word(self, word: str, ours: bytes, start: int) -> bool:
        array = self._array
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
        array, first = self._array, self._separators + 1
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

    def _check_totals(self) -> None:
        array, record = self._array, self._array.record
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
