"""Writes a shuffle or a mixture. Each copy of a document gets a key, which decides its place."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokenmill.runtime import files
from tokenmill.runtime.progress import Advance
from tokenmill.runtime.resources import Runtime
from tokenmill.runtime.threads import ordered_map
from tokenmill.tokenized.array import MASK, TokenArray
from tokenmill.tokenized.draws import PartDraw, keys_of, salt_of
from tokenmill.tokenized.origins import ROW_BITS
from tokenmill.tokenized.record import DrawPosition, PartRecord, Shuffle
from tokenmill.tokenized.segments import (
    TOKENS_PER_DOCUMENT,
    ChunkBounds,
    DocumentHash,
    DocumentRange,
    Keys,
    chunks,
)
from tokenmill.tokenized.sorter import Sorter
from tokenmill.tokenized.writer import Target
from tokenmill.tokenizer.model import Model

_SMALL_CHUNK = 4 << 20  # tokens
_LEAST_READ = 1 << 15  # tokens that one read from a run should give, where memory allows
_CHUNKS_PER_THREAD = 8  # in memory at once, read, sorted or waiting to be written


class MixResult(NamedTuple):
    array: TokenArray
    shuffle: Shuffle
    drawn: dict[str, DrawPosition]  # by part, for the next stage


def mix(
    parts: Mapping[str, PartDraw],
    file_counts: Mapping[str, int],
    seed: int,
    model: Model,
    target: Target,
    runtime: Runtime,
    label: str,
) -> MixResult:
    """`file_counts` are those of the parts' sources, which the origins number one after another."""
    size = sum(part.tokens for part in parts.values()) * model.id_bytes
    files.require_space(target.ids.parent, 2 * size, "the shuffled array, with its sorted runs,")
    sorter = _sorter(parts.values(), runtime)
    with runtime.reporter.stage(label, 2 * size) as advance:
        runs: list[Path] = []
        records, first_copy, first_file = {}, 0, 0
        text_files = {}  # by part of plain text, if others have a mask
        for name, part in parts.items():
            keys = partial(_copy_keys, salt_of(seed, ""), first_copy, len(part.array))
            records[name] = _write_runs(part, keys, first_file, model, sorter, runs, advance)
            first_copy += len(part.array) * (part.epochs + 1)
            if MASK in sorter.item_bytes and MASK not in part.array.files:
                text_files[name] = first_file, first_file + file_counts[name]
            first_file += file_counts[name]
        array = sorter.merge(runs, target, advance)
    text_bytes = sum(record.text_bytes for record in records.values())
    if text_files:  # Beside a mask, the tokens around a document count as its text.
        frame = sum(len(model.token(i)) for i in (*model.opening_ids, model.end_of_text or 0))
        text_bytes += frame * sum(records[name].documents for name in text_files)
        array = replace(array, text_files=tuple(text_files.values()))
    drawn = {name: part.drawn(records[name].documents) for name, part in parts.items()}
    return MixResult(replace(array, text_bytes=text_bytes), Shuffle(seed, records), drawn)


def _copy_keys(salt: int, first: int, each_epoch: int, epoch: int, group: DocumentRange) -> Keys:
    return keys_of(group.numbers + np.uint64(first + epoch * each_epoch), salt)


def _sorter(parts: Collection[PartDraw], runtime: Runtime) -> Sorter:
    item_bytes = {name: f.id_bytes for part in parts for name, f in part.array.files.items()}
    tokens = sum(part.tokens for part in parts)
    copies = sum(len(part.array) * (part.epochs + 1) for part in parts)
    load = max(tokens, copies * TOKENS_PER_DOCUMENT // 2)  # short documents fill a chunk by number
    # Each batch reads from every run, so both must grow with the array for reads to stay long.
    fitting = runtime.budget // (runtime.workers * _CHUNKS_PER_THREAD * sum(item_bytes.values()))
    chunk_tokens = min(max(_SMALL_CHUNK, math.isqrt(load * _LEAST_READ)), fitting)
    return Sorter(item_bytes, chunk_tokens, load // chunk_tokens + 1, runtime)


def _write_runs(
    part: PartDraw,
    keys: Callable[[int, DocumentRange], Keys],
    first_file: int,
    model: Model,
    sorter: Sorter,
    runs: list[Path],
    advance: Advance,
) -> PartRecord:
    """Adds the runs of a part's documents, as often as each is taken."""
    proof, documents, text_bytes = DocumentHash(), 0, part.epochs * part.array.text_bytes
    is_framed = MASK not in part.array.files
    lengths = _token_lengths(model) if is_framed else np.array(model.token_lengths, np.int64)

    def sort(task: tuple[int, ChunkBounds]) -> _SortedRun:
        epoch, chunk = task
        segments = chunk.read(part.array)
        sizes, partial_bytes = np.diff(segments.ends, prepend=0), 0
        taken = np.ones(len(sizes), bool)
        if part.highest_draw is not None and epoch == part.epochs:
            taken = part.draws(chunk.documents) <= part.highest_draw
            partial_bytes = int(lengths[segments.ids[taken.repeat(sizes)]].sum())
            if is_framed and model.opening_ids:
                openings = taken[bool(segments.position) :].sum()
                partial_bytes -= int(openings * lengths[list(model.opening_ids)].sum())
        origins = chunk.origins(part.array) + np.uint64(first_file << ROW_BITS)
        run = sorter.write_run(segments, keys(epoch, chunk.documents), origins, taken)
        goes_on = segments.goes_on and bool(taken[-1])
        return _SortedRun(
            run,
            segments.sums()[taken],
            origins[taken],
            goes_on,
            partial_bytes,
            int(sizes[taken].sum()),
        )

    epochs = range(part.epochs + (part.highest_draw is not None))
    tasks = (
        (epoch, chunk) for epoch in epochs for chunk in chunks(part.array, sorter.chunk_tokens)
    )
    for done in ordered_map(sort, tasks, sorter.runtime.workers):
        runs.append(done.run)
        proof.add(done.sums, done.origins, done.goes_on)
        documents += len(done.sums) - done.goes_on
        text_bytes += done.partial_bytes
        advance(done.tokens * model.id_bytes)
    return PartRecord(
        share=None if part.share is None else float(part.share),
        tokens=part.tokens,
        documents=documents,
        text_bytes=text_bytes,
        available_tokens=part.array.tokens,
        document_hash=f"{proof.total:016x}",
        changed=sum(stretch.changed for stretch in part.array.stretches),
        not_drawn=max(len(part.array) - documents, 0),
        reused_documents=_reused(documents, part.before.documents, len(part.array)),
        reused_tokens=_reused(part.tokens, part.before.tokens, part.array.tokens),
        origins_hash=f"{proof.with_origins:016x}",
    )


def _reused(taken: int, before: int, available: int) -> int:
    """A stage takes all that is unused before it takes anything else."""
    return max(min(taken, available) - max(available - before, 0), 0)


class _SortedRun(NamedTuple):
    run: Path
    sums: Keys  # of the segments taken
    origins: Keys
    goes_on: bool
    partial_bytes: int  # of their text, in the epoch that takes only some documents
    tokens: int


def _token_lengths(model: Model) -> NDArray[np.int64]:
    """The bytes of text that each id stands for."""
    lengths = np.array(model.token_lengths, np.int64)
    lengths[model.end_of_text] = 0
    return lengths
