"""A vocabulary file and a merges file: GPT-2's, or a student's in any usual spelling."""

import base64
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

from tokenmill import limits
from tokenmill.errors import InputError, naming, nearest
from tokenmill.runtime import files
from tokenmill.tokenizer.display import readable
from tokenmill.tokenizer.document_tokens import default_end, end_first
from tokenmill.tokenizer.formats.checks import (
    brief,
    by_id,
    expect,
    number,
    utf8,
    without_repeats,
)
from tokenmill.tokenizer.model import Merge, Model
from tokenmill.tokenizer.spelling import unspell

Spelled = str | tuple[int, ...]

_BRACKETED = re.compile(r"<\S.*>|\[\S.*\]")
_SPACE = re.compile(" ")
_LONGEST_ENTRY, _MOST_LINES = 1024, 64  # of a merge in plain text that holds spaces or line ends


class TokenMadeTwiceError(InputError):
    """Two merges gave one token an id each. `model` has the first id only, and serves `diff`."""

    model: Model


def _from_ints(token: Spelled) -> bytes:
    if isinstance(token, str):  # as the key of an object: "[104, 105]" or "104 105"
        return bytes(map(int, token.strip("[]()").replace(",", " ").split()))
    return bytes(token)


# Each raises ValueError or TypeError for a token that is not in its spelling.
SPELLINGS: dict[str, Callable[[Any], bytes]] = {
    "gpt2": lambda token: unspell(expect(token, str, "a token")),
    "hex": bytes.fromhex,
    "base64": lambda token: base64.b64decode(token, validate=True),
    "latin-1": lambda token: bytes(token, "latin-1"),
    "ints": _from_ints,
}


def read(vocab_path: Path, merges_path: Path, spelling: str | None, named: Sequence[str]) -> Model:
    """The special tokens are the bracketed ones that no merge makes, or those `named`."""
    both = f"{vocab_path} with {merges_path.name}"
    with naming(vocab_path):
        vocab = _read_vocab(vocab_path)
    with naming(both):
        spelling, tokens = _in_spelling(spelling, vocab, named)
    with naming(merges_path):
        if spelling == "latin-1" and merges_path.suffix.lower() != ".json":
            entries: list[Any] = list(_plain_entries(_merges_text(merges_path), tokens))
        else:
            entries = merge_entries(merges_path)
        pairs = without_repeats([_pair(entry, vocab) for entry in entries])
    with naming(both):
        merges = _decoded_merges(pairs, spelling)
        first_ids = {token: i for i, token in sorted(tokens.items(), reverse=True)}
        twice = made_twice(merges) if len(first_ids) < len(tokens) else None
        if twice:
            tokens = {i: token for i, token in tokens.items() if first_ids[token] == i}
        model = _with_specials(Model(tokens, merges), vocab, named)
    if twice:
        error = TokenMadeTwiceError(
            f"{both}: {twice}, so it has two ids; `tokenmill diff` opens such files"
        )
        error.model = model
        raise error
    return model


def made_twice(merges: Sequence[Merge]) -> str | None:
    """Names the first merge whose token an earlier one has made, which training never gives."""
    makers: dict[bytes, int] = {}
    for rank, (left, right) in enumerate(merges):
        if (first := makers.setdefault(left + right, rank)) != rank:
            earlier = " + ".join(map(readable, merges[first]))
            return (
                f"merge {rank} ({readable(left)} + {readable(right)}) makes the token "
                f"{readable(left + right)} again, after merge {first} ({earlier})"
            )
    return None


def _with_specials(model: Model, vocab: dict[int, Spelled], named: Sequence[str]) -> Model:
    made = {result for _, _, result in model.merge_ids}
    specials = {}
    for i in sorted(model.vocab.keys() - made):
        try:
            name = model.vocab[i].decode()
        except UnicodeDecodeError:  # `<é>`, saved as it is and then read as bytes
            name = str(vocab[i]) if vocab[i][0] == "<" else ""
        if _BRACKETED.fullmatch(name):
            specials[name] = i
    if named:  # They replace the bracketed tokens, but the vocabulary keeps its end token.
        end = default_end(specials)
        specials = {end: specials[end]} if end else {}
    tokens = model.vocab | {i: utf8(name) for name, i in specials.items()}
    return Model(tokens, model.merges, end_first(specials)).with_specials(named)


def merge_entries(path: Path) -> list[Any]:
    if path.suffix.lower() == ".json":
        return expect(files.read_tree(path, limits.TOKENIZER_FILE_BYTES), list, "the content")
    return [line for line in _merges_text(path).split("\n") if line.strip(" \t")]


def _merges_text(path: Path) -> str:
    text = files.read_text(path, limits.TOKENIZER_FILE_BYTES).replace("\r\n", "\n")
    # Only the header is skipped: the format has no comments, and `# #` is a real merge.
    return text.partition("\n")[2] if text.startswith("#version") else text


