"""Encodes a corpus straight into `.npy` files, in bounded memory, and resumes where it stopped."""

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import xxhash

from tokenmill import crew, files
from tokenmill.errors import InputError
from tokenmill.runtime import Advance, Runtime
from tokenmill.text import pieces as piecing
from tokenmill.text.block import Block
from tokenmill.text.corpus import Corpus, Holdout, Place
from tokenmill.text.pieces import Piece, into_tasks, plan
from tokenmill.tokenized.writing import ArrayWriter, Encoded, Target
from tokenmill.tokenizer.coder import Coder, Encoding, MergedWords
from tokenmill.tokenizer.model import Model

__all__ = ["Encoded", "Target", "check_space", "encode"]


def encode(
    corpus: Corpus,
    model: Model,
    targets: Sequence[Target],
    runtime: Runtime,
    *,
    journal: Path | None = None,
    known: MergedWords | None = None,
    label: str = "encode",
) -> list[Encoded]:
    """Writes one target or, with a holdout, two. The targets are written in place.

    With a `journal`, the result lists its stretches, and what an earlier call with the same
    arguments finished is kept.
    """
    first_source, *more = corpus.sources
    if model.end_of_text is None and (more or first_source.has_rows):
        raise InputError(
            f"{first_source.label}: documents must be kept apart, but the tokenizer has no "
            "end-of-text token; name one with --special-token"
        )
    pieces = plan(corpus.sources)
    with (
        crew.assemble(runtime, sum(piece.is_stream for piece in pieces)) as workers,
        runtime.reporter.stage(label, corpus.size) as advance,
        _writers(targets, model, journal is not None) as writers,
    ):
        progress = _Journal(journal, writers)
        first, skip = progress.resume()
        if first or skip:
            runtime.reporter.notice(f"{label}: reused the pieces that an earlier run finished")
        advance(sum(piece.size for piece in pieces[:first]))
        left = [replace(piece, skip=skip) for piece in pieces[first : first + 1]] + pieces[
            first + 1 :
        ]

        check_space(targets[0].ids.parent, sum(piece.size for piece in left), model.id_bytes)
        if workers.submit is None:
            coder = Coder.within(model, runtime, known)
            _encode_into(writers, progress, coder, corpus.holdout, left, runtime, advance)
        else:
            job = partial(_encode_apart, model, corpus.holdout, journal is not None)
            tasks = into_tasks(left, max(workers.slots, 2))
            for task, parts in zip(tasks, workers.run(job, tasks, advance), strict=True):
                for writer, part in zip(writers, parts, strict=True):
                    writer.absorb(part)
                progress.note(task[-1].index + 1, 0)
        results = [writer.seal() for writer in writers]
    if not any(result.text_bytes for result in results):
        raise corpus.empty()
    return results


def check_space(folder: Path, source_bytes: int, id_bytes: int) -> None:
    """Refuses what surely will not fit: few tokenizers reach five bytes to a token."""
    files.require_space(folder, source_bytes // 5 * id_bytes, "the token array")


@contextmanager
def _writers(
    targets: Sequence[Target], model: Model, keeps_record: bool
) -> Iterator[list[ArrayWriter]]:
    with ExitStack() as stack:
        writers = (ArrayWriter(target, model.id_bytes, keeps_record) for target in targets)
        yield [stack.enter_context(closing(writer)) for writer in writers]


def _encode_into(
    writers: Sequence[ArrayWriter],
    progress: "_Journal",
    coder: Coder,
    holdout: Holdout | None,
    pieces: Sequence[Piece],
    runtime: Runtime,
    advance: Advance,
) -> None:
    current: Piece | None = None
    stretch_bytes = unnoted_bytes = 0

    def encode_blocks(blocks: tuple[Block, ...]) -> list[tuple[Block, Encoding]]:
        return [(block, coder.encode_block(block.text, block.row_ends)) for block in blocks]

    def end_stretch(piece: Piece) -> None:
        for writer in writers:
            writer.end_stretch(piece.source_index)

    def write(place: Place, encoded: list[tuple[Block, Encoding]]) -> None:
        nonlocal current, stretch_bytes, unnoted_bytes
        # A packed file is one piece however large it is, so it is given stretches of its own.
        if current and (current is not place.piece or stretch_bytes >= 2 * piecing.PIECE_BYTES):
            end_stretch(current)
            stretch_bytes = 0
            if unnoted_bytes >= piecing.PIECE_BYTES // 2:
                progress.note(place.piece.index, place.chunk)
                unnoted_bytes = 0
        current = place.piece
        for writer, (block, encoding) in zip(writers, encoded, strict=True):
            writer.append(
                block.text,
                block.row_ends,
                encoding.ids,
                encoding.document_ends,
                coder.text_bytes(block.text, block.row_ends, encoding.document_ends),
            )
            stretch_bytes += len(block.text)
            unnoted_bytes += len(block.text)

    coder.reader(holdout, runtime).run(pieces, encode_blocks, write, advance)
    if current:
        end_stretch(current)
        progress.note(pieces[-1].index + 1, 0)


def _encode_apart(
    model: Model,
    holdout: Holdout | None,
    keeps_record: bool,
    pieces: Sequence[Piece],
    runtime: Runtime,
    advance: Advance,
) -> list[Encoded]:
    """One task of a crew: the same work, into files of its own."""
    targets = [
        Target(runtime.scratch_file(".npy"), runtime.scratch_file(".npy"))
        for _ in range(2 if holdout else 1)
    ]
    with _writers(targets, model, keeps_record) as writers:
        coder = Coder.within(model, runtime)
        _encode_into(writers, _Journal(None, writers), coder, holdout, pieces, runtime, advance)
        return [writer.seal() for writer in writers]


class _Journal:
    """A line for each checkpoint. Nothing is synced: whatever is reused is checked by its hash."""

    def __init__(self, path: Path | None, writers: Sequence[ArrayWriter]) -> None:
        self._path, self._writers = path, writers

    def note(self, piece: int, chunk: int) -> None:
        """Records that all before that chunk has been written."""
        if self._path:
            line = json.dumps(
                [piece, chunk, [writer.checkpoint() for writer in self._writers]]
            ).encode()
            with self._path.open("ab") as file:
                file.write(b"%s %s\n" % (xxhash.xxh3_64_hexdigest(line).encode(), line))

    def resume(self) -> tuple[int, int]:
        """Takes the writers to the last sound checkpoint, and gives the next piece and chunk."""
        place, sound_bytes = (0, 0), 0
        if self._path is None or not self._path.exists():
            return place
        with self._path.open("r+b") as file:
            for raw in file:
                digest, _, line = raw[:-1].partition(b" ")
                if digest != xxhash.xxh3_64_hexdigest(line).encode():
                    break
                piece, chunk, notes = json.loads(line)
                pairs = list(zip(self._writers, notes, strict=True))
                if not all(writer.holds(note) for writer, note in pairs):
                    break
                for writer, note in pairs:
                    writer.restore(note)
                place, sound_bytes = (piece, chunk), sound_bytes + len(raw)
            file.truncate(sound_bytes)
        return place
