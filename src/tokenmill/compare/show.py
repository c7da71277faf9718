"""How a text is encoded, merge by merge, and how each token was built."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from tokenmill.errors import InputError
from tokenmill.tokenizer import reference
from tokenmill.tokenizer.display import readable, readable_merge
from tokenmill.tokenizer.model import Model


@dataclass(frozen=True)
class Word:
    """A pre-token, an added token, or ids from an array."""

    ids: list[int]
    ranks: list[int]  # of the merges, in the order applied


def encode_words(text: str, model: Model) -> list[Word]:
    if re.search("[\ud800-\udfff]", text):
        raise InputError("the text is not UTF-8")
    ranks = {merge: rank for rank, merge in enumerate(model.merges)}
    words = []
    for word, is_added in reference.pre_tokens(text, model):
        if is_added:
            words.append(Word([model.added_ids[word]], []))
        else:
            tokens, applied = reference.encode_word(word.encode(), model, ranks)
            words.append(Word([model.ids[token] for token in tokens], applied))
    return words


def merge_steps(words: list[Word], model: Model) -> Iterator[str]:
    for word in words:
        if word.ranks:
            yield ""
            yield readable(b"".join(model.vocab[i] for i in word.ids))
        for rank, repeats in groupby(word.ranks):
            merge, times = model.merges[rank], len(list(repeats))
            step = f"  merge {rank:<6} {readable_merge(merge)} → {readable(b''.join(merge))}"
            yield step if times == 1 else f"{step}   ({times:,} times)"


def merge_trees(ids: list[int], model: Model) -> Iterator[str]:
    makers: dict[int, tuple[int, int, int]] = {}
    for rank, (left, right, result) in enumerate(model.merge_ids):
        makers.setdefault(result, (rank, left, right))
    for root in dict.fromkeys(ids):
        yield ""
        drawn, waiting = set(), [(root, "", "")]
        while waiting:
            i, branch, trunk = waiting.pop()
            label = f"{branch}{readable(model.vocab[i])}   id {i}"
            if i not in makers:
                yield label
                continue
            rank, left, right = makers[i]
            yield f"{label}, merge {rank}" + ", as above" * (i in drawn)
            if i not in drawn:  # else a run of one letter would double at every level
                waiting += [
                    (right, trunk + "└─ ", trunk + "   "),
                    (left, trunk + "├─ ", trunk + "│  "),
                ]
            drawn.add(i)
