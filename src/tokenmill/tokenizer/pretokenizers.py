"""The patterns that cut text into pre-tokens, which merges never cross."""

from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING, Literal, NamedTuple

from tokenmill import _kernel
from tokenmill.errors import InputError, nearest
from tokenmill.tokenizer.normalizers import METASPACE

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
_CASED_WORD = rf"{_LEAD}{_UPPER}*{_LOWER}+|{_LEAD}{_UPPER}+{_LOWER}*"
_LINES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_AFTER_CASED = rf" ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{_LINES}"

# DeepSeek cuts out digits, then Chinese and Japanese, and then splits each piece.
_CJK = "\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff"
_SIGN_AND_LETTERS = r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+"""
DEEPSEEK_STAGES = (
    r"\p{N}{1,3}",
    f"[{_CJK}]+",
    rf"{_SIGN_AND_LETTERS}|[^\r\n\p{{L}}\p{{P}}\p{{S}}]?[\p{{L}}\p{{M}}]+"
    rf"| ?[\p{{P}}\p{{S}}]+[\r\n]*|{_LINES}",
)


def _deepseek() -> str:
    """The three stages as one pattern, with a branch for CJK and one for the rest."""
    words, signs, skipped = [], [], []
    for is_cjk in (False, True):
        side = f"(?{'=' if is_cjk else '!'}[{_CJK}])"
        letter = rf"{side}[\p{{L}}\p{{M}}]"
        words.append(rf"(?:{side}[^\r\n\p{{L}}\p{{P}}\p{{S}}\p{{N}}])?(?:{letter})+")
        run = rf"(?:{side}[\p{{P}}\p{{S}}])+"
        signs.append(run if is_cjk else rf" ?{run}[\r\n]*")
        skipped.append(rf"(?:{side}[^\s\p{{L}}\p{{M}}\p{{N}}\p{{P}}\p{{S}}](?!{letter}))+")
    spaces = rf"\s*[\r\n]+|\s+(?![^\s\p{{N}}{_CJK}])|\s+"
    return "|".join([DEEPSEEK_STAGES[0], _SIGN_AND_LETTERS, *words, *signs, spaces, *skipped])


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
    "qwen2": (rf"{_SUFFIX[:-1]}|{_LEAD}\p{{L}}+|\p{{N}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{_LINES}"),
    "qwen3.5": (
        rf"{_SUFFIX[:-1]}|{_LEAD}[\p{{L}}\p{{M}}]+|\p{{N}}"
        rf"| ?[^\s\p{{L}}\p{{M}}\p{{N}}]+[\r\n]*|{_LINES}"
    ),
    "tekken": rf"{_CASED_WORD}|\p{{N}}|{_AFTER_CASED}",
    "deepseek": _deepseek(),
    # SuperBPE's two stages. The second leaves all that it does not match in one piece.
    "superbpe": rf"{_CASED_WORD}|\p{{N}}{{1,3}}|{_AFTER_CASED}",
    "superwords": r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]{2,}[\r\n/]*| +(?!\S)",
    "spaces": r" [^ ]*|[^ ]+",  # as HF's Metaspace splits
    "none": None,
}

# For each of the kernel's character classes: how `regex` spells it, and one member.
CLASSES = {
    "upper": (r"[\p{Lu}\p{Lt}]", "\u0410"),
    "lower": (r"\p{Ll}", "\u0430"),
    "uncased": (r"[\p{Lm}\p{Lo}]", "\u05d0"),
    "mark": (r"\p{M}", "\u0301"),
    "number": (r"\p{N}", "\u0660"),
    "space": (r"\s", "\u2003"),
    "sign": (r"[\p{P}\p{S}]", "\u00a1"),
    "other": (r"[^\p{L}\p{M}\p{N}\p{P}\p{S}\s]", "\u0378"),
}
_SPELLED_AS_DIGITS = frozenset("0123456789²³¹¼½¾".encode("latin-1"))

BEHAVIORS = ("Isolated", "Contiguous", "MergedWithPrevious", "MergedWithNext")


class Stage(NamedTuple):
    """HF's Split. It sees each piece of the stage before as a whole text."""

    pattern: str
    behavior: str = "Isolated"
    invert: bool = False

    def split(self, text: str) -> list[str]:
        # Giving up the interpreter lock for each short match would cost more than the match.
        found = _compile(self.pattern).finditer(_as_unicode_16(text), concurrent=False)
        matches = {match.span() for match in found}
        cuts = sorted({0, len(text)}.union(*matches))
        if self.behavior != "Isolated":
            matched = [(span in matches) != self.invert for span in pairwise(cuts)]
            inner = zip(cuts[1:], pairwise(matched), strict=False)
            cuts = [0, *(cut for cut, sides in inner if not self._joins(*sides)), len(text)]
        return [text[start:end] for start, end in pairwise(cuts) if start < end]

    def _joins(self, left_matches: bool, right_matches: bool) -> bool:
        if left_matches == right_matches:
            return self.behavior == "Contiguous"
        return self.behavior == ("MergedWithNext" if left_matches else "MergedWithPrevious")


@dataclass(frozen=True)
class PreTokenizer:
    name: str  # a key of PATTERNS, "falcon" or "custom"; the kernel knows all but the last
    pattern: str | None  # of several stages, the last
    stages: tuple[Stage, ...] = ()  # where one pattern does not say it all
    sees_metaspace: bool = False  # the stages see a space as `▁`
    # A Digits stage after ByteLevel, which takes some bytes of other characters for digits.
    spelled_digits: Literal["runs", "each"] | None = None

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
        pieces = [text.replace(" ", METASPACE) if self.sees_metaspace else text] if text else []
        for stage in self.stages or ([Stage(self.pattern)] if self.pattern is not None else []):
            pieces = [part for piece in pieces for part in stage.split(piece)]
        return [p.replace(METASPACE, " ") for p in pieces] if self.sees_metaspace else pieces

    def parts_bytes(self, left: int, right: int) -> bool:
        """Whether two neighbouring bytes of a pre-token are cut apart all the same."""
        digits = (left in _SPELLED_AS_DIGITS) + (right in _SPELLED_AS_DIGITS)
        return self.spelled_digits is not None and digits in (
            1,
            1 + (self.spelled_digits == "each"),
        )


GPT2 = PreTokenizer.named("gpt2")


def punctuation() -> str:
    """What HF's Punctuation matches: ASCII's signs, and the punctuation of an older Unicode."""
    ranges = ((chr(first), chr(last)) for first, last in _kernel.punctuation_ranges())
    return "[" + "".join("-".join("\\" * c.isascii() + c for c in ends) for ends in ranges) + "]"


@cache
def _compile(pattern: str) -> "regex.Pattern[str]":
    import regex

    try:
        return regex.compile(pattern)
    except (regex.error, RecursionError, OverflowError, ValueError) as error:
        raise InputError(f"the split pattern {pattern[:200]!r} does not compile: {error}") from None


def _as_unicode_16(text: str) -> str:
    """Swaps each character that `regex` classes unlike HF for one that both class as HF does."""
    if text.isascii():
        return text
    swaps = {ord(char): stand_in for char in set(text) if (stand_in := _stand_in(char))}
    return text.translate(swaps) if swaps else text


@cache
def _stand_in(char: str) -> str | None:
    spelling, member = CLASSES[_kernel.char_class(ord(char))]
    return None if _compile(spelling).match(char) else member
