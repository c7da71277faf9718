"""In what order, and how often, documents stand in an array: a shuffle, or a mixture of parts.

Each copy of a document gets a key from the seed, and the array is in the order of those keys.
"""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from tokenmill import limits
from tokenmill.errors import InputError
from tokenmill.runtime import files
from tokenmill.runtime.progress import Advance
from tokenmill.runtime.resources import Runtime
from tokenmill.runtime.threads import ordered_map
from tokenmill.tokenized.array import TokenArray
from tokenmill.tokenized.record import PartRecord, Shuffle
from tokenmill.tokenized.segments import (
    TOKENS_PER_DOCUMENT,
    Chunk,
    DocumentHash,
    Documents,
    Keys,
    chunks,
    documents,
    scramble,
)
from tokenmill.tokenized.shuffling import Sorter
from tokenmill.tokenized.writer import Target
from tokenmill.tokenizer.model import Model

_STEP = 1 << 18  # documents whose bounds are read at once
_SMALL_CHUNK = 2 << 20  # tokens; it stays in the processor's cache
_LEAST_READ = 1 << 15  # tokens that one read from a run should give, where memory allows
_CHUNKS_PER_THREAD = 8  # in memory at once, read, sorted or waiting to be written
_BIN_SHIFT = np.uint64(48)


@dataclass(frozen=True)
class _Part:
    """What is taken from one array: whole epochs, and then the documents that draw lowest."""

    array: TokenArray
    tokens: int  # in one epoch
    documents: int
    salt: np.uint64
    share: Fraction | None = None
    epochs: int = 1
    highest_draw: int | None = None

    @classmethod
    def whole(cls, array: TokenArray, salt: np.uint64) -> "_Part":
        return cls(array, array.tokens, len(array), salt)

    def draws(self, group: Documents) -> Keys:
        return _keys(group.numbers, self.salt)

    def taking(self, share: Fraction, total: Fraction) -> "_Part":
        """The share of the tokens to the nearest document, and at least one document."""
        epochs, rest = divmod(max(round(share * total), 1), self.tokens)
        if not rest:
            return replace(self, share=share, epochs=epochs)
        # Two passes find the draw at which `rest` is reached, without holding every document's.
        by_bin = np.zeros(1 << 16, np.int64)
        for group in documents(self.array, _STEP):
            np.add.at(by_bin, self.draws(group) >> _BIN_SHIFT, group.lengths)
        last_bin = int(by_bin.cumsum().searchsorted(rest))
        inside: list[tuple[int, int]] = []
        for group in documents(self.array, _STEP):
            kept = (draws := self.draws(group)) >> _BIN_SHIFT == last_bin
            inside += zip(draws[kept].tolist(), group.lengths[kept].tolist(), strict=True)
        reached = int(by_bin[:last_bin].sum())
        for draw, length in sorted(inside):  # noqa: B007
            if (reached := reached + length) >= rest:
                break
        is_nearer_without = 2 * (reached - rest) > length and (epochs or reached > length) and draw
        return replace(
            self, share=share, epochs=epochs, highest_draw=draw - bool(is_nearer_without)
        )


