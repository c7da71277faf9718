"""Encoding in plain Python: slow, obvious, and what the kernel is tested against."""

import re
from collections.abc import Iterator, Mapping
from itertools import pairwise

from tokenmill import _kernel
from tokenmill.errors import InputError
from tokenmill.tokenizer.model import AddedToken, Merge, Model

# Unicode's White_Space. Python's own `strip` takes U+001C to U+001F as well.
WHITE_SPACE = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)


def encode(text: str, model: Model, *, special: bool = True) -> list[int]:
    ranks = {merge: rank for rank, merge in enumerate(model.merges)}
    ids = []
    for word, is_added in pre_tokens(text, model, special=special):
        if is_added:
            ids.append(model.added_ids[word])
        else:
            tokens, _ = encode_word(word.encode(), model, ranks)
            ids += [model.ids[token] for token in tokens]
    return ids


def pre_tokens(text: str, model: Model, *, special: bool = True) -> Iterator[tuple[str, bool]]:
    """The normalised pre-tokens and the added tokens of a text, each with whether it is added."""
    for start, stop, token in find_added(text, model, special, normalized=False):
        if token:
            yield token.content, True
            continue
        normal = model.normalizer.early(text[start:stop])
        for first, last, token in find_added(normal, model, special, normalized=True):
            if token:
                yield token.content, True
            else:
                passage = model.normalizer.late(normal[first:last], is_first=start == first == 0)
                yield from ((word, False) for word in model.pre_tokenizer.pre_tokens(passage))


def find_added(
    text: str, model: Model, special: bool, *, normalized: bool
) -> Iterator[tuple[int, int, AddedToken | None]]:
    """One pass's tokens, each with the white space that it swallows, and the text between them."""
    tokens = {model.matched_text(t): t for t in model.added_tokens if t.normalized == normalized}
    longest_first = sorted(filter(text.__contains__, tokens), key=len, reverse=True)
    done = 0
    for match in re.finditer("|".join(map(re.escape, longest_first)) or "(?!)", text):
        token, (start, stop) = tokens[match[0]], match.span()
        neighbours = text[max(start - 1, 0) : start] + text[stop : stop + 1]
        is_inside_word = any(_kernel.is_word_character(ord(char)) for char in neighbours)
        if (token.special and not special) or (token.single_word and is_inside_word):
            continue
        while token.lstrip and start > done and text[start - 1] in WHITE_SPACE:
            start -= 1
        while token.rstrip and stop < len(text) and text[stop] in WHITE_SPACE:
            stop += 1
        if done < start:
            yield done, start, None
        yield start, stop, token
        done = stop
    if done < len(text):
        yield done, len(text), None


def single_bytes(word: bytes) -> list[bytes]:
    return [word[i : i + 1] for i in range(len(word))]


def base_symbols(word: bytes, model: Model) -> list[bytes]:
    if not model.is_character_level:
        return single_bytes(word)
    characters = map(str.encode, word.decode())
    return [part for c in characters for part in ([c] if c in model.ids else single_bytes(c))]


def encode_word(
    word: bytes, model: Model, ranks: Mapping[Merge, int]
) -> tuple[list[bytes], list[int]]:
    """A pre-token's tokens, and the ranks of the merges in the order applied."""
    if model.whole_words and word in model.ids:
        return [word], []
    tokens = base_symbols(word, model)
    if lacking := [token for token in tokens if token not in model.ids]:
        raise InputError(f"the tokenizer has no token for the byte 0x{lacking[0].hex()}")
    never = model.merge_count

    def rank_of(pair: Merge) -> int:
        is_parted = model.pre_tokenizer.parts_bytes(pair[0][-1], pair[1][0])
        return never if is_parted else ranks.get(pair, never)

    waiting = list(map(rank_of, pairwise(tokens)))
    applied = []
    while (rank := min(waiting, default=never)) != never:
        at = waiting.index(rank)
        tokens[at : at + 2] = [tokens[at] + tokens[at + 1]]
        start = max(at - 1, 0)
        waiting[start : at + 2] = map(rank_of, pairwise(tokens[start : at + 2]))
        applied.append(rank)
    return tokens, applied
