"""minbpe's .model file: bytes have the ids 0 to 255, and each merge has the next."""

from collections.abc import Iterator
from pathlib import Path

from tokenmill import limits
from tokenmill.errors import InputError
from tokenmill.runtime import files
from tokenmill.tokenizer.dialects import pre_tokenizer_from
from tokenmill.tokenizer.document_tokens import end_first
from tokenmill.tokenizer.formats.checks import by_id, number, utf8
from tokenmill.tokenizer.model import Model
from tokenmill.tokenizer.pretokenizers import PreTokenizer
from tokenmill.units import format_size

HEADER = "minbpe v1"


def read(path: Path) -> Model:
    text = files.read_text(path, limits.TOKENIZER_FILE_BYTES)
    lines = [line.strip() for line in text.split("\n")]
    if len(lines) < 3 or lines[0] != HEADER:
        raise InputError(f"it does not begin with {HEADER!r}, a pattern and a count")
    count = number(lines[2], "the count of special tokens on line 3")
    rows = [(at, line.split()) for at, line in enumerate(lines[3:], 4) if line]
    if len(rows) < count:
        raise InputError(f"it ends before its {count} special tokens do")
    for at, fields in rows:
        if len(fields) != 2:
            raise InputError(f"line {at} does not have two fields")
    specials = {token: number(i, f"the id on line {at}") for at, (token, i) in rows[:count]}

    # Lengths come first, because forty lines can describe a token of a terabyte.
    pairs, lengths, total = [], [1] * 256, 0
    for at, fields in rows[count:]:
        left, right = (number(field, f"an id on line {at}") for field in fields)
        if max(left, right) >= len(lengths):
            raise InputError(f"line {at} merges the id {max(left, right)}, which is not made yet")
        pairs.append((left, right))
        lengths.append(lengths[left] + lengths[right])
        total += lengths[-1]
        if lengths[-1] > limits.PRE_TOKEN_BYTES or total > limits.TOKENIZER_FILE_BYTES:
            raise InputError(f"line {at} makes a token of {format_size(lengths[-1])}: too long")
    tokens = [bytes([byte]) for byte in range(256)]
    for left, right in pairs:
        tokens.append(tokens[left] + tokens[right])
    return Model(
        by_id([*range(len(tokens)), *specials.values()], [*tokens, *map(utf8, specials)]),
        [(tokens[left], tokens[right]) for left, right in pairs],
        end_first(specials),
        pre_tokenizer_from(lines[1]) if lines[1] else PreTokenizer.named("none"),
    )


def obstacle(model: Model) -> str | None:
    """Why minbpe would give other ids, if it would."""
    tokens = [bytes([byte]) for byte in range(256)] + [b"".join(pair) for pair in model.merges]
    in_order = all(max(left, right) < result for left, right, result in model.merge_ids)
    if model.ids != {token: i for i, token in enumerate(tokens)} or not in_order:
        return "its ids are the bytes by value and then the merges in order"
    if model.whole_words:
        return "it never looks up a whole word"
    if any(token.split() != [token] for token in model.specials):
        return "its special tokens cannot hold white space"
    if any(a != b and a.startswith(b) for a in model.specials for b in model.specials):
        return "it does not prefer the longer of two special tokens that begin alike"
    return None


def lines(model: Model) -> Iterator[str]:
    yield f"{HEADER}\n{model.pre_tokenizer.pattern or ''}\n{len(model.specials)}\n"
    yield from (f"{token} {i}\n" for token, i in model.specials.items())
    yield from (f"{left} {right}\n" for left, right, _ in model.merge_ids)
