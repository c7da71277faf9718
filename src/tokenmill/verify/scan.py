"""The pass over a whole array: it decodes to its sources, and is the one right encoding of them.

Each block is decoded, hashed and split. Every pre-token must end where a token does, and HF must
give the same ids for each distinct one. So every id in the array is one that HF gives for its
pre-token. Our own encoder serves only where HF cannot, and to explain a fault.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tokenmill import _kernel
from tokenmill.errors import VerificationError
from tokenmill.runtime.progress import Advance
from tokenmill.runtime.resources import Runtime
from tokenmill.runtime.threads import ordered_map
from tokenmill.tokenizer.coder import Input, cache_bytes
from tokenmill.tokenizer.documents import Documents
from tokenmill.tokenizer.model import Model
from tokenmill.verify.proofs import StretchProof, check_documents, check_mask_hashes
from tokenmill.verify.reference import NAME, HfReference, longest_text
from tokenmill.verify.stored import StoredArray
from tokenmill.verify.words import Disagreement, WordChecker

# Not the builder's block size, so that each of its seams falls inside one of these blocks.
_BLOCK_TOKENS = 2_000_003
_BYTES_PER_TOKEN = 100  # that a thread's blocks take, where documents are short and words all new


class _ScannedBlock(NamedTuple):
    start: int
    stop: int
    decoded: Documents
    text_bytes: int
    document_ends: bytes


@dataclass
class WordTally:
    agreed: int = 0
    unchecked: int = 0  # more than HF could take


def walker_for(model: Model, runtime: Runtime) -> _kernel.Walker16:
    """One serves all of a tokenizer's arrays, so that each pre-token is compared once."""
    kind = _kernel.Walker16 if model.id_bytes == 2 else _kernel.Walker32
    matched_only = [token.id for token in model.added_tokens if not token.is_ordinary]
    return kind(model.table, matched_only, cache_bytes(runtime))


class Scan:
    def __init__(
        self, array: StoredArray, walker: _kernel.Walker16, hf: HfReference, runtime: Runtime
    ) -> None:
        self._array, self._walker, self._runtime = array, walker, runtime
        self._words = WordChecker(array, hf, longest_text(runtime))
        self._separators = self._text_bytes = 0

    def run(self, advance: Advance) -> WordTally:
        array, words = self._array, WordTally()

        def work(span: tuple[int, int]) -> tuple[list[_ScannedBlock], WordTally]:
            tally = WordTally()
            return list(self._walk(*span, tally)), tally

        def scanned() -> Iterator[tuple[int, int, Documents]]:
            fitting = self._runtime.budget // self._runtime.workers // _BYTES_PER_TOKEN
            spans = array.all_blocks(min(_BLOCK_TOKENS, fitting))
            for blocks, tally in ordered_map(work, spans, self._runtime.workers):
                for block in blocks:
                    self._check_offsets(block)
                    self._text_bytes += block.text_bytes
                    advance((block.stop - block.start) * array.ids.id_bytes)
                    yield block.start, block.stop, block.decoded
                words.agreed += tally.agreed
                words.unchecked += tally.unchecked
            self._check_totals()

        check_mask_hashes(array)

        if array.record.shuffle:
            deque(scanned(), maxlen=0)
            check_documents(array, self._runtime)
        else:
            StretchProof(array).check(scanned(), self._runtime.workers)
        return words

    def _walk(self, start: int, stop: int, tally: WordTally) -> Iterator[_ScannedBlock]:
        array = self._array
        stored = array.ids.read(start, stop)
        for as_rows in (readings := array.as_rows(start)):
            with array.as_text(start, stored):
                decoded, text = array.read_back(start, stored, as_rows=as_rows)
                if not (found := self._walker.walk(*text, stored)):
                    continue
            document_ends, *new_words = found
            verdict = self._words.verdict(*new_words)
            if verdict.unchecked or verdict.disagreement:
                self._encode_again(start, stored, text)
            if verdict.disagreement:
                raise self._disagreed(start, verdict.disagreement)
            tally.agreed += verdict.agreed
            tally.unchecked += verdict.unchecked
            text_bytes = array.coder.text_bytes(decoded, document_ends)
            yield _ScannedBlock(start, stop, decoded, text_bytes, document_ends)
            return
        # A row that spells a special token may stand beside a document that holds one.
        for middle in ((start + stop) // 2, start + 1) if len(readings) > 1 else ():
            if start < (middle := array.tokens.next_bound(middle)) < stop:
                yield from self._walk(start, middle, tally)
                yield from self._walk(middle, stop, tally)
                return
        self._encode_again(start, stored, text)
        raise array.fault(start, "or soon after, a pre-token ends inside a token")

    def _encode_again(self, start: int, stored: bytes, text: Input) -> None:
        array = self._array
        with array.as_text(start, stored):
            again = array.coder.encode_again(text)
        if again.tobytes() != stored:
            raise array.mismatch(start, stored, again, array.record.tokenizer)

    def _disagreed(self, start: int, found: Disagreement) -> VerificationError:
        ours, theirs = (np.frombuffer(ids, self._array.dtype)[:12].tolist() for ids in found[1:])
        return self._array.fault(
            start,
            f"or soon after, the pre-token {found.word[:80]!r} has the ids {ours} where {NAME} "
            f"gives {theirs}",
        )

    def _check_offsets(self, block: _ScannedBlock) -> None:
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
        is_closed = record.mask or array.ids.array(tokens - 1, tokens)[0] == array.model.end_of_text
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
