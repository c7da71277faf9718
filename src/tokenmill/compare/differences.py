"""How two tokenizers differ, from their files alone."""

from collections.abc import Iterator

from tokenmill.tokenizer.display import readable
from tokenmill.tokenizer.formats.pair import made_twice
from tokenmill.tokenizer.model import END_OF_TEXT, AddedToken, Model
from tokenmill.tokenizer.pretokenizers import PreTokenizer
from tokenmill.units import counted


def describe(pre_tokenizer: PreTokenizer) -> str:
    if pre_tokenizer.name != "custom":
        return pre_tokenizer.name
    stages = [f"{stage.pattern} ({stage.behavior})" for stage in pre_tokenizer.stages]
    return " then ".join(stages) or str(pre_tokenizer.pattern)


def other_differences(a: Model, b: Model) -> Iterator[str]:
    """Each way in which two tokenizers differ, other than in their merges."""
    if a.pre_tokenizer != b.pre_tokenizer:
        yield f"the split is {describe(a.pre_tokenizer)} in A and {describe(b.pre_tokenizer)} in B"
    if list(a.specials.items()) != list(b.specials.items()):
        yield f"the special tokens are {_specials(a)} in A and {_specials(b)} in B"
    if a.whole_words != b.whole_words:
        yield f"only {'A' if a.whole_words else 'B'} looks up whole words (ignore_merges)"
    if a.is_character_level != b.is_character_level:
        yield f"only {'A' if a.is_character_level else 'B'} merges characters, and not bytes"
    if a.normalizer != b.normalizer:
        in_a, in_b = (" and ".join(m.normalizer.changes) or "leaves text as it is" for m in (a, b))
        yield f"A {in_a}, and B {in_b}" if in_a != in_b else "they normalise in another order"
    if a.bos != b.bos:
        yield f"a document opens with {a.bos or 'nothing'} in A and {b.bos or 'nothing'} in B"
    added = [{token.content: _flags(token) for token in model.added} for model in (a, b)]
    if unlike := sorted({name for name, _ in added[0].items() ^ added[1].items()}):
        in_a, in_b = (
            flags.get(unlike[0], "special" if unlike[0] in model.specials else "absent")
            for flags, model in zip(added, (a, b), strict=True)
        )
        yield (
            f"they differ in {counted(len(unlike), 'added token')}: "
            f"{readable(unlike[0].encode())} is {in_a} in A and {in_b} in B"
        )
    # Where the merges part, their tokens' ids do too, which is not worth saying again.
    tokens = a.ids | b.ids if a.merges == b.merges else [bytes([byte]) for byte in range(256)]
    if moved := [token for token in tokens if a.ids.get(token) != b.ids.get(token)]:
        id_a, id_b = (model.ids.get(moved[0], "absent") for model in (a, b))
        yield (
            f"the ids of {len(moved):,} {'tokens' if a.merges == b.merges else 'bytes'} differ: "
            f"{readable(moved[0])} is {id_a} in A and {id_b} in B"
        )


def _flags(token: AddedToken) -> str:
    flags = [f for f in ("lstrip", "rstrip", "single_word", "normalized") if getattr(token, f)]
    return " + ".join(["special" if token.special else f"plain, id {token.id}", *flags])


def _specials(model: Model) -> str:
    names = [f"{readable(token.encode())}={i}" for token, i in model.specials.items()]
    return ", ".join(names[:5] + ["..."] * (len(names) > 5)) or "none"


def faults(a: Model, b: Model) -> Iterator[str]:
    """Signs in either list of merges that its trainer has a bug."""
    for name, model in (("A", a), ("B", b)):
        # A list that was made from ranks or scores has every way to make each token, and is longer.
        if len(model.merges) <= model.size and (twice := made_twice(model.merges)):
            yield f"{name}: {twice}; its trainer merged a pair that no longer stood in the text"


def hints(a: Model, b: Model, at: int) -> Iterator[str]:
    """Likely causes of the first differing merge, `at`, that show without the corpus."""
    specials = [token.encode() for token in a.specials | b.specials or [END_OF_TEXT]]
    for name, model, other in (("A", a, b), ("B", b, a)):
        token = b"".join(model.merges[at])
        if token in other.ids:
            continue
        if b"\r" in token:
            yield f"only {name} merges a carriage return: its CRLF line ends were counted as text"
        elif not token.isalnum() and any(token in special for special in specials):
            yield f"{name}'s pair is part of a special token, which may have been counted as text"
