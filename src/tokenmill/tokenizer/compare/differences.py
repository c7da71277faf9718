"""Where two tokenizers part, from their files alone."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from tokenmill.tokenizer.display import readable
from tokenmill.tokenizer.formats.pair import made_twice
from tokenmill.tokenizer.model import END_OF_TEXT, Merge, Model
from tokenmill.tokenizer.pretokenizers import PreTokenizer


def first_difference(a: Sequence[Merge], b: Sequence[Merge]) -> int | None:
    return next((at for at, (x, y) in enumerate(zip_longest(a, b)) if x != y), None)


def readable_merge(merge: Merge) -> str:
    return f"{readable(merge[0])} + {readable(merge[1])}"


def describe(pre_tokenizer: PreTokenizer) -> str:
    return pre_tokenizer.name if pre_tokenizer.name != "custom" else str(pre_tokenizer.pattern)


def other_differences(a: Model, b: Model) -> Iterator[str]:
    """All but the merges."""
    if a.pre_tokenizer != b.pre_tokenizer:
        yield f"the split is {describe(a.pre_tokenizer)} in A and {describe(b.pre_tokenizer)} in B"
    if list(a.specials.items()) != list(b.specials.items()):
        yield f"the special tokens are {_specials(a)} in A and {_specials(b)} in B"
    if a.whole_words != b.whole_words:
        yield f"only {'A' if a.whole_words else 'B'} looks up whole words (ignore_merges)"
    if stripping := a.left_stripping ^ b.left_stripping:
        yield f"{readable(min(stripping).encode())} swallows the white space before it in only one"
    # Where the merges part, their tokens' ids do too, which is not worth saying again.
    tokens = a.ids | b.ids if a.merges == b.merges else [bytes([byte]) for byte in range(256)]
    if moved := [token for token in tokens if a.ids.get(token) != b.ids.get(token)]:
        in_a, in_b = (model.ids.get(moved[0], "absent") for model in (a, b))
        yield (
            f"the ids of {len(moved):,} {'tokens' if a.merges == b.merges else 'bytes'} differ: "
            f"{readable(moved[0])} is {in_a} in A and {in_b} in B"
        )


def _specials(model: Model) -> str:
    names = [f"{readable(token.encode())}={i}" for token, i in model.specials.items()]
    return ", ".join(names[:5] + ["..."] * (len(names) > 5)) or "none"


def faults(a: Model, b: Model) -> Iterator[str]:
    """What no right trainer gives."""
    for name, model in (("A", a), ("B", b)):
        # A list that was made from ranks or scores has every way to make each token, and is longer.
        if len(model.merges) <= model.size and (twice := made_twice(model.merges)):
            yield f"{name}: {twice}; its trainer merged a pair that no longer stood in the text"


def hints(a: Model, b: Model, at: int) -> Iterator[str]:
    """What the two pairs at which the merges part suggest by themselves."""
    specials = [token.encode() for token in a.specials | b.specials or [END_OF_TEXT]]
    for name, model, other in (("A", a, b), ("B", b, a)):
        token = b"".join(model.merges[at])
        if token in other.ids:
            continue
        if b"\r" in token:
            yield f"only {name} merges a carriage return: its CRLF line ends were counted as text"
        elif not token.isalnum() and any(token in special for special in specials):
            yield f"{name}'s pair is part of a special token, which may have been counted as text"
