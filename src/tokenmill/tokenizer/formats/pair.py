"""A vocabulary file and a merges file: GPT-2's, or a student's in any usual spelling."""

import base64
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from tokenmill import limits
from tokenmill.errors import InputError, naming, nearest
from tokenmill.runtime import files
from tokenmill.tokenizer.formats.checks import (
    brief,
    by_id,
    end_of_text_first,
    expect,
    number,
    utf8,
    without_repeats,
)
from tokenmill.tokenizer.model import Model
from tokenmill.tokenizer.spelling import unspell

Spelled = str | tuple[int, ...]

_BRACKETED = re.compile(r"<\S.*>|\[\S.*\]")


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
    """The special tokens are those `named`, or else the bracketed tokens that no merge makes."""
    with naming(vocab_path):
        vocab = _read_vocab(vocab_path)
    with naming(merges_path):
        merges = [_pair(entry, vocab) for entry in merge_entries(merges_path)]
    with naming(f"{vocab_path} with {merges_path.name}"):
        model = _in_spelling(spelling, vocab, without_repeats(merges), named)
    if named:
        return model
    made = {result for _, _, result in model.merge_ids}
    specials = {}
    for i in sorted(vocab.keys() - made):
        try:
            name = model.vocab[i].decode()
        except UnicodeDecodeError:  # `<é>`, saved as it is and then read as bytes
            name = str(vocab[i]) if vocab[i][0] == "<" else ""
        if _BRACKETED.fullmatch(name):
            specials[name] = i
    tokens = model.vocab | {i: utf8(name) for name, i in specials.items()}
    return replace(model, vocab=tokens, specials=end_of_text_first(specials))


def merge_entries(path: Path) -> list[Any]:
    if path.suffix.lower() == ".json":
        return expect(files.read_tree(path, limits.TOKENIZER_FILE_BYTES), list, "the content")
    lines = files.read_text(path, limits.TOKENIZER_FILE_BYTES).replace("\r\n", "\n").split("\n")
    # Only the header is skipped: the format has no comments, and `# #` is a real merge.
    return [line for line in lines[lines[0].startswith("#version") :] if line.strip(" \t")]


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
    spelling: str | None,
    vocab: dict[int, Spelled],
    merges: list[tuple[Spelled, Spelled]],
    named: Sequence[str],
) -> Model:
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
        return _model(_decoded(vocab, spelling, named), merges, spelling)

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
    return _model(readings[best[0]], merges, best[0])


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


def _model(vocab: dict[int, bytes], merges: list[tuple[Spelled, Spelled]], spelling: str) -> Model:
    decode = SPELLINGS[spelling]
    try:
        pairs = [(decode(left), decode(right)) for left, right in merges]
    except (TypeError, ValueError):
        raise InputError(f"the merges are not spelled in {spelling}, as the tokens are") from None
    return Model(vocab, pairs)
