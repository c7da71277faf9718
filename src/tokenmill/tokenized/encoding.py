"""Encodes a corpus straight into `.npy` files, in bounded memory, and resumes where it stopped."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cache, partial
from itertools import groupby
from pathlib import Path

import msgspec

from tokenmill.corpus.corpus import Corpus, Pass
from tokenmill.corpus.reader import Reader
from tokenmill.corpus.rules import Selection
from tokenmill.errors import InputError
from tokenmill.options import off_default
from tokenmill.runtime import files
from tokenmill.runtime.resources import Runtime
from tokenmill.sources import pieces
from tokenmill.sources.block import Block, Place
from tokenmill.sources.counts import ReadCounts
from tokenmill.sources.pieces import Piece
from tokenmill.tokenized.appending import NOT_APPENDING, Appending
from tokenmill.tokenized.array import TokenArray
from tokenmill.tokenized.journal import Journal
from tokenmill.tokenized.portions import Portion, Portions
from tokenmill.tokenized.writing import ArrayWriter, Origin, Target
from tokenmill.tokenizer.coder import Coder, Encoding, MergedWords
from tokenmill.tokenizer.model import Model

Writers = Mapping[str, ArrayWriter]  # by split


def encode(
    corpus: Corpus,
    selection: Selection,
    model: Model,
    targets: Mapping[str, Target],
    runtime: Runtime,
    *,
    journal_path: Path | None = None,
    merged_words: MergedWords | None = None,
    appending: Appending = NOT_APPENDING,
    label: str = "encode",
) -> dict[str, TokenArray]:
    """Writes an array for each of the selection's splits, in place, in one pass.

    With a journal, the arrays list their stretches, and what an earlier call with the same
    arguments finished is kept.
    """
    first_source, *more = corpus.sources
    if model.end_of_text is None and (more or first_source.has_rows):
        raise InputError(
            f"{first_source.label}: documents must be kept apart, but the tokenizer has no "
            "end-of-text token; name one with --special-token"
        )
    keeps_record = journal_path is not None
    with (
        corpus.open_pass(runtime, label, is_last=True) as text_pass,
        _open_writers(targets, model, keeps_record) as writers,
    ):
        journal = Journal(journal_path, writers.values())
        start, text_pass.counts = journal.resume()
        if any(start):
            runtime.reporter.notice(f"{label}: reused the pieces that an earlier run finished")
        left = sum(piece.size for piece in corpus.pieces_from(start))
        check_space(targets[selection.split].ids.parent, left, model.id_bytes)

        coder = cache(partial(Coder.within, model, runtime, merged_words))
        job = (
            partial(_encode_apart, selection, model, keeps_record, appending.keys)
            if text_pass.is_shared_out
            else partial(_encode_into, writers, journal, selection, coder, appending.keys)
        )
        for is_copied, run in groupby(corpus.pieces_from(start), appending.has_copy):
            due = list(run)
            done = (
                _copied(due, appending, text_pass)
                if is_copied
                else _encoded(text_pass.run(job, due))
            )
            for portions, following in done:
                for split, portion in portions.items():
                    writers[split].append_portion(portion)
                journal.note(following, text_pass.counts)
        arrays = {split: writer.finish() for split, writer in writers.items()}
    if not any(array.text_bytes for array in arrays.values()):
        raise corpus.empty()
    return arrays


def _copied(
    run: Iterable[Piece], appending: Appending, text_pass: Pass
) -> Iterator[tuple[Portions, Place]]:
    for piece in run:
        portions = appending.copies[piece.index]
        for record in next(iter(portions.values())).pieces:
            text_pass.counts += msgspec.convert(record.read_counts, ReadCounts)
        moved = {split: each.of_source(piece.source_index) for split, each in portions.items()}
        yield moved, Place(piece.index + 1)
        text_pass.advance(piece.size)


def _encoded(results: Iterable[tuple[Portions | None, Place]]) -> Iterator[tuple[Portions, Place]]:
    """What other workers wrote, which is deleted once it has been taken."""
    for portions, following in results:
        yield portions or {}, following
        for path in (path for each in (portions or {}).values() for path in each.array.paths):
            path.unlink()


def check_space(folder: Path, source_bytes: int, id_bytes: int) -> None:
    """Refuses what surely will not fit: few tokenizers reach five bytes to a token."""
    files.require_space(folder, source_bytes // 5 * id_bytes, "the token array")


def scratch_targets(selection: Selection, runtime: Runtime) -> dict[str, Target]:
    return {
        split: Target(runtime.scratch_file(".npy"), runtime.scratch_file(".npy"))
        for split in selection.splits
    }


@contextmanager
def _open_writers(
    targets: Mapping[str, Target], model: Model, keeps_record: bool
) -> Iterator[Writers]:
    with ExitStack() as stack:
        yield {
            split: stack.enter_context(closing(ArrayWriter(target, model.id_bytes, keeps_record)))
            for split, target in targets.items()
        }


def _encode_into(
    writers: Writers,
    journal: Journal,
    selection: Selection,
    make_coder: Callable[[], Coder],
    keys: Sequence[str],
    reader: Reader,
) -> None:
    coder = make_coder()
    current: Piece | None = None
    stretch_bytes = unnoted_bytes = 0
    first_block, counted = 0, reader.counts  # where the current stretch starts, and what was before

    def encode_parts(block: Block) -> dict[str, tuple[Block, Encoding]]:
        parts = selection.divide(block, coder.splitter)
        return {split: (part, coder.encode_block(part)) for split, part in parts.items()}

    def end_stretch(piece: Piece) -> None:
        counts = off_default(reader.counts - counted)
        origin = Origin(keys[piece.index], counts, first_block > 0) if keys else None
        for writer in writers.values():
            writer.end_stretch(piece.source_index, origin)

    def write(piece: Piece, place: Place, parts: dict[str, tuple[Block, Encoding]]) -> None:
        nonlocal current, stretch_bytes, unnoted_bytes, first_block, counted
        # A compressed file is one piece however large it is, so it gets several stretches.
        if current and (current is not piece or stretch_bytes >= 2 * pieces.PIECE_BYTES):
            end_stretch(current)
            current, stretch_bytes = None, 0
            if unnoted_bytes >= pieces.PIECE_BYTES // 2:
                journal.note(place, reader.counts)
                unnoted_bytes = 0
        if not current:
            current, first_block, counted = piece, place.block, reader.counts
        for split, (block, encoding) in parts.items():
            text_bytes = coder.text_bytes(encoding.decoded, encoding.document_ends)
            writers[split].append(encoding, text_bytes, has_key=bool(keys))
            stretch_bytes += len(block.text)
            unnoted_bytes += len(block.text)

    reader.run(coder.boundaries, selection.whole_up_to, encode_parts, write)
    if current:
        end_stretch(current)


def _encode_apart(
    selection: Selection, model: Model, keeps_record: bool, keys: Sequence[str], reader: Reader
) -> Portions:
    """The same work for one task among many, into files of its own."""
    with _open_writers(scratch_targets(selection, reader.runtime), model, keeps_record) as writers:
        coder = partial(Coder.within, model, reader.runtime)
        _encode_into(writers, Journal(None, ()), selection, coder, keys, reader)
        return {split: Portion.whole(writer.finish()) for split, writer in writers.items()}
