"""Finds the documents of an array that hold a phrase, by searching its decoded text."""

from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tokenmill import _kernel
from tokenmill.errors import InputError
from tokenmill.runtime.resources import Runtime, raise_malloc_threshold
from tokenmill.runtime.threads import ordered_map
from tokenmill.tokenized.array import TokenArray
from tokenmill.tokenized.segments import ChunkBounds, chunks
from tokenmill.tokenizer.coder import Coder, utf8_of
from tokenmill.tokenizer.model import Model

_CHUNK_TOKENS = 1 << 18
_CONTEXT = 40  # bytes on each side of a match


class Match(NamedTuple):
    document: int
    excerpt: str


def search(array: TokenArray, model: Model, phrase: str, runtime: Runtime) -> Iterator[Match]:
    """Each document's first match. Any white space in the phrase matches any in the text."""
    if not (words := model.normalizer.in_form(phrase).split()):
        raise InputError("the phrase is empty; give some words to look for")
    # A match that starts in a chunk ends within so many tokens after it.
    overlap = sum(len(utf8_of(word)) + 3 * _kernel.Phrase.LONGEST_GAP for word in words)
    sought, coder = _kernel.Phrase(words), Coder(model)
    lengths = np.array(model.token_lengths, np.uint32)

    def search_chunk(chunk: ChunkBounds) -> list[Match]:
        bounds = chunk.documents.bounds
        ids = array.id_files.array(chunk.start, min(chunk.stop + overlap, int(bounds[-1])))
        text, searched, matches = coder.spell(ids.data, ids.itemsize), 0, []
        edges: list[int] = []  # of the documents, in the text
        while found := sought.find(memoryview(text)[searched:]):
            if not edges:
                sizes = np.add.reduceat(lengths[ids], (bounds[:-1] - chunk.start).clip(0))
                edges = [0, *sizes.cumsum().tolist()]
            start, stop = (searched + place for place in found)
            at = bisect_right(edges, start) - 1
            first, searched = edges[at : at + 2]
            if stop <= searched:
                excerpt = text[max(start - _CONTEXT, first) : min(stop + _CONTEXT, searched)]
                matches.append(Match(chunk.documents.first + at, excerpt.decode(errors="ignore")))
        return matches

    raise_malloc_threshold()
    last = None
    with runtime.reporter.stage("find"):
        for matches in ordered_map(search_chunk, chunks(array, _CHUNK_TOKENS), runtime.workers):
            for match in matches:
                if match.document != last:  # a long document lies in several chunks
                    yield match
                last = match.document