def mix(
    arrays: Mapping[str, TokenArray],
    model: Model,
    target: Target,
    runtime: Runtime,
    label: str,
    *,
    seed: int,
    weights: Mapping[str, float] | None = None,
    tokens: int | None = None,
) -> tuple[TokenArray, Shuffle]:
    """Without `weights`, each document is taken once.

    With them, `tokens` is the total, and defaults to the most that repeats no document.
    """
    parts = {name: _Part.whole(array, _salt(seed, name)) for name, array in arrays.items()}
    total = Fraction(sum(part.tokens for part in parts.values()))
    if weights is not None:
        exact = {name: Fraction(str(weight)) for name, weight in weights.items()}
        shares = {name: weight / sum(exact.values()) for name, weight in exact.items()}
        total = Fraction(tokens or min(part.tokens / shares[name] for name, part in parts.items()))
        for name, part in parts.items():
            if (epochs := shares[name] * total // part.tokens) > limits.EPOCHS:
                raise InputError(
                    f"{name} would be repeated {epochs:,} times, past the limit of "
                    f"{limits.EPOCHS:,}; lower its share, or the mixture's `tokens`"
                )
    size = round(total) * model.id_bytes
    files.require_space(target.ids.parent, 2 * size, "the shuffled array, with its sorted runs,")
    if weights is not None:
        parts = {name: part.taking(shares[name], total) for name, part in parts.items()}

    sorter = _sorter(round(total), parts.values(), model.id_bytes, runtime)
    with runtime.reporter.stage(label, 2 * size) as advance:
        runs: list[Path] = []
        records, first_copy = {}, 0
        for name, part in parts.items():
            keys_of = partial(_copy_keys, _salt(seed, ""), first_copy, part.documents)
            records[name] = _write_runs(part, keys_of, model, sorter, runs, advance)
            first_copy += part.documents * (part.epochs + 1)
        array = sorter.merge(runs, target, advance)
    text_bytes = sum(record.text_bytes for record in records.values())
    return replace(array, text_bytes=text_bytes), Shuffle(seed, records)


def _salt(seed: int, name: str) -> np.uint64:
    return np.uint64(xxhash.xxh3_64_intdigest(f"{seed} {name}".encode()))


def _keys(numbers: Keys, salt: np.uint64) -> Keys:
    """No two numbers have the same key, so sorting leaves nothing to chance."""
    return scramble(scramble(numbers) ^ salt)


def _copy_keys(salt: np.uint64, first: int, each_epoch: int, epoch: int, group: Documents) -> Keys:
    return _keys(group.numbers + np.uint64(first + epoch * each_epoch), salt)


def _sorter(tokens: int, parts: Collection[_Part], id_bytes: int, runtime: Runtime) -> Sorter:
    copies = sum(part.documents * (part.epochs + 1) for part in parts)
    load = max(tokens, copies * TOKENS_PER_DOCUMENT // 2)  # short documents fill a chunk by number
    # Each batch reads from every run, so both must grow with the array for reads to stay long.
    fitting = runtime.budget // (runtime.workers * _CHUNKS_PER_THREAD * id_bytes)
    chunk_tokens = min(max(_SMALL_CHUNK, math.isqrt(load * _LEAST_READ)), fitting)
    return Sorter(id_bytes, chunk_tokens, load // chunk_tokens + 1, runtime)


def _write_runs(
    part: _Part,
    keys_of: Callable[[int, Documents], Keys],
    model: Model,
    sorter: Sorter,
    runs: list[Path],
    advance: Advance,
) -> PartRecord:
    """Adds the runs of a part's documents, as often as each is taken."""
    proof, tokens, documents, text_bytes = DocumentHash(), 0, 0, part.epochs * part.array.text_bytes
    lengths = _token_lengths(model)

    def sort(task: tuple[int, Chunk]) -> _Sorted:
        epoch, chunk = task
        segments = chunk.read(part.array)
        sizes, partial_bytes = np.diff(segments.ends, prepend=0), 0
        taken = np.ones(len(sizes), bool)
        if part.highest_draw is not None and epoch == part.epochs:
            taken = part.draws(chunk.documents) <= part.highest_draw
            partial_bytes = int(lengths[segments.ids[taken.repeat(sizes)]].sum())
            openings = taken[bool(segments.position) :].sum()
            partial_bytes -= int(openings * lengths[list(model.opening_ids)].sum())
        run = sorter.write_run(segments, keys_of(epoch, chunk.documents), taken)
        goes_on = segments.goes_on and bool(taken[-1])
        return _Sorted(run, segments.sums()[taken], goes_on, int(sizes[taken].sum()), partial_bytes)

    def add(done: _Sorted) -> None:
        nonlocal tokens, documents, text_bytes
        runs.append(done.run)
        proof.add(done.sums, done.goes_on)
        tokens += done.tokens
        documents += len(done.sums) - done.goes_on
        text_bytes += done.partial_bytes
        advance(done.tokens * sorter.id_bytes)

    epochs = range(part.epochs + (part.highest_draw is not None))
    tasks = (
        (epoch, chunk) for epoch in epochs for chunk in chunks(part.array, sorter.chunk_tokens)
    )
    for done in ordered_map(sort, tasks, sorter.runtime.workers):
        add(done)
    share = None if part.share is None else float(part.share)
    changed = sum(stretch.changed for stretch in part.array.stretches)
    return PartRecord(
        share, tokens, documents, text_bytes, part.tokens, f"{proof.total:016x}", changed
    )


class _Sorted(NamedTuple):
    run: Path
    sums: Keys  # of the segments taken
    goes_on: bool
    tokens: int
    partial_bytes: int  # of their text, in the epoch that takes only some documents


def _token_lengths(model: Model) -> NDArray[np.int64]:
    """The bytes of text that each id stands for."""
    lengths = np.array(model.token_lengths, np.int64)
    lengths[model.end_of_text] = 0
    return lengths
