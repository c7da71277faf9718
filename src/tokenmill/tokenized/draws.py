"""Which documents a mixture takes from each of its parts, and how often.

Each document draws a number from the seed. A part gives whole epochs, and then the documents that
drew lowest. A later stage goes on in that order from where the stage before it stopped.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np
import xxhash

from tokenmill.errors import InputError
from tokenmill.tokenized.array import TokenArray
from tokenmill.tokenized.mix_options import Mix
from tokenmill.tokenized.record import DrawPosition
from tokenmill.tokenized.segments import DocumentRange, Keys, document_ranges, scramble

_STEP = 1 << 18  # documents whose bounds are read at once
_BIN_SHIFT = np.uint64(48)
_LEAST_USED = Fraction(1, 10)  # of all the parts' tokens, under the default total
# Whole documents may put a part this far from its share, or else by this many tokens.
_SHARE_SLACK, _TOKEN_SLACK = Fraction(1, 20), 10_000


def salt_of(seed: int, name: str) -> int:
    return xxhash.xxh3_64_intdigest(f"{seed} {name}".encode())


def keys_of(numbers: Keys, salt: int) -> Keys:
    """No two numbers have the same key, so sorting leaves nothing to chance."""
    return scramble(scramble(numbers) ^ np.uint64(salt))


@dataclass(frozen=True)
class PartDraw:
    """What is taken from one array. By default, that is each document once."""

    array: TokenArray
    before: DrawPosition  # by the earlier stages
    share: Fraction | None = None
    epochs: int = 1
    highest_draw: int | None = None  # in the last epoch, if that takes only some documents
    extra_tokens: int = 0  # of that epoch

    @property
    def tokens(self) -> int:
        return self.epochs * self.array.tokens + self.extra_tokens

    def draws(self, group: DocumentRange) -> Keys:
        return keys_of(group.numbers, self.before.salt) - np.uint64(self.before.next_draw)

    def drawn(self, documents: int) -> DrawPosition:
        """Once this stage has taken so many documents."""
        salt, next_draw, *_ = self.before
        next_draw += 0 if self.highest_draw is None else self.highest_draw + 1
        taken = self.before.documents + documents, self.before.tokens + self.tokens
        return DrawPosition(salt, next_draw % 2**64, *taken)

    def taking(self, share: Fraction, total: Fraction) -> "PartDraw":
        """The share of the tokens to the nearest document, and at least one document."""
        epochs, rest = divmod(max(round(share * total), 1), self.array.tokens)
        if not rest:
            return replace(self, share=share, epochs=epochs)
        # Two passes find the draw at which `rest` is reached, without holding every document's.
        by_bin = np.zeros(1 << 16, np.int64)
        for group in document_ranges(self.array, _STEP):
            np.add.at(by_bin, self.draws(group) >> _BIN_SHIFT, group.lengths)
        last_bin = int(by_bin.cumsum().searchsorted(rest))
        inside: list[tuple[int, int]] = []
        for group in document_ranges(self.array, _STEP):
            kept = (draws := self.draws(group)) >> _BIN_SHIFT == last_bin
            inside += zip(draws[kept].tolist(), group.lengths[kept].tolist(), strict=True)
        reached = int(by_bin[:last_bin].sum())
        for draw, length in sorted(inside):  # noqa: B007
            if (reached := reached + length) >= rest:
                break
        if 2 * (reached - rest) > length and (epochs or reached > length) and draw:
            draw, reached = draw - 1, reached - length  # It is nearer without that document.
        return replace(self, share=share, epochs=epochs, highest_draw=draw, extra_tokens=reached)


def draw(
    arrays: Mapping[str, TokenArray], seed: int, mix: Mix | None, before: Mapping[str, DrawPosition]
) -> dict[str, PartDraw]:
    """Without a `mix`, each document is taken once."""
    parts = {
        name: PartDraw(array, before.get(name, DrawPosition(salt_of(seed, name))))
        for name, array in arrays.items()
    }
    if mix is None:
        return parts
    weights = {name: Fraction(str(weight)) for name, weight in mix.mix.items()}
    shares = {name: weight / sum(weights.values()) for name, weight in weights.items()}
    total = Fraction(mix.tokens) if mix.tokens else _default_total(arrays, shares)
    for name, array in arrays.items():
        epochs, most = float(shares[name] * total / array.tokens), mix.most_epochs(name)
        if epochs > most:
            raise InputError(
                f"{name} would be repeated for {epochs:,.2f} epochs, past its `max_epochs` "
                f"of {most:g}; lower its share or the mixture's `tokens`, or raise `max_epochs`"
            )
    parts = {name: part.taking(shares[name], total) for name, part in parts.items()}
    for name, part in parts.items():
        if abs(part.tokens - shares[name] * total) > max(
            _SHARE_SLACK * total, Fraction(_TOKEN_SLACK)
        ):
            raise InputError(
                f"the documents of {name} are too long for its share: it would give "
                f"{part.tokens:,} tokens for {round(shares[name] * total):,}; cut them with "
                "--separator, or raise the mixture's `tokens`"
            )
    return parts


def _default_total(arrays: Mapping[str, TokenArray], shares: Mapping[str, Fraction]) -> Fraction:
    """The most that repeats no document."""
    total, smallest = min((array.tokens / shares[name], name) for name, array in arrays.items())
    if total < _LEAST_USED * (available := sum(array.tokens for array in arrays.values())):
        raise InputError(
            f"{smallest} is so small for its share that the mixture would hold only "
            f"{round(total):,} of its parts' {available:,} tokens; lower that share, or set the "
            "total with `tokens` and allow repeats with `max_epochs`"
        )
    return total
