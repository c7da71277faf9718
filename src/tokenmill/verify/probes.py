"""Awkward texts, on which HF and the encoder must agree.

An array holds only what a tokenizer made of its text. Without the sources, these show that the
tokenizer.json was read rightly: its normaliser, its prefix, and the flags of its added tokens.
"""

import re
from array import array
from collections.abc import Iterator

from tokenmill.errors import VerificationError
from tokenmill.tokenizer.coder import Coder, UnknownByteError
from tokenmill.tokenizer.model import AddedToken, Model
from tokenmill.verify.reference import NAME, GaveUpError, HfReference

# Every release of HF normalises these alike.
_TEXTS = (
    "Hello, world!",
    " It's 12345 o'clock,  I'LL say.\n\n\tif (x) {\r\n    y = 1;\n}   ",
    "  \u2581two\u00a0\u2003spaces\u2581",
    "e\u0301 \u00e9 \u212b \ufb01 \u00b2 \uff21 \u1112\u1161\u11ab a\u0323\u0307",
    "\u4e2d\u6587\u3042 \u0939\u093f\u0928\u094d\u0926\u0940 \u0416\u0436 \U0001f642",
)
_SURROUNDINGS = ("{}", "a{}b", "a  {}  b", "\n{}{}\n")


def check_reading(coder: Coder, hf: HfReference, label: str) -> int:
    """Returns the number of texts that were compared."""
    compared = 0
    for text in _texts(coder.model):
        if _has_lone_symbol(text, coder.model):
            continue
        try:
            ours, theirs = coder.encode(text), hf.text(text, sees_specials=True)
        except (UnknownByteError, GaveUpError):
            continue
        if ours != (ids := array(hf.typecode, theirs).tolist()):
            raise VerificationError(
                f"{label}: for the text {text[:80]!r}, tokenmill gives the ids {ours[:20]} where "
                f"{NAME} gives {ids[:20]}"
            )
        compared += 1
    return compared


def _has_lone_symbol(text: str, model: Model) -> bool:
    """SentencePiece prefixes a user's symbol that stands alone, which no tokenizer.json can say."""
    if model.normalizer.prefixes_tokens:
        return False
    stretches = re.split("|".join(map(re.escape, model.specials)), text)
    return any(model.matched_text(token) in stretches for token in model.added if token.normalized)


def _texts(model: Model) -> Iterator[str]:
    yield from _TEXTS
    yield " ".join(model.added_ids)
    by_flags: dict[AddedToken, str] = {}
    for token in model.added_tokens:
        by_flags.setdefault(token._replace(content="", id=0), token.content)
    for content in by_flags.values():
        yield from (around.replace("{}", content) for around in _SURROUNDINGS)
