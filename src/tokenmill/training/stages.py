"""Training that starts from words already merged: superwords, and extending a tokenizer.

Both count the text's pre-tokens, encode each with the tokenizer that there is so far, and run the
merge loop on those tokens. The new merges rank after the old, and no old merge names a new token.
So encoding passes through the very same tokens, and each new one can be reached.
"""

import heapq
import operator
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from itertools import compress, islice
from pathlib import Path
from typing import NamedTuple

from tokenmill import _kernel
from tokenmill.errors import TokenmillError
from tokenmill.runtime.threads import ordered_map
from tokenmill.tokenizer.coder import Coder
from tokenmill.tokenizer.model import Model
from tokenmill.training.merge_loop import MergeColumns, MergeLoop
from tokenmill.training.record import Extension
from tokenmill.training.settings import TrainOptions
from tokenmill.training.word_counts import WordCounts
from tokenmill.units import format_size

_MOST_WORDS = 4  # in a superword
_MOST_CHARACTERS = 16  # in a token of SentencePiece's
# Bytes of memory for each token of the distinct pre-tokens: the least that the merge loop needs,
# and as much as it needs on real text.
_LEAST_BYTES, _SAFE_BYTES = 8, 32
_JAPANESE = {"HIRAGANA", "KATAKANA", "KATAKANA-HIRAGANA", "IDEOGRAPHIC"}


