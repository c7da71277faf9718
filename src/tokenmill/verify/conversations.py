"""An array's examples against their conversations, which Jinja and HF encode afresh."""

import random
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokenmill.chat.examples import encode_examples, runs_of
from tokenmill.chat.protocol import RenderedRow, RenderRequest
from tokenmill.chat.segments import SPELLED
from tokenmill.chat.templates import renderer_for
from tokenmill.dataset.dataset import Dataset
from tokenmill.errors import VerificationError
from tokenmill.runtime.resources import Runtime
from tokenmill.runtime.threads import ordered_map
from tokenmill.tokenized.array import MASK, TokenArray
from tokenmill.tokenized.origins import ROW_BITS
from tokenmill.tokenized.record import ChatRecord
from tokenmill.tokenized.segments import Integers, document_ranges
from tokenmill.units import counted
from tokenmill.verify.documents import SEED
from tokenmill.verify.masks import check_masks
from tokenmill.verify.reference import NAME, GaveUpError, HfReference, longest_text
from tokenmill.verify.report import Report
from tokenmill.verify.stored import StoredArray

_SAMPLE_EXAMPLES, _SAMPLE_TOKENS, _FEWEST_EXAMPLES = 100, 50_000, 16
_BATCH_TOKENS = 30_000


class _Example(NamedTuple):
    document: int
    start: int
    stop: int
    code: int  # of its origin


class _StoredConversations:
    """The conversations that one corpus gave to the array."""

    def __init__(self, chat: ChatRecord, kept: TokenArray, first_file: int) -> None:
        self.chat, self._kept, self._first_code = chat, kept, first_file << ROW_BITS

    @cached_property
    def _runs(self) -> Integers:
        runs = self._kept.origins.each_run() if self._kept.origins else ()
        return np.concatenate([np.empty((0, 2), np.uint64), *runs]).T.astype(np.int64, order="C")

    def conversation(self, code: int) -> bytes:
        """Empty if none has that origin."""
        (firsts, codes), code = self._runs, code - self._first_code
        run = int(codes.searchsorted(code, "right")) - 1
        index = int(firsts[run] + code - codes[run]) if run >= 0 else -1
        if not 0 <= index < (firsts[run + 1] if run + 1 < len(firsts) else len(self._kept)):
            return b""
        return self._kept.id_files.read(*self._kept.offset_files.array(index, index + 2).tolist())


def check_conversations(
    array: StoredArray,
    dataset: Dataset,
    name: str,
    split: str,
    hf: HfReference,
    report: Report,
    runtime: Runtime,
    *,
    full: bool,
) -> None:
    record, origins, mask = array.record, array.tokens.origins, array.record.files[MASK][0]
    corpora = list(map(dataset.corpus, record.shuffle.parts if record.shuffle else [name]))
    counts = (sum(source.files for source in corpus.sources_of(split)) for corpus in corpora)
    first_files = list(accumulate(counts, initial=0))
    parts = {
        number: _StoredConversations(
            chat, TokenArray.open(chat.conversations[split], dataset.locate), first
        )
        for number, (corpus, first) in enumerate(zip(corpora, first_files, strict=False))
        if (chat := corpus.chat) and split in chat.conversations
    }
    if not (parts and origins):
        raise VerificationError(f"{mask} has no conversations to be checked against")

    def owners(codes: NDArray[np.integer]) -> Integers:
        return np.searchsorted(first_files, codes.astype(np.int64) >> ROW_BITS, "right") - 1

    with_prompts = [number for number, part in parts.items() if part.chat.loss != "all"]
    stops = (token for part in parts.values() for token in part.chat.stop_tokens)
    check_masks(
        array,
        lambda first, stop: np.isin(owners(origins.codes(first, stop)), with_prompts),
        [array.model.added_ids.get(token, -1) for token in stops],
        runtime,
    )
    detail = "Every document has a target" + ", and each answer ends on a stop token" * bool(
        with_prompts
    )
    report.add("mask", mask, f"It has the hash of the one that the template gave. {detail}.")

    def compare_batch(batch: list[_Example]) -> int:
        own = owners(np.array([example.code for example in batch])).tolist()
        for number in parts.keys() & own:
            examples = [each for each, owner in zip(batch, own, strict=True) if owner == number]
            _compare(examples, parts[number], array, hf, runtime)
        return sum(owner in parts for owner in own)

    with runtime.reporter.stage(f"render {array.label}"):
        batches = _batches(_all(array) if full else _sample(array))
        compared = sum(ordered_map(compare_batch, batches, runtime.workers))
    which = "all" if full else f"a sample (seed {SEED}) of"
    amount = counted(compared, "example")
    detail = f"Jinja and {NAME} give the same ids and targets for {which} {amount}."
    report.add("examples", array.name, detail)
    if not full:
        report.not_checked.append(
            f"{array.name}: how Jinja renders the other conversations; --full checks them all."
        )


