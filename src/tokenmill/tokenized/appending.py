"""Finds the pieces of a corpus whose tokens an earlier build's arrays still hold."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import msgspec
import xxhash

from tokenmill.corpus.corpus import Corpus
from tokenmill.corpus.rules import Selection
from tokenmill.errors import InputError
from tokenmill.runtime.resources import Runtime
from tokenmill.runtime.threads import run_in_order
from tokenmill.sources.pieces import Piece
from tokenmill.tokenized.array import TokenArray
from tokenmill.tokenized.portions import Portion, Portions
from tokenmill.tokenized.record import ArrayRecord


@dataclass(frozen=True)
class Appending:
    keys: Sequence[str] = ()  # by piece; without them, the arrays list no pieces
    copies: Mapping[int, Portions] = field(default_factory=dict)  # by piece

    def has_copy(self, piece: Piece) -> bool:
        return piece.index in self.copies and not piece.skip


NOT_APPENDING = Appending()


def piece_keys(corpus: Corpus, selection: Selection, settings: str, runtime: Runtime) -> list[str]:
    """Hashes of what each piece's tokens depend on. `settings` stands for the tokenizer."""
    fates = selection.identities(corpus)
    shared = settings, selection.whole_up_to  # which moves the cuts between pieces
    identities = (
        (shared, corpus.piece_identity(piece, runtime), fates[piece.source_index])
        for piece in corpus.pieces
    )
    return [xxhash.xxh3_128_hexdigest(msgspec.json.encode(each)) for each in identities]


def find_copies(
    corpus: Corpus,
    keys: Sequence[str],
    earlier: Mapping[str, ArrayRecord],
    locate: Callable[[str], Path],
    runtime: Runtime,
) -> dict[int, Portions]:
    """By piece. Only tokens that still have their hash are copied."""
    try:
        arrays = {split: TokenArray.open(record, locate) for split, record in earlier.items()}
    except InputError:
        return {}
    held = {split: dict(_by_key(array)) for split, array in arrays.items()}
    known = [p for p in corpus.pieces if held and all(keys[p.index] in h for h in held.values())]
    # A piece ends at the next safe cut, so a source's last pieces may be empty, and have no record.
    last_of_source = {piece.source_index: piece for piece in known}

    def check(piece: Piece) -> dict[int, Portions]:
        found = {split: portions[keys[piece.index]] for split, portions in held.items()}
        copy = {split: Portion.joined(portions) for split, portions in found.items()}
        if piece is last_of_source[piece.source_index] and not _ends_alike(piece, copy, earlier):
            return {}
        is_whole = all(each.is_whole() for portions in found.values() for each in portions)
        return {piece.index: copy} if is_whole else {}

    copies: dict[int, Portions] = {}
    run_in_order(known, check, copies.update, runtime.workers)
    return copies


def _ends_alike(piece: Piece, copy: Portions, earlier: Mapping[str, ArrayRecord]) -> bool:
    """A stream of text is given an end-of-text token only if another source follows it."""
    was_followed = {
        stretch.source + 1 < len(earlier[split].sources)
        for split, portion in copy.items()
        for stretch in portion.stretches
    }
    return piece.source.has_rows or was_followed == {piece.is_followed}


def _by_key(array: TokenArray) -> Iterator[tuple[str, list[Portion]]]:
    portions = list(Portion.by_record(array))
    firsts = [i for i, record in enumerate(array.pieces) if not record.is_continued]
    for first, stop in pairwise([*firsts, len(portions)]):
        yield array.pieces[first].key, portions[first:stop]