class TrainingStage(NamedTuple):
    start: Model  # encodes the words
    tokens: list[bytes]  # by id; empty for one that joins no pair
    merge_count: int
    allows: Callable[[bytes], bool]  # whether a merge may make this token

    @classmethod
    def after(
        cls, start: Model, merge_count: int, rule: Callable[[bytes], bool]
    ) -> "TrainingStage":
        tokens = start.table.token_list()
        # An old token that its own merges do not reach stays so: it may be a part of other merges.
        taken = set(tokens)
        for i in compress(range(start.size), map(operator.not_, start.is_ordinary)):
            tokens[i] = b""
        return cls(start, tokens, merge_count, lambda token: token not in taken and rule(token))

    def run(self, counts: WordCounts, loop: MergeLoop) -> tuple[MergeColumns, int]:
        """The merges, and the text's length in tokens before them."""
        width = self.start.id_bytes
        word_lists: list[bytes] = []
        try:
            self._encode(counts, loop, word_lists)
            learned = loop.run(
                word_lists,
                self.merge_count,
                symbol_bytes=width,
                tokens=self.tokens,
                allows=self.allows,
            )
        except _kernel.OverBudget:
            raise self._does_not_fit(counts, word_lists, loop) from None
        return learned, sum(map(_kernel.text_bytes, word_lists)) // width

    def _encode(self, counts: WordCounts, loop: MergeLoop, word_lists: list[bytes]) -> None:
        runtime, tokens = loop.runtime, 0
        coder = Coder(self.start, runtime.budget // 4)
        coder.encode_words(b"")  # compiles it, so that threads do not race to
        with runtime.reporter.stage(
            loop.label.replace("merge", "replay", 1), counts.size
        ) as advance:

            def encode(path: Path) -> tuple[int, bytes]:
                word_list = path.read_bytes()
                return len(word_list), coder.encode_words(word_list)

            for size, encoded in ordered_map(encode, counts.paths, runtime.workers):
                advance(size)
                word_lists.append(encoded)
                tokens += len(encoded) // self.start.id_bytes
                if tokens * _LEAST_BYTES > runtime.budget:
                    raise _kernel.OverBudget

    def _does_not_fit(
        self, counts: WordCounts, encoded: Sequence[bytes], loop: MergeLoop
    ) -> TokenmillError:
        """`encoded` are the first of the word lists, which tell how many tokens a byte gives."""
        tokens = max(sum(map(len, encoded)) // self.start.id_bytes, 1)
        tokens_per_byte = tokens / WordCounts(counts.paths[: len(encoded)]).size
        symbols, runtime = counts.symbols_by_count(), loop.runtime
        room = int(min(runtime.budget // _SAFE_BYTES, 1 << 31) / tokens_per_byte)
        sample = loop.fitting_sample(symbols, room)
        return TokenmillError(
            f"the merge loop does not fit in {format_size(runtime.max_memory)}: the distinct "
            f"pre-tokens hold {format_size(symbols.total())}"
            + ", as those of --superword-from hardly repeat" * bool(loop.training.superword_from)
            + f", which needs up to {format_size(symbols.total() * tokens_per_byte * _SAFE_BYTES)}"
            + "; raise --max-memory, or "
            + (f"train on less: {sample} would fit" if sample else "ask for fewer tokens")
        )


def superword_stage(start: Model, training: TrainOptions) -> TrainingStage:
    """`start` has the first stage's merges."""
    return TrainingStage.after(start, training.merge_count - start.merge_count, is_superword)


def is_superword(token: bytes) -> bool:
    """SuperBPE's two restrictions (Liu et al., 2025)."""
    return b": " not in token and sum(map(bool, token.split(b" "))) <= _MOST_WORDS


def extension_stage(training: TrainOptions, characters: Sequence[bytes]) -> TrainingStage:
    base = training.base
    start = base.extended(characters) if characters else base

    def rule(token: bytes) -> bool:
        if base.is_character_level:
            return is_sentencepiece_token(token)
        splitter = base.pre_tokenizer
        return not (splitter.spelled_digits and any(map(splitter.parts_bytes, token, token[1:])))

    return TrainingStage.after(start, training.merge_count, rule)


def extend(counts: WordCounts, loop: MergeLoop) -> tuple[Model, list[int], Extension]:
    """The tokenizer with its new tokens, and each new merge's count.

    Where symbols are characters, one that falls back to bytes needs an id before it can be merged.
    Characters and merges compete for the new ids by the tokens that they save. A character saves
    at least as many as any pair that holds it, so it always comes first.
    """
    training, base = loop.training, loop.training.base
    savings = _missing_characters(counts, training)
    characters = list(savings)
    learned, tokens = extension_stage(training, characters).run(counts, loop)

    offers = heapq.merge(
        ((-saved, False) for saved in savings.values()),
        ((-count, True) for count in learned.counts),
    )
    are_merges = Counter(is_merge for _, is_merge in islice(offers, training.merge_count))
    chosen = characters[: are_merges[False]]
    learned = MergeColumns(*(column[: are_merges[True]] for column in learned))

    def final(i: int) -> int:
        return i if i < base.size + len(chosen) else i - len(characters) + len(chosen)

    model = base.extended(chosen, [*map(final, learned.lefts)], [*map(final, learned.rights)])
    before = tokens + sum(savings.values())
    saved = sum(map(savings.__getitem__, chosen)) + sum(learned.savings)
    extension = Extension(base.size, counts.text_bytes(), before, before - saved)
    return model, learned.counts, extension


def _missing_characters(counts: WordCounts, training: TrainOptions) -> dict[bytes, int]:
    """Each character that falls back to bytes, with the tokens that an id for it would save."""
    if not training.base.is_character_level:
        return {}
    found: Counter[bytes] = Counter()
    for word_list in counts.word_lists():
        found.update(_kernel.wide_characters(word_list))
    known = {*training.base.vocab.values(), "▁".encode()}
    savings = {
        character: count * (len(character) - 1)
        for character, count in sorted(found.items())
        if character not in known
        and count >= training.min_frequency
        and len(character) <= training.longest_token
    }
    return dict(Counter(savings).most_common(training.merge_count))


def is_sentencepiece_token(token: bytes) -> bool:
    """Whether SentencePiece's trainer could make it, as set for Llama, Mistral and Gemma.

    A token is a run of spaces, or characters of one script after at most one space. No digit is in
    one.
    """
    text = token.decode(errors="replace")
    scripts = set(map(_script, text.removeprefix(" "))) - {"inherited"}
    return len(text) <= _MOST_CHARACTERS and (
        not text.strip(" ") or (len(scripts) <= 1 and not scripts & {"space", "digit"})
    )


@cache
def _script(character: str) -> str:
    """Python has no table of scripts, but a letter's name opens with its script's."""
    category, name = unicodedata.category(character), unicodedata.name(character, "?").split()[0]
    if character.isspace():
        return "space"
    if category == "Nd":
        return "digit"
    if name in ("COMBINING", "VARIATION") or character in "\u200c\u200d":
        return "inherited"
    if category[0] not in "LM":
        return "common"
    return "CJK" if name in _JAPANESE else name