def _plain_entries(text: str, vocab: dict[int, bytes]) -> Iterator[str | list[str]]:
    """Merges written as `left right` with their own spaces and line ends, such as `  t`.

    Of the ways to read an entry, it takes the one that makes the earliest token not yet made.
    """
    unmade = {token.decode("latin-1"): i for i, token in vocab.items() if len(token) > 1}
    known = {token.decode("latin-1") for token in vocab.values() if len(token) == 1}
    most_lines = 1 + max((token.count("\n") for token in unmade), default=0)
    text, start = text + "\n", 0
    ranks: dict[tuple[str, str], int] = {}
    while start < len(text):
        readings, end = [], start - 1
        for _ in range(min(most_lines, _MOST_LINES)):
            if (end := text.find("\n", end + 1, start + _LONGEST_ENTRY)) < 0:
                break
            for space in _SPACE.finditer(text, start, end):
                left, right = text[start : space.start()], text[space.end() : end]
                if left in known and right in known and left + right in unmade:
                    readings.append((unmade[left + right], left, right))
        if not readings:
            line = text[start : text.index("\n", start)]
            yield from [line] if line.strip(" \t") else []
            start += len(line) + 1
            continue
        pairs = [(left, right) for i, left, right in readings if i == min(readings)[0]]
        if len(pairs) > 1:  # four spaces are 2 + 1 or 1 + 2, and the earlier merges tell which
            first = _merged("".join(pairs[0]), ranks)[0]
            pairs.sort(key=lambda pair: pair[0] != first)
        left, right = pairs[0]
        ranks[left, right] = len(ranks)
        known.add(left + right)
        del unmade[left + right]
        start += len(left + right) + 2
        yield [left, right]


def _merged(text: str, ranks: dict[tuple[str, str], int]) -> list[str]:
    parts = list(text)
    while found := [(ranks[pair], at) for at, pair in enumerate(pairwise(parts)) if pair in ranks]:
        at = min(found)[1]
        parts[at : at + 2] = [parts[at] + parts[at + 1]]
    return parts


def _read_vocab(path: Path) -> dict[int, Spelled]:
    tree = files.read_tree(path, limits.TOKENIZER_FILE_BYTES)
    if isinstance(tree, list):
        return dict(enumerate(map(_spelled, tree)))
    if any(type(value) is int for value in expect(tree, dict, "the content").values()):
        return by_id(tree.values(), tree)
    return by_id((number(key, "an id") for key in tree), map(_spelled, tree.values()))


def _spelled(token: Any) -> Spelled:
    if type(token) is list and all(type(byte) is int for byte in token):
        return tuple(token)
    return expect(token, str, "a token")


def _pair(entry: Any, vocab: dict[int, Spelled]) -> tuple[Spelled, Spelled]:
    match entry.split(" ") if isinstance(entry, str) else entry:
        case [int(left), int(right)] if left in vocab and right in vocab:
            return vocab[left], vocab[right]
        case [left, right]:
            return _spelled(left), _spelled(right)
    raise InputError(f"the merge {brief(entry)} is not a pair of tokens")


def _in_spelling(
    spelling: str | None, vocab: dict[int, Spelled], named: Sequence[str]
) -> tuple[str, dict[int, bytes]]:
    """The spelling, as given or as detected, and the tokens' bytes."""
    texts = {token for token in vocab.values() if isinstance(token, str)}
    # What `decode` leaves of a lone high byte with errors="replace", "ignore", "backslashreplace".
    if any("\ufffd" in text for text in texts) or "" in texts or {r"\xfe", r"\xff"} <= texts:
        raise InputError(
            "the tokens were saved as UTF-8 text, a lossy spelling that cannot be undone; save "
            "them again as hex, with token.hex()"
        )
    if spelling is not None:
        if spelling not in SPELLINGS:
            raise InputError(f"no spelling is named {spelling!r}; {nearest(spelling, SPELLINGS)}")
        return spelling, _decoded(vocab, spelling, named)

    readings = {}
    for name in SPELLINGS:
        with suppress(InputError):
            readings[name] = _decoded(vocab, name, named)
    # A wrong spelling loses single bytes: read as Latin-1, the hex `61` is two.
    singles = {name: sum(len(t) == 1 for t in tokens.values()) for name, tokens in readings.items()}
    best = [name for name, count in singles.items() if count == max(singles.values()) > 0]
    if not best:
        raise InputError(
            f"the tokens are not bytes in any known spelling ({', '.join(SPELLINGS)}); save them "
            "again as hex, with token.hex()"
        )
    if any(readings[name] != readings[best[0]] for name in best):
        raise InputError(f"the spelling may be {' or '.join(best)}; say which with --spelling")
    return best[0], readings[best[0]]


def _decoded(vocab: dict[int, Spelled], spelling: str, named: Sequence[str]) -> dict[int, bytes]:
    decode, tokens = SPELLINGS[spelling], {}
    for i, token in vocab.items():
        try:
            tokens[i] = utf8(str(token)) if token in named else decode(token)
        except (TypeError, ValueError):
            if not isinstance(token, str) or not _BRACKETED.fullmatch(token):
                raise InputError(f"the token {brief(token)} is not spelled in {spelling}") from None
            tokens[i] = utf8(token)  # a special token, saved as it is
    return tokens


def _decoded_merges(merges: list[tuple[Spelled, Spelled]], spelling: str) -> list[Merge]:
    decode = SPELLINGS[spelling]
    try:
        return [(decode(left), decode(right)) for left, right in merges]
    except (TypeError, ValueError):
        raise InputError(f"the merges are not spelled in {spelling}, as the tokens are") from None
