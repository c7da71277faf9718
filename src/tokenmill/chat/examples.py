"""Rendered rows as ids and a mask. Each example is encoded whole, as `transformers` encodes it."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokenmill.chat.protocol import RenderedRow
from tokenmill.chat.segments import END, SPELLED, TARGET, TOKEN
from tokenmill.tokenizer.coder import Coder
from tokenmill.tokenizer.documents import Documents, Unframed
from tokenmill.tokenizer.model import Model

Integers = NDArray[np.int64]


class Run(NamedTuple):
    """The examples of consecutive rows, of which all list their control tokens, or none does."""

    examples: Unframed
    edges: Integers  # in their text: where each target starts, and where it stops


class EncodedExamples(NamedTuple):
    ids: bytes
    mask: bytes
    ends: Integers  # of the examples, in the ids
    decoded: Unframed
    changed: list[int]  # the examples that do not decode to their text, by index
    by_row: Integers  # how many examples each row gave
    seams: int  # rows in which a token lies across the start of a target, and counts as a target


def runs_of(rows: Sequence[RenderedRow], model: Model) -> Iterator[Run]:
    for is_listed, group in groupby(rows, lambda row: SPELLED in row.remarks):
        own = list(group)
        text = b"".join([row.text for row in own])
        sizes = np.frombuffer(b"".join([row.sizes for row in own]), np.uint32)
        kinds = np.frombuffer(b"".join([row.kinds for row in own]), np.uint8)
        stops = sizes.cumsum(dtype=np.int64)
        starts, known = stops - sizes, None
        if is_listed:
            ids = {model.token(token.id): token.id for token in model.added_tokens}
            spans = np.stack([starts, stops], axis=1)[kinds & TOKEN > 0].tolist()
            listed = [(start, stop, ids[text[start:stop]], 0) for start, stop in spans]
            known = np.array(listed, np.uint32).tobytes()
        examples = Unframed(text, stops[kinds == END].tobytes(), known=known)
        yield Run(examples, starts[np.diff(kinds & TARGET, prepend=0) != 0])


def encode_examples(rows: Sequence[RenderedRow], coder: Coder) -> EncodedExamples:
    parts, ends, texts, text_ends, edges, changed = [], [], [], [], [], []
    tokens = size = examples = 0
    for run in runs_of(rows, coder.model):
        encoded = coder.encode_unframed(run.examples)
        parts.append(encoded.ids)
        texts.append(encoded.decoded.text)
        ends.append(tokens + np.frombuffer(encoded.document_ends, np.int64))
        text_ends.append(size + np.frombuffer(encoded.decoded.ends, np.int64))
        edges.append(size + _edges_in(encoded.decoded, run, coder))
        changed += [examples + index for index in encoded.changed]
        tokens, size, examples = int(ends[-1][-1]), size + len(texts[-1]), examples + len(ends[-1])

    ids, all_ends, all_edges = b"".join(parts), np.concatenate(ends), np.concatenate(edges)
    lengths = np.frombuffer(coder.model.token_lengths, np.int64)
    bounds = np.zeros(tokens + 1, np.int64)
    lengths.take(np.frombuffer(ids, f"<u{coder.model.id_bytes}")).cumsum(out=bounds[1:])
    token_edges = bounds.searchsorted(all_edges, "right") - 1
    is_target = np.arange(len(token_edges) + 1) % 2 == 1
    mask = is_target.repeat(np.diff(token_edges, prepend=0, append=tokens))

    by_row = np.array([row.kinds.count(END) for row in rows])
    on_seams = all_ends.searchsorted(token_edges[bounds[token_edges] != all_edges], "right")
    seams = len(set(by_row.cumsum().searchsorted(on_seams, "right").tolist()))
    decoded = Unframed(b"".join(texts), np.concatenate(text_ends).tobytes())
    return EncodedExamples(ids, mask.tobytes(), all_ends, decoded, changed, by_row, seams)


def _edges_in(decoded: Documents, run: Run, coder: Coder) -> Integers:
    """Where the tokenizer changes an example, an edge moves with the text before it."""
    given = run.examples
    if decoded is given:
        return run.edges
    # A target that stops where its example does belongs to that example, and not to the next.
    within = run.edges - np.arange(len(run.edges)) % 2
    owners = np.frombuffer(given.ends, np.int64).searchsorted(within, "right")
    known = np.frombuffer(given.known or b"", np.uint32).reshape(-1, 4)
    moved = []
    for example, own in groupby(
        zip(owners.tolist(), run.edges.tolist(), strict=True), itemgetter(0)
    ):
        (start, stop), (new_start, new_stop) = given.span(example), decoded.span(example)
        is_same = given.text[start:stop] == decoded.text[new_start:new_stop]
        for _, edge in own:
            size = edge - start
            if not is_same:
                listed = None if given.known is None else _listed_in(known, start, edge)
                head = Unframed(given.text[start:edge], known=listed)
                size = len(coder.text_splitter.prepared(head.for_kernel())[0])
            moved.append(min(new_start + size, new_stop))
    return np.array(moved, np.int64)


def _listed_in(known: NDArray[np.uint32], start: int, stop: int) -> bytes:
    first, last = known[:, 0].searchsorted([start, stop])
    return (known[first:last] - np.array([start, start, 0, 0], np.uint32)).tobytes()
