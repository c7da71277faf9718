"""Byte-level BPE in plain Python: slow, obvious, and what the kernel is tested against."""

import re
from collections.abc import Iterator, Mapping
from itertools import pairwise

from tokenmill.errors import InputError
from tokenmill.tokenizer.model import Merge, Model
from tokenmill.tokenizer.training.settings import Training

# Unicode's White_Space. Python's own `strip` takes U+001C to U+001F as well.
_WHITE_SPACE = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)


def train(counts: Mapping[bytes, int], training: Training) -> Iterator[tuple[Merge, int]]:
    """Each merge with its count. `counts` has the pre-tokens in order of first appearance."""
    words = [(single_bytes(word), count) for word, count in counts.items()]
    ids = {bytes([byte]): i for i, byte in enumerate(training.convention.byte_order)}
    longest = training.longest_token
    for _ in range(training.merge_count):
        pairs: dict[Merge, int] = {}
        for word, count in words:
            for pair in pairwise(word):
                pairs[pair] = pairs.get(pair, 0) + count
        pairs = {pair: n for pair, n in pairs.items() if len(pair[0]) + len(pair[1]) <= longest}
        most = max(pairs.values(), default=0)
        if most < max(training.min_frequency, 1):
            return
        best = break_tie(
            [pair for pair, n in pairs.items() if n == most], training.convention.ties, ids
        )
        ids[best[0] + best[1]] = len(ids)
        words = [(merged(word, best), count) for word, count in words]
        yield best, most


def break_tie(pairs: list[Merge], ties: str, ids: Mapping[bytes, int]) -> Merge:
    """The winner among equally frequent pairs, which come in the order of the text."""
    if ties == "greatest bytes":
        return max(pairs)
    if ties == "smallest ids":
        return min(pairs, key=lambda pair: (ids[pair[0]], ids[pair[1]]))
    return pairs[0]


def single_bytes(word: bytes) -> list[bytes]:
    return [word[i : i + 1] for i in range(len(word))]


def merged(word: list[bytes], pair: Merge) -> list[bytes]:
    """Joins the pair wherever it occurs, from left to right: `a a a` becomes `aa a`."""
    left, right = pair
    result: list[bytes] = []
    for token in word:
        if token == right and result and result[-1] == left:
            result[-1] = left + right
        else:
            result.append(token)
    return result


def encode(text: str, model: Model) -> list[int]:
    ranks = {merge: rank for rank, merge in enumerate(model.merges)}
    ids = []
    for word, is_special in pre_tokens(text, model):
        if is_special:
            ids.append(model.specials[word])
        else:
            tokens, _ = encode_word(word.encode(), model, ranks)
            ids += [model.ids[token] for token in tokens]
    return ids


def pre_tokens(text: str, model: Model) -> Iterator[tuple[str, bool]]:
    """The pre-tokens and the special tokens of a text, each with whether it is special."""
    start = 0
    if model.specials:
        longest_first = sorted(model.specials, key=len, reverse=True)
        for match in re.finditer("|".join(map(re.escape, longest_first)), text):
            before = text[start : match.start()]
            if match[0] in model.left_stripping:
                before = before.rstrip(_WHITE_SPACE)
            yield from ((word, False) for word in model.pre_tokenizer.pre_tokens(before))
            yield match[0], True
            start = match.end()
    yield from ((word, False) for word in model.pre_tokenizer.pre_tokens(text[start:]))


def encode_word(
    word: bytes, model: Model, ranks: Mapping[Merge, int]
) -> tuple[list[bytes], list[int]]:
    """A pre-token's tokens, and the ranks of the merges in the order applied."""
    if model.whole_words and word in model.ids:
        return [word], []
    tokens = single_bytes(word)
    if lacking := [token for token in tokens if token not in model.ids]:
        raise InputError(f"the tokenizer has no token for the byte 0x{lacking[0].hex()}")
    never = len(model.merges)
    waiting = [ranks.get(pair, never) for pair in pairwise(tokens)]
    applied = []
    while (rank := min(waiting, default=never)) != never:
        at = waiting.index(rank)
        tokens[at : at + 2] = [tokens[at] + tokens[at + 1]]
        start = max(at - 1, 0)
        waiting[start : at + 2] = [ranks.get(p, never) for p in pairwise(tokens[start : at + 2])]
        applied.append(rank)
    return tokens, applied
