"""The patterns that cut text into pre-tokens, which merges never cross."""

from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING

from tokenmill import _kernel
from tokenmill.errors import InputError, nearest

if TYPE_CHECKING:
    import regex

_CONTRACTION = r"'(?i:[sdmt]|ll|ve|re)"
_WORD = r"[^\r\n\p{L}\p{N}]?+\p{L}+"
_SYMBOLS = r" ?[^\s\p{L}\p{N}]++[\r\n]*"
_SPACES = r"\s*[\r\n]|\s+(?!\S)|\s+"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_SUFFIX = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"

# Spelled so that HF `tokenizers`, tiktoken and `regex` all read them alike. The kernel has its
# own matcher for each.
PATTERNS: dict[str, str | None] = {
    "gpt2": r"'(?:[sdmt]|ll|ve|re)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+",
    "cl100k": rf"{_CONTRACTION}|{_WORD}|\p{{N}}{{1,3}}|{_SYMBOLS}|\s++$|{_SPACES}",
    "gpt4": rf"{_CONTRACTION}|{_WORD}|\p{{N}}{{1,3}}|{_SYMBOLS}|{_SPACES}",
    "nanochat": rf"{_CONTRACTION}|{_WORD}|\p{{N}}{{1,2}}|{_SYMBOLS}|{_SPACES}",
    "o200k": (
        rf"{_LEAD}{_UPPER}*{_LOWER}+{_SUFFIX}|{_LEAD}{_UPPER}+{_LOWER}*{_SUFFIX}|\p{{N}}{{1,3}}"
        r"| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    ),
    # SmolLM2's and StarCoder's: each digit alone, and the GPT-2 split between them.
    "digits": r"'(?:[sdmt]|ll|ve|re)| ?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+|\s+(?![^\s\p{N}])|\s+",
    "none": None,
}

# For each of the kernel's character classes: how `regex` spells it, and one member.
_CLASSES = {
    "upper": (r"[\p{Lu}\p{Lt}]", "\u0410"),
    "lower": (r"\p{Ll}", "\u0430"),
    "uncased": (r"[\p{Lm}\p{Lo}]", "\u05d0"),
    "mark": (r"\p{M}", "\u0301"),
    "number": (r"\p{N}", "\u0660"),
    "space": (r"\s", "\u2003"),
    "other": (r"[^\p{L}\p{M}\p{N}\s]", "\u0378"),
}


@dataclass(frozen=True)
class PreTokenizer:
    name: str  # a key of PATTERNS, or "custom"
    pattern: str | None

    @classmethod
    def named(cls, name: str) -> "PreTokenizer":
        if name.lower() not in PATTERNS:
            raise InputError(f"no split is named {name!r}; {nearest(name, PATTERNS)}")
        return cls(name.lower(), PATTERNS[name.lower()])

    @classmethod
    def from_pattern(cls, pattern: str) -> "PreTokenizer":
        for name, known in PATTERNS.items():
            if pattern == known:
                return cls.named(name)
        _compile(pattern)
        return cls("custom", pattern)

    def pre_tokens(self, text: str) -> list[str]:
        """The pre-tokens, by `regex`. Text that the pattern skips is one too, as in HF."""
        cuts = {0, len(text)}
        if self.pattern is not None:
            # Giving up the interpreter lock for each short match would cost more than the match.
            for match in _compile(self.pattern).finditer(_as_unicode_16(text), concurrent=False):
                cuts.update(match.span())
        return [text[start:end] for start, end in pairwise(sorted(cuts))]


GPT2 = PreTokenizer.named("gpt2")


@cache
def _compile(pattern: str) -> "regex.Pattern[str]":
    import regex

    try:
        return regex.compile(pattern)
    except (regex.error, RecursionError, OverflowError) as error:
        raise InputError(f"the split pattern {pattern!r} does not compile: {error}") from None


def _as_unicode_16(text: str) -> str:
    """Swaps each character that `regex` classes unlike HF for one that both class as HF does."""
    if text.isascii():
        return text
    swaps = {ord(char): stand_in for char in set(text) if (stand_in := _stand_in(char))}
    return text.translate(swaps) if swaps else text


@cache
def _stand_in(char: str) -> str | None:
    spelling, member = _CLASSES[_kernel.char_class(ord(char))]
    return None if _compile(spelling).match(char) else member
