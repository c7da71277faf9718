"""Where each token stands in the text, in characters, as HF `tokenizers` has it."""

import json
from collections import defaultdict, deque
from collections.abc import Iterator
from functools import cache
from itertools import accumulate, chain, pairwise, repeat

from tokenmill.tokenizer import reference
from tokenmill.tokenizer.coder import Coder
from tokenmill.tokenizer.model import AddedToken, Model
from tokenmill.tokenizer.normalizers import Normalizer

Span = tuple[int, int]


def encode_with_offsets(coder: Coder, text: str, special: bool) -> tuple[list[int], list[Span]]:
    """A token that holds a part of a character spans all of it."""
    model = coder.model
    ids = coder.encode(text, special=special)
    if model.round_trips:
        sources = _by_byte(text, [(at, at + 1) for at in range(len(text))])
    else:
        sources = list(_sources(text, model, special))
    bounds = accumulate(map(model.token_lengths.__getitem__, ids), initial=0)
    spans = [(sources[a][0], sources[b - 1][1]) for a, b in pairwise(bounds)]
    return ids, _trimmed(spans, ids, text, model)


def _by_byte(text: str, spans: list[Span]) -> list[Span]:
    if text.isascii():
        return spans
    return list(chain.from_iterable(map(repeat, spans, map(len, map(str.encode, text)))))


def _sources(text: str, model: Model, special: bool) -> Iterator[Span]:
    """For each byte of the decoded text, the characters that it came from."""

    def of_token(token: AddedToken, start: int, stop: int) -> list[Span]:
        return [(start, stop)] * model.token_lengths[token.id]

    def prefixed(changed: str, spans: list[Span]) -> list[Span]:
        return spans[:1] * (len(changed) - len(spans)) + spans

    normalizer = model.normalizer
    for start, stop, token in reference.find_added(text, model, special, normalized=False):
        if token:
            yield from of_token(token, start, stop)
            continue
        normal = normalizer.early(text[start:stop])
        removed = normalizer.removed_places(normalizer.in_form(text[start:stop]))
        origins = enumerate(_origins(text, start, stop, normalizer))
        spans = prefixed(normal, [(at, at + 1) for place, at in origins if place not in removed])
        for first, last, token in reference.find_added(normal, model, special, normalized=True):
            if token:
                yield from of_token(token, spans[first][0], spans[last - 1][1])
            else:
                passage = normalizer.late(normal[first:last], is_first=start == first == 0)
                yield from _by_byte(passage, prefixed(passage, spans[first:last]))


def _origins(text: str, start: int, stop: int, normalizer: Normalizer) -> Iterator[int]:
    """For each character in normal form, the one that it stands for.

    HF counts the characters used up so far, so marks that change places leave their origins behind.
    """
    if normalizer.form is None or text[start:stop].isascii():
        yield from range(start, stop)
        return
    parts_of = cache(Normalizer("NFKD" if "K" in normalizer.form else "NFD").in_form)
    # Equal parts never change places, so each comes out in the order in which it went in.
    opens_a_character = defaultdict[str, deque[bool]](deque)
    for char in text[start:stop]:
        for place, part in enumerate(parts_of(char)):
            opens_a_character[part].append(place == 0)
    at = start
    for char in normalizer.in_form(text[start:stop]):
        used = sum(opens_a_character[part].popleft() for part in parts_of(char))
        yield at if used else max(start, at - 1)
        at += used


def _trimmed(spans: list[Span], ids: list[int], text: str, model: Model) -> list[Span]:
    """Some post-processors leave a token's spaces out of its span."""
    processor = json.loads(model.original.post_processor) if model.original else None
    steps = (processor.get("processors") or [processor]) if isinstance(processor, dict) else []
    for step in steps:
        if not step.get("trim_offsets"):
            continue
        for at, ((start, stop), token_id) in enumerate(zip(spans, ids, strict=True)):
            if model.is_ordinary[token_id]:
                token, spaces = model.token(token_id).decode("latin-1"), " "
            else:
                token, spaces = text[start:stop], reference.WHITE_SPACE
            leading, trailing = (len(token) - len(f(spaces)) for f in (token.lstrip, token.rstrip))
            if not (leading == 1 and start == 0 and step.get("add_prefix_space")):
                start = min(start + leading, stop)
            spans[at] = start, max(stop - trailing, start) if stop >= trailing else stop
    return spans
