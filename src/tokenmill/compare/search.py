"""Finds the documents of an array that hold a phrase, by searching its decoded text."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tokenmill.errors import InputError
from tokenmill.runtime.resources import Runtime
from tokenmill.runtime.threads import ordered_map
from tokenmill.tokenized.array import TokenArray
from tokenmill.tokenized.segments import ChunkBounds, chunks
from tokenmill.tokenizer.coder import Coder, utf8_of
from tokenmill.tokenizer.model import Model

_CHUNK_TOKENS = 1 << 18
_LONGEST_GAP = 1_000  # bytes of white space between two words of a match
_CONTEXT = 40  # bytes on each side of a match


class Match(NamedTuple):
    document: int
    excerpt: str


def search(array: TokenArray, model: Model, phrase: str, runtime: Runtime) -> Iterator[Match]:
    """Each document's first match. Any white space in the phrase matches any in the text."""
    words = [utf8_of(word) for word in model.normalizer.in_form(phrase).split()]
    if not words:
        raise InputError("the phrase is empty; give some words to look for")
    gap = (
        rb"(?:\s|\xc2[\x85\xa0]|\xe2\x80[\x80-\x8a\xa8\xa9\xaf]|\xe3\x80\x80){1,%d}" % _LONGEST_GAP
    )
    pattern = re.compile(gap.join(map(re.escape, words)))
    # A match that starts in a chunk ends within so many tokens after it.
    overlap = sum(map(len, words)) + 3 * _LONGEST_GAP * len(words)
    coder, lengths = Coder(model), np.array(model.token_lengths, np.int64)

    def search_chunk(chunk: ChunkBounds) -> list[Match]:
        bounds = chunk.documents.bounds
        ids = array.id_files.array(chunk.start, min(chunk.stop + overlap, int(bounds[-1])))
        text = coder.spell(ids.data, ids.itemsize)
        if max(words, key=len) not in text or not (found := pattern.search(text)):
            return []
        edges = np.append(0, lengths[ids].cumsum())[(bounds - chunk.start).clip(0, len(ids))]
        matches = []
        while found:
            at = int(edges.searchsorted(found.start(), "right")) - 1
            start, stop = edges[at : at + 2].tolist()
            if found.end() <= stop:
                excerpt = text[
                    max(found.start() - _CONTEXT, start) : min(found.end() + _CONTEXT, stop)
                ]
                matches.append(Match(chunk.documents.first + at, excerpt.decode(errors="ignore")))
            found = pattern.search(text, stop)
        return matches

    last = None
    with runtime.reporter.stage("find"):
        for matches in ordered_map(search_chunk, chunks(array, _CHUNK_TOKENS), runtime.workers):
            for match in matches:
                if match.document != last:  # a long document lies in several chunks
                    yield match
                last = match.document
