"""Encodes a corpus straight into `.npy` files, in bounded memory, and encodes no piece twice."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import msgspec
import xxhash
from msgspec import structs

from tokenmill.corpus.corpus import Corpus
from tokenmill.corpus.reader import Reader
from tokenmill.corpus.selection import Selection
from tokenmill.errors import InputError
from tokenmill.runtime import files
from tokenmill.runtime.resources import Runtime
from tokenmill.runtime.threads import ordered_map
from tokenmill.sources.block import Block
from tokenmill.sources.cutter import Boundaries
from tokenmill.sources.log import ReadLog
from tokenmill.sources.pieces import Piece
from tokenmill.tokenized.array import IDS, MASK, TokenArray
from tokenmill.tokenized.output import CorpusWriter, EncodedSplit
from tokenmill.tokenized.piece_records import (
    PieceRecord,
    Writers,
    append_to_journal,
    by_key,
    read_journal,
)
from tokenmill.tokenized.writer import ArrayWriter, Chunk, Target
from tokenmill.tokenizer.coder import Coder
from tokenmill.tokenizer.model import Model
from tokenmill.units import format_size

Targets = Mapping[str, Target]  # by split, and by `conversations_of` a split


def conversations_of(split: str) -> str:
    """The name of the array that keeps the conversations of a split's examples."""
    return f"{split} conversations"


class EarlierWork(NamedTuple):
    """Where a build finds the tokens that it has made before."""

    settings: str  # a hash of all that they depend on, beside the text and its selection
    journal: Path  # lists what an unfinished run wrote to the same targets
    targets: Targets  # this and the next: of the last finished build
    pieces: Sequence[PieceRecord]


class EncodeResult(NamedTuple):
    arrays: dict[str, TokenArray]  # by split
    pieces: list[PieceRecord]
    edited_sources: set[int]  # whose text reading has changed


class _Job(NamedTuple):
    selection: Selection
    model: Model
    keys: Sequence[str]  # by piece
    is_recorded: bool  # whether the text and the tokens are hashed
    item_bytes: Mapping[str, Mapping[str, int]]  # by target, and then by parallel array
    coder: Coder | None = None  # All threads share its cache, but a cluster's tasks make their own.

    def writers(self, targets: Targets) -> Writers:
        return {name: ArrayWriter(targets[name], self.item_bytes[name]) for name in targets}


def encode(
    corpus: Corpus,
    selection: Selection,
    model: Model,
    targets: Targets,
    runtime: Runtime,
    *,
    earlier: EarlierWork | None = None,
    label: str = "encode",
) -> EncodeResult:
    """Writes an array for each of the selection's splits, in one pass.

    Only with `earlier` do the arrays list their stretches, as a manifest needs.
    """
    first, *more = corpus.sources
    corpus.check_one_kind()
    if model.end_of_text is None and not first.is_chat and (more or first.bundle or first.has_rows):
        raise InputError(
            f"{first.label}: documents must be kept apart, but the tokenizer has no "
            "end-of-text token; name one with --eos"
        )
    pieces = corpus.pieces(runtime)
    keys = _keys(corpus, selection, earlier.settings, runtime) if earlier else [""] * len(pieces)
    parallel = {IDS: model.id_bytes} | ({MASK: 1} if first.is_chat else {})
    item_bytes = {name: parallel if name in selection.splits else {IDS: 1} for name in targets}
    job = _Job(selection, model, keys, earlier is not None, item_bytes)
    output = CorpusWriter(job.writers(targets), runtime, earlier.journal if earlier else None)
    due = _resume(output, pieces, keys, earlier.journal, runtime) if earlier else pieces
    if output.records:
        runtime.reporter.notice(f"{label}: reused the pieces that an earlier run finished")
    holders = job.writers(earlier.targets if earlier else {})
    copies = _copies(due, keys, earlier.pieces if earlier else (), holders, runtime)
    if size := sum(pieces[index].size for index in copies):
        runtime.reporter.notice(
            f"{label}: {format_size(size)} of the {format_size(corpus.size)} of sources are "
            "unchanged, so their tokens are copied"
        )
    check_space(targets[selection.split].ids.parent, sum(p.size for p in due), model.id_bytes)

    if runtime.scheduler is None and len(copies) < len(due):
        job = job._replace(coder=Coder.within(model, runtime))
    with (
        corpus.open_executor(runtime) as executor,
        runtime.reporter.stage(label, corpus.size) as advance,
        ThreadPoolExecutor() as deleting,  # Freeing a file's pages takes nearly as long as a copy.
    ):
        for is_copied, group in groupby(due, lambda piece: piece.index in copies):
            run = list(group)
            if is_copied:
                output.copy((record for piece in run for record in copies[piece.index]), holders)
                advance(sum(piece.size for piece in run))
            elif executor.shares_out:
                for scratch, records in corpus.map(
                    partial(_encode_apart, job), executor, advance, run
                ):
                    output.copy(records, job.writers(scratch))
                    deleting.submit(_delete, scratch)
            else:
                list(corpus.map(partial(_encode_into, output, job), executor, advance, run))

    arrays = output.finish(pieces)
    if not any(array.text_bytes for array in arrays.values()):
        raise corpus.empty()
    for split, target in targets.items():
        if target.origins:  # imported only here, since it needs NumPy
            from tokenmill.tokenized.origins import write_origins
            from tokenmill.tokenized.piece_origins import origin_codes

            codes = origin_codes(output.records, split, pieces, corpus.sources)
            arrays[split] = replace(arrays[split], origins=write_origins(target.origins, codes))
    logs = [(pieces[r.piece].source_index, ReadLog(r.counts)) for r in output.records]
    corpus.report(sum((log for _, log in logs), ReadLog()), runtime.reporter)
    return EncodeResult(
        arrays, output.records, {source for source, log in logs if log.changed_text}
    )


