"""tiktoken's table of ranks: a line for each token, and no merges, split or special tokens."""

import base64
import heapq
import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tokenmill import limits
from tokenmill.errors import InputError, naming
from tokenmill.runtime import files
from tokenmill.tokenizer.dialects import WHOLE_TEXT, pre_tokenizer_from
from tokenmill.tokenizer.formats.checks import by_id, expect, number, utf8
from tokenmill.tokenizer.model import END_OF_TEXT, Merge, Model
from tokenmill.tokenizer.pretokenizers import PreTokenizer

# What tiktoken's own code adds to OpenAI's files, by their SHA-256.
_PUBLISHED = {
    "306cd27f03c1a714eca7108e03d66b7dc042abe8c258b44c199a7ed9838dd930": (  # r50k_base
        "gpt2",
        {END_OF_TEXT: 50256},
    ),
    "94b5ca7dff4d00767bc256fdd1b27e5b17361d7b8a5f968547f9f23eb70d2069": (  # p50k_base
        "gpt2",
        {END_OF_TEXT: 50256},
    ),
    "223921b76ee99bde995b7ff738513eef100fb51d18c93597a113bcffe865b2a7": (  # cl100k_base
        "cl100k",
        {
            END_OF_TEXT: 100257,
            "<|fim_prefix|>": 100258,
            "<|fim_middle|>": 100259,
            "<|fim_suffix|>": 100260,
            "<|endofprompt|>": 100276,
        },
    ),
    "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d": (  # o200k_base
        "o200k",
        {END_OF_TEXT: 199999, "<|endofprompt|>": 200018},
    ),
}


def read(path: Path, pre_tokenizer: PreTokenizer | None, named: Sequence[str]) -> Model:
    """A special token that is `named`, and has no id yet, takes the lowest free one."""
    vocab = _read_ranks(path)
    known, specials = _left_out(path)
    if (pre_tokenizer := known or pre_tokenizer) is None:
        raise InputError(
            "a tiktoken file does not say how text is split; add --split or --split-pattern, and "
            "--special-token for each special token"
        )
    ranks = {token: i for i, token in vocab.items()}
    merges, whole_words = recover_merges(ranks)
    taken = {*vocab, *specials.values()}
    free = (i for i in itertools.count() if i not in taken)
    for token in named:
        if token not in specials and utf8(token) not in ranks:
            specials[token] = next(free)
    vocab = by_id([*vocab, *specials.values()], [*vocab.values(), *map(utf8, specials)])
    return Model(vocab, merges, specials, pre_tokenizer, whole_words)


def _read_ranks(path: Path) -> dict[int, bytes]:
    ids, tokens = [], []
    for at, line in enumerate(files.read_text(path, limits.TOKENIZER_FILE_BYTES).split("\n"), 1):
        if fields := line.split():
            try:
                token, rank = fields
                tokens.append(base64.b64decode(token, validate=True))
            except ValueError:
                raise InputError(f"line {at} is not a token in base64 and its id") from None
            ids.append(number(rank, f"the id on line {at}"))
    return by_id(ids, tokens)


def settings_path(path: Path) -> Path:
    return path.with_name(path.name + ".json")


def _left_out(path: Path) -> tuple[PreTokenizer | None, dict[str, int]]:
    if (beside := settings_path(path)).exists():
        with naming(beside.name):
            tree = expect(
                files.read_tree(beside, limits.TOKENIZER_SETTINGS_BYTES), dict, "the content"
            )
            specials = expect(tree.get("special_tokens"), dict, '"special_tokens"')
            for i in specials.values():
                expect(i, int, "an id")
            return pre_tokenizer_from(expect(tree.get("pat_str"), str, '"pat_str"')), specials
    if (digest := files.sha256(path)) in _PUBLISHED:
        name, specials = _PUBLISHED[digest]
        return PreTokenizer.named(name), dict(specials)
    return None, {}


def recover_merges(ranks: Mapping[bytes, int]) -> tuple[list[Merge], bool]:
    """The merges that encode as tiktoken does, and whether whole words must be looked up too.

    tiktoken joins any two neighbours that make a token, lowest id first. Wherever a token forms,
    its bytes go through the same steps as they do alone, so it always forms from one pair. A token
    that does not form alone is reached only by tiktoken's look-up of the whole pre-token.
    """
    parts = [_last_parts(token, ranks) for token in sorted(ranks, key=ranks.__getitem__)]
    merges = [(pair[0], pair[1]) for pair in parts if len(pair) == 2]
    return merges, any(len(pair) > 2 for pair in parts)


def _last_parts(token: bytes, ranks: Mapping[bytes, int]) -> list[bytes]:
    """Joins a token's bytes as tiktoken does, short of the last step."""
    size = len(token)
    end_of = {at: at + 1 for at in range(size)}  # each part's end, by its start
    start_of = {at + 1: at for at in range(size)}
    waiting: list[tuple[int, int, int, int]] = []

    def offer(start: int, middle: int, end: int) -> None:
        if (rank := ranks.get(token[start:end])) is not None:
            heapq.heappush(waiting, (rank, start, middle, end))

    for at in range(size - 1):
        offer(at, at + 1, at + 2)
    while waiting and len(end_of) > 2:
        _, start, middle, end = heapq.heappop(waiting)
        if end_of.get(start) == middle and end_of.get(middle) == end:
            del end_of[middle]
            end_of[start], start_of[end] = end, start
            if start > 0:
                offer(start_of[start], start, end)
            if end < size:
                offer(start, end, end_of[end])
    return [token[start:end] for start, end in end_of.items()]


def obstacle(model: Model) -> str | None:
    """Why tiktoken would give other ids, if it would."""
    results = [result for _, _, result in model.merge_ids]
    if results != sorted(results):
        return "it takes a token's id as the priority of its merge, and these are in another order"
    merges, whole_words = recover_merges(model.ids)
    if merges != model.merges or whole_words > model.whole_words:
        return "it joins any two neighbours that make a token, and these merges do not"
    if any(a != b and a.startswith(b) for a in model.specials for b in model.specials):
        return "it does not prefer the longer of two special tokens that begin alike"
    return None


def lines(model: Model) -> Iterator[str]:
    for i in sorted(model.ids.values()):
        yield f"{base64.b64encode(model.vocab[i]).decode()} {i}\n"


def settings(model: Model) -> dict[str, Any]:
    """The other arguments of `tiktoken.Encoding`."""
    pattern = model.pre_tokenizer.pattern or WHOLE_TEXT
    if model.pre_tokenizer.name == "custom":  # tiktoken drops the text that a pattern skips
        pattern = rf"(?:{pattern})|(?:(?!{pattern})[\s\S])+"
    return {"pat_str": pattern, "special_tokens": model.specials}
