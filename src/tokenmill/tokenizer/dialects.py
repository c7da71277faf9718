"""Split patterns as other tools spell them, and the places where their regex engines differ."""

import re

from tokenmill.errors import InputError
from tokenmill.tokenizer.pretokenizers import PATTERNS, PreTokenizer

_GPT2_RUNS = r" ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_GPT4 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_CL100K = (
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|DIGITS| ?[^\s\p{L}\p{N}]++[\r\n]*+"
    r"|\s++$|\s*[\r\n]|\s+(?!\S)|\s"
)
WHOLE_TEXT = r"[\s\S]+"  # the split `none`, for a tool that must have a pattern

# Each gives the same pieces as the named split, so it can run in the kernel.
OTHER_SPELLINGS = {
    r"'s|'t|'re|'ve|'m|'ll|'d|" + _GPT2_RUNS: "gpt2",
    r"'s|'t|'re|'ve|'m|'ll|'d| ?[\p{L}]+| ?[\p{N}]+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+": "gpt2",
    r"'(?:[sdmt]|ll|ve|re)| ?\p{L}++| ?\p{N}++| ?[^\s\p{L}\p{N}]++|\s++$|\s+(?!\S)|\s": "gpt2",
    _GPT4: "gpt4",
    _GPT4.replace("{1,3}", "{1,2}"): "nanochat",
    _CL100K.replace("DIGITS", r"\p{N}{1,3}"): "cl100k",
    _CL100K.replace("DIGITS", r"(?>\p{N}{1,3})"): "cl100k",
    _GPT4.replace("{1,3}", "{1}"): "qwen2",
    WHOLE_TEXT: "none",
}

_ESCAPE = r"\\[pPN]\{[^}]*\}|\\x[0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}|\\."
_CLASS = r"\[\^?\]?(?:\\.|[^\]\\])*\]"
_PART = re.compile(
    rf"\\s\+\+\$|\(\?[a-zA-Z-]+[:)]|\{{\d*,?\d*\}}[+?]?|{_ESCAPE}|{_CLASS}|.", re.DOTALL
)
_END = r"(?![\s\S])"
_ANCHORS = {
    False: {"^": r"\A", "$": rf"(?=\n?{_END})", r"\Z": _END},
    True: {"^": r"(?<![^\n])", "$": r"(?![^\n])", r"\Z": rf"(?=\n?{_END})"},
}


# The engines differ on \w, so it is written out. To HF it holds no joiners and, outside a class,
# six numbers of Latin-1.
_WORD = r"\p{Alphabetic}\p{M}\p{Nd}\p{Pc}"
_JOINERS, _LATIN_NUMBERS = r"\u200c\u200d", "²³¹¼½¾"
_MEMBERS = r"(?:\\.|[^\[\]\\&])"
_EXCEPT = re.compile(rf"(?<!\\)\[(?!\^)({_MEMBERS}+)&&\[\^({_MEMBERS}+)\]\]")
_NESTED = re.compile(rf"(?<!\\)(\[{_MEMBERS}*)(?<!-)\[([^\[\]\\&^:-]+)\](?!-)(?={_MEMBERS}*\])")


def pre_tokenizer_from(pattern: str, *, hf: bool = False, is_ours: bool = False) -> PreTokenizer:
    """The split that a pattern means to `regex` or, with `hf`, to HF's Oniguruma.

    A custom pattern is respelled so that both read it alike. In a file that `is_ours`, a `\\w` is
    that of `regex`, since release 0.1 saved patterns as they were given.
    """
    usual = usual_spelling(pattern, hf=hf, is_ours=is_ours)
    return PreTokenizer.named("none") if usual == WHOLE_TEXT else PreTokenizer.from_pattern(usual)


def usual_spelling(pattern: str, *, hf: bool, is_ours: bool = False) -> str:
    """That of a named split, or else a portable one, which has not been compiled yet."""
    escaped = pattern.replace("\r", r"\r").replace("\n", r"\n")
    if escaped in PATTERNS.values():
        return escaped
    pattern = portable(pattern, hf=hf, is_ours=is_ours)
    if pattern in OTHER_SPELLINGS:
        return PATTERNS[OTHER_SPELLINGS[pattern]] or WHOLE_TEXT
    return pattern


def portable(pattern: str, *, hf: bool, is_ours: bool = False) -> str:
    pattern = _EXCEPT.sub(r"(?:(?![\2])[\1])", pattern)
    if hf:
        pattern = _NESTED.sub(r"\1\2", pattern)
    items: list[str] = []  # a closed group is one item, so that a repeat can wrap the last
    opened: list[int] = []
    for part in _PART.findall(pattern):
        if _has_two_meanings(part):
            raise InputError(
                f"HF tokenizers and Python's `regex` read {part!r} differently in the split "
                f"pattern {pattern!r}; spell that part another way"
            )
        if part == "(" or re.fullmatch(r"\(\?.+:", part):
            opened.append(len(items))
            items.append(part)
        elif part == ")" and opened:
            start = opened.pop()
            items[start:] = ["".join(items[start:]) + part]
        elif items and re.fullmatch(r"\{.+\}\+", part):  # to HF a repeat of a repeat, else greedy
            repeat = items[-1] + part[:-1]
            items[-1] = f"(?:{repeat})+" if hf else f"(?>{repeat})"
        else:
            items.append(_ANCHORS[hf].get(part, part if is_ours else _without_word(part, hf)))
    return "".join(items)


def _without_word(part: str, hf: bool) -> str:
    word = _WORD if hf else _WORD + _JOINERS
    if not part.startswith("["):
        w = f"[{word}{_LATIN_NUMBERS * hf}]"
        return {
            r"\w": w,
            r"\W": f"[^{w[1:]}",
            r"\b": f"(?:(?<={w})(?!{w})|(?<!{w})(?={w}))",
            r"\B": f"(?:(?<={w})(?={w})|(?<!{w})(?!{w}))",
        }.get(part, part)
    is_negated = part.startswith("[^")
    members = re.findall(r"\\.|.", part[1 + is_negated : -1], re.DOTALL)
    others = "".join(word if member == r"\w" else member for member in members if member != r"\W")
    if r"\W" not in members:
        return part if r"\w" not in members else f"[{'^' * is_negated}{others}]"
    listed = f"[{others.replace('^', chr(92) + '^', others.startswith('^'))}]" if others else "(?!)"
    return f"(?:(?!{listed})[{word}])" if is_negated else f"(?:{listed}|[^{word}])"


def _has_two_meanings(part: str) -> bool:
    if part.startswith("["):
        inside = re.sub(_ESCAPE, "x", part[1:])
        return "[" in inside or "&&" in inside or r"\h" in part.replace(r"\\", "")
    return bool(re.fullmatch(r"\\[hH]|\{\d+\}\?|\(\?(?!-?i[:)]).+", part))