def check_space(folder: Path, source_bytes: int, id_bytes: int) -> None:
    """Refuses what surely will not fit: few tokenizers reach five bytes to a token."""
    files.require_space(folder, source_bytes // 5 * id_bytes, "the token array")


def scratch_targets(splits: Iterable[str], runtime: Runtime) -> dict[str, Target]:
    return {
        split: Target(runtime.scratch_file(".npy"), runtime.scratch_file(".npy"))
        for split in splits
    }


def _keys(corpus: Corpus, selection: Selection, settings: str, runtime: Runtime) -> list[str]:
    cutting = selection.keeps_documents, runtime.block_bytes
    return [
        xxhash.xxh3_128_hexdigest(
            msgspec.json.encode(
                [
                    settings,
                    cutting,
                    corpus.piece_identity(piece, runtime),
                    selection.identity(piece),
                ]
            )
        )
        for piece in corpus.pieces(runtime)
    ]


def _resume(
    output: CorpusWriter, pieces: list[Piece], keys: Sequence[str], journal: Path, runtime: Runtime
) -> list[Piece]:
    """Keeps as much of an unfinished run as is still right and whole. Gives the pieces left."""
    piece = block = 0
    checked = ordered_map(
        lambda record: (record, record.is_held_by(output.writers)),
        list(read_journal(journal)),
        runtime.workers,
    )
    for record, is_held in checked:
        if not (is_held and keys[piece:][:1] == [record.key] and record.first_block == block):
            break
        output.keep(record)
        piece, block = (piece + 1, 0) if record.next_block is None else (piece, record.next_block)
    with files.writing(journal) as kept:
        append_to_journal(kept, output.records)
    return [replace(first, skip=block) for first in pieces[piece : piece + 1]] + pieces[piece + 1 :]


def _copies(
    due: Sequence[Piece],
    keys: Sequence[str],
    earlier: Sequence[PieceRecord],
    holders: Writers,
    runtime: Runtime,
) -> dict[int, list[PieceRecord]]:
    """By piece: the records of those whose tokens the last build's arrays still hold."""
    known = by_key(earlier)

    def sound(piece: Piece) -> tuple[int, list[PieceRecord]]:
        records = known[keys[piece.index]]
        if not all(each.serves(piece) and each.is_held_by(holders) for each in records):
            return piece.index, []
        place = {"piece": piece.index, "is_alone": piece.is_alone}
        return piece.index, [structs.replace(each, **place) for each in records]

    candidates = [piece for piece in due if keys[piece.index] in known and not piece.skip]
    return {i: records for i, records in ordered_map(sound, candidates, runtime.workers) if records}


def _encode_into(output: CorpusWriter, job: _Job, reader: Reader) -> None:
    coder = job.coder or Coder.within(job.model, reader.runtime)

    def encode_split(block: Block) -> EncodedSplit:
        ids, ends, decoded, changed = coder.encode_block(block)
        chunk, text_bytes = Chunk({IDS: ids}, ends), coder.text_bytes(decoded, ends)
        if not job.is_recorded:
            return EncodedSplit(chunk, text_bytes, changed, block.documents_by_row, None, None)
        return EncodedSplit(
            chunk, text_bytes, changed, block.documents_by_row, chunk.digest(), decoded
        )

    def encode_splits(parts: dict[str, Block]) -> dict[str, EncodedSplit]:
        encoded = {}
        for split, block in parts.items():
            if block.rendered:
                from tokenmill.tokenized.conversations import (
                    encoded_conversations,
                    encoded_examples,
                )

                encoded[split] = encoded_examples(block, coder)
                if conversations_of(split) in job.item_bytes:
                    encoded[conversations_of(split)] = encoded_conversations(block)
            elif len(block):
                encoded[split] = encode_split(block)
        return encoded

    blocks = job.selection.map(encode_splits, reader, Boundaries.of(coder))
    output.write(reader.pieces, job.keys, blocks)


def _encode_apart(job: _Job, reader: Reader) -> tuple[Targets, list[PieceRecord]]:
    """The same work for one task among many, into files of its own."""
    targets = scratch_targets(job.item_bytes, reader.runtime)
    output = CorpusWriter(job.writers(targets), reader.runtime)
    _encode_into(output, job, reader)
    return targets, output.records


def _delete(targets: Targets) -> None:
    for target in targets.values():
        for path in (target.offsets, *target.ids.parent.glob(f"{target.ids.stem}*")):
            path.unlink(missing_ok=True)
