"""What a tokenizer does to the text between its added tokens before it splits it.

SentencePiece writes a space as `▁`. Here it stays a space, in the text and in the tokens, so it is
the text's own `▁` that is replaced. The methods are the plain reference for the kernel's.
"""

import re
import unicodedata
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from typing import Literal

from tokenmill import _kernel

Form = Literal["NFC", "NFKC", "NFD", "NFKD"]
Prefix = Literal["never", "always", "missing", "first"]

METASPACE = "▁"
UNICODE_VERSION = _kernel.NORMALIZATION_VERSION  # that of `tokenizers` 0.23; 1.x knows later marks
# The spaces at the end, at the start, and after another. SentencePiece trims a final `▁` too.
_EXTRA_SPACES = re.compile(r"(?<![ ▁])[ ▁]+\Z|\A +|(?<= ) +")

_PREFIXES = {
    "always": "puts a space before the text and after each added token",
    "missing": "puts a space before the text and after each added token, where there is none",
    "first": "puts a space before a text that does not begin with one",
}


@dataclass(frozen=True)
class Normalizer:
    form: Form | None = None
    # Whether `▁` counts as a space, and if so from before or after normalised tokens are matched.
    metaspace: Literal["never", "early", "late"] = "never"
    prefix: Prefix = "never"  # "always" comes before those are matched, the others after
    strips_prefix: bool = False  # decoding drops the space that opens a text
    prefixes_tokens: bool = True  # HF gives a normalised token the "always" prefix too
    removes_extra_spaces: bool = False  # SentencePiece's `remove_extra_whitespaces`

    def early(self, text: str) -> str:
        text = self.in_form(text)
        if self.removes_extra_spaces:
            text = _EXTRA_SPACES.sub("", text)
        if self.metaspace == "early":
            text = text.replace(METASPACE, " ")
        return " " + text if text and self.prefix == "always" else text

    def late(self, text: str, *, is_first: bool) -> str:
        if self.metaspace == "late":
            text = text.replace(METASPACE, " ")
        is_due = self.prefix == "missing" or (self.prefix == "first" and is_first)
        return " " + text if is_due and not text.startswith(" ") else text

    def removed_places(self, text: str) -> set[int]:
        """The places of the characters that `early` removes from a text in normal form."""
        extra = _EXTRA_SPACES.finditer(text) if self.removes_extra_spaces else ()
        return {at for match in extra for at in range(*match.span())}

    def of_token(self, content: str) -> str:
        """What a normalised added token matches."""
        text = self.early(content)
        return text[1:] if self.prefix == "always" and not self.prefixes_tokens else text

    def in_form(self, text: str) -> str:
        if (form := self.form) is None or text.isascii():
            return text
        runs = ((is_known, "".join(run)) for is_known, run in groupby(text, _is_known))
        return "".join(unicodedata.normalize(form, run) if known else run for known, run in runs)

    @property
    def changes(self) -> list[str]:
        return [
            *([f"normalises text to {self.form}"] if self.form else []),
            *(["drops leading, trailing and repeated spaces"] if self.removes_extra_spaces else []),
            *(["reads U+2581 as a space"] if self.metaspace != "never" else []),
            *([_PREFIXES[self.prefix]] if self.prefix != "never" else []),
        ]

    def compiled(self) -> _kernel.Normalizer:
        return _kernel.Normalizer(
            _kernel.NormalForm[self.form] if self.form else None,
            _kernel.Metaspace[self.metaspace],
            _kernel.Prefix[self.prefix],
            self.strips_prefix,
            self.removes_extra_spaces,
        )


IDENTITY = Normalizer()


@cache
def _is_known(char: str) -> bool:
    """Unicode never changes how a character normalises, so Python's tables serve for these."""
    return _kernel.normalization_knows(ord(char))
