"""BPE training in plain Python: slow, obvious, and what the kernel is tested against."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise

from tokenmill.tokenizer.model import Merge
from tokenmill.training.settings import TrainOptions

Word = tuple[list[bytes], int]  # its tokens, and how often it occurs


def train(counts: Mapping[bytes, int], training: TrainOptions) -> Iterator[tuple[Merge, int]]:
    """Each merge with its count. `counts` has the pre-tokens in order of first appearance."""
    words = [([bytes([byte]) for byte in word], count) for word, count in counts.items()]
    tokens = [bytes([byte]) for byte in training.convention.byte_order]
    return train_from(words, tokens, training.merge_count, training)


def train_from(
    words: Sequence[Word],
    tokens: Sequence[bytes],
    merge_count: int,
    training: TrainOptions,
    allows: Callable[[bytes], bool] = lambda token: True,
) -> Iterator[tuple[Merge, int]]:
    """Goes on from words that are already `tokens`, which come by id. An empty one joins none."""
    tokens = list(tokens)
    for _ in range(merge_count):
        pairs: dict[Merge, int] = {}
        for word, count in words:
            for pair in pairwise(word):
                pairs[pair] = pairs.get(pair, 0) + count
        pairs = {
            (left, right): count
            for (left, right), count in pairs.items()
            if left and right and len(left + right) <= training.longest_token
            if allows(left + right)
        }
        most = max(pairs.values(), default=0)
        if most < max(training.min_frequency, 1):
            return
        tied = [pair for pair, count in pairs.items() if count == most]
        best = break_tie(tied, training.convention.ties, tokens)
        tokens.append(best[0] + best[1])
        words = [(merged(word, best), count) for word, count in words]
        yield best, most


def break_tie(pairs: list[Merge], ties: str, tokens: Sequence[bytes]) -> Merge:
    """The winner among equally frequent pairs, which come in the order of the text."""
    if ties == "greatest bytes":
        return max(pairs)
    if ties == "smallest ids":
        ids = {token: i for i, token in enumerate(tokens)}
        return min(pairs, key=lambda pair: (ids[pair[0]], ids[pair[1]]))
    return pairs[0]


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