def _compare(
    examples: list[_Example],
    part: _StoredConversations,
    array: StoredArray,
    hf: HfReference,
    runtime: Runtime,
) -> None:
    """Each must be one of the examples that its conversation gives, without the fast path."""
    chat, model, codes = part.chat, array.model, list(dict.fromkeys(e.code for e in examples))
    renderer = renderer_for(
        model, runtime, chat.options, chat.loss, chat.parses_specials, chat.date
    )
    rows = renderer.render(RenderRequest(list(map(part.conversation, codes)), afresh=True)).rows
    for code, row in zip(codes, rows, strict=True):
        if not row.kinds:
            start = next(example.start for example in examples if example.code == code)
            raise array.fault(
                start, f"the example has no conversation ({row.error or 'it is gone'})"
            )
    given = dict(_examples_of(rows, codes, array))
    for example in examples:
        ids = array.ids.read(example.start, example.stop)
        mask = array.tokens.files[MASK].read(example.start, example.stop)
        if (text := given.get((example.code, ids, mask))) is None:
            what = "mask" if any(key[:2] == (example.code, ids) for key in given) else "ids"
            raise array.fault(
                example.start,
                f"document {example.document:,} does not have the {what} that the chat template "
                "gives its conversation",
            )
        if not text or len(text) > longest_text(runtime) or not hf.knows(ids):
            continue
        try:
            theirs = hf.text(text.decode(), sees_specials=True)
        except GaveUpError:
            continue
        # HF may normalise by a later Unicode than the dataset does.
        if theirs != ids and (text.isascii() or not model.normalizer.form):
            raise array.mismatch(example.start, ids, theirs, NAME)


def _examples_of(
    rows: list[RenderedRow], codes: list[int], array: StoredArray
) -> Iterator[tuple[tuple[int, bytes, bytes], bytes]]:
    """Each one's origin, ids and mask, with its text if HF can tell the special tokens in that."""
    encoded, size = encode_examples(rows, array.coder), array.ids.id_bytes
    texts = [text for run in runs_of(rows, array.model) for text in run.examples.texts()]
    owners, start = np.arange(len(rows)).repeat(encoded.by_row).tolist(), 0
    for row, stop, text in zip(owners, encoded.ends.tolist(), texts, strict=True):
        key = codes[row], encoded.ids[start * size : stop * size], encoded.mask[start:stop]
        yield key, b"" if SPELLED in rows[row].remarks else text
        start = stop


def _range_of(array: StoredArray, first: int, bounds: list[int]) -> Iterator[_Example]:
    assert array.tokens.origins
    stop = first + len(bounds) - 1
    codes = array.tokens.origins.codes(first, stop).tolist()
    return map(_Example, range(first, stop), bounds, bounds[1:], codes)


def _all(array: StoredArray) -> Iterator[_Example]:
    for first, bounds in document_ranges(array.tokens, 1 << 16):
        yield from _range_of(array, first, bounds.tolist())


def _sample(array: StoredArray) -> Iterator[_Example]:
    """In a mixture, few of the documents may be examples, so the next one is taken."""
    count, tokens, seen = array.record.documents, 0, set[int]()
    for drawn in random.Random(SEED).sample(range(count), min(count, _SAMPLE_EXAMPLES)):
        if tokens >= _SAMPLE_TOKENS and len(seen) >= _FEWEST_EXAMPLES:
            return
        document = drawn + int(array.tokens.are_examples(drawn, min(drawn + 4096, count)).argmax())
        if document not in seen:
            seen.add(document)
            bounds = array.offsets.array(document, document + 2).tolist()
            tokens += bounds[1] - bounds[0]
            yield from _range_of(array, document, bounds)


def _batches(examples: Iterator[_Example]) -> Iterator[list[_Example]]:
    batch, tokens = [], 0
    for example in examples:
        batch.append(example)
        if (tokens := tokens + example.stop - example.start) >= _BATCH_TOKENS:
            yield batch
            batch, tokens = [], 0
    if batch:
        yield batch
