"""HF `tokenizers`, 0.23 or 1.x, as the independent reference for ids."""

import json
import re
import threading
from array import array
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers

from tokenmill.errors import VerificationError
from tokenmill.runtime.resources import Runtime
from tokenmill.runtime.threads import in_background
from tokenmill.tokenizer.formats import hf
from tokenmill.tokenizer.model import Model

NAME = f"tokenizers {tokenizers.__version__}"
_COMPILES = hasattr(tokenizers.Tokenizer, "compile")  # 1.x
_LONGEST_IN_1X = 65_535  # bytes in a token
# How HF's regex engines say that a text is too much for them. Any other error fails the check.
_GIVING_UP = re.compile(
    r"stack size exceeded for backtracking|backtrack.*limit|limit(-in-\w+)? over"
)
_CANNOT_LOAD = "tokenizers v1 cannot load this tokenizer"  # of a file that 0.23 loads
_OLDER_RELEASE = "; run `pip install 'tokenizers<1'`, which can, or build with --no-verify"


def longest_text(runtime: Runtime) -> int:
    """The most that HF is given at once: it needs some 200 bytes for each byte."""
    return min(runtime.budget // runtime.workers // 600, 4 << 20)


@contextmanager
def without_own_threads() -> Iterator[None]:
    """Turns off the thread pool of 1.x. Our threads fill the CPUs, so it would only add work."""
    if not _COMPILES:
        yield
        return
    before = tokenizers.get_max_threads()
    tokenizers.set_max_threads(1)
    try:
        yield
    finally:
        tokenizers.set_max_threads(before)


class GaveUpError(Exception):
    """HF could not encode a text, which says nothing against our ids."""


class HfReference:
    """HF's encoder for the dataset's tokenizer.json, which is a loaded tokenizer's own file."""

    def __init__(self, tokenizer_json: Path, label: str, model: Model) -> None:
        self._path, self._label = tokenizer_json, label
        self.typecode = "H" if model.id_bytes == 2 else "I"
        # Out of its context, a pre-token could be prefixed, matched or split differently.
        needs_context = model.pre_tokenizer.name in ("custom", "superwords")
        self.takes_words_as_documents = model.is_plain and not needs_context
        self._for_words: hf.Steps = "all" if self.takes_words_as_documents else "merging"
        # 1.x cannot load very long tokens, so it is given the tokenizer without them.
        self._overlong = {
            i for i, size in enumerate(model.token_lengths) if _COMPILES and size > _LONGEST_IN_1X
        }
        self._loaded: dict[tuple[bool, hf.Steps], Any] = {}
        self._loading = threading.Lock()
        # An error here comes again when the tokenizer is needed.
        in_background(lambda: self._tokenizer(self._for_words, self.takes_words_as_documents))

    def _tokenizer(self, steps: hf.Steps, sees_specials: bool) -> Any:
        # 1.x takes `encode_special_tokens` with each call; in 0.23 it is the tokenizer's state.
        key = (sees_specials and not _COMPILES, steps)
        with self._loading:
            if key not in self._loaded:
                try:
                    self._loaded[key] = self._load(steps, sees_specials)
                except Exception as error:
                    why = _OLDER_RELEASE if _CANNOT_LOAD in str(error) else f": {error}"
                    raise VerificationError(
                        f"{self._label} is not verified: {NAME} cannot load it{why}"
                    ) from None
        return self._loaded[key]

    def _load(self, steps: hf.Steps, sees_specials: bool) -> Any:
        content = hf.for_reference(self._path.read_bytes(), steps)
        if self._overlong:
            spec = json.loads(content)
            _leave_out(self._overlong, spec["model"])
            content = json.dumps(spec)
        return _compiled(content, sees_specials)

    def knows(self, ids: bytes) -> bool:
        """Whether none of these ids was left out for its length.

        Merging only makes tokens longer, so leaving them out affects no other text.
        """
        return not self._overlong or self._overlong.isdisjoint(array(self.typecode, ids))

    def text(self, text: str, *, sees_specials: bool) -> bytes:
        """The text's ids, packed like an array's."""
        return self._encode(self._tokenizer("all", sees_specials), [text], sees_specials)

    def passage(self, text: str) -> bytes:
        """The ids of text between added tokens that has already been normalised and prefixed."""
        return self._encode(self._tokenizer("splitting", False), [text], False)

    def words(self, words: Sequence[str]) -> bytes:
        """The ids of pre-tokens, each encoded on its own, one after another."""
        return self._encode(self._tokenizer(self._for_words, False), words, False)

    def _encode(self, tokenizer: Any, texts: Sequence[str], sees_specials: bool) -> bytes:
        try:
            if _COMPILES:
                encodings = tokenizer.encode_batch(
                    texts, add_special_tokens=False, encode_special_tokens=not sees_specials
                )
            else:  # each text is still split and encoded apart, at less cost than in a batch
                encodings = tokenizer.encode_batch_fast(
                    [texts], is_pretokenized=True, add_special_tokens=False
                )
        except (KeyboardInterrupt, MemoryError):
            raise
        except BaseException as error:  # a Rust panic is no Exception
            if _GIVING_UP.search(str(error)):
                raise GaveUpError(str(error)) from None
            raise VerificationError(
                f"{self._label}: {NAME} failed on the text {texts[0][:60]!r}, or soon after it "
                f"({type(error).__name__}: {str(error)[:200]})"
            ) from None
        if _COMPILES and len(encodings) == 1:
            ids = np.from_dlpack(encodings[0].ids_dlpack)
        else:
            ids = np.fromiter(chain.from_iterable(each.ids for each in encodings), np.uint32)
        if (greatest := ids.max(initial=0)) > np.iinfo(self.typecode).max:
            raise VerificationError(
                f"{self._label}: {NAME} gives the id {greatest}, which it lacks"
            )
        return ids.astype(self.typecode).tobytes()


def _compiled(content: str, sees_specials: bool) -> Any:
    tokenizer = tokenizers.Tokenizer.from_str(content)
    if _COMPILES:
        return tokenizer.compile()
    tokenizer.encode_special_tokens = not sees_specials
    return tokenizer


def _leave_out(ids: set[int], bpe: dict[str, Any]) -> None:
    """Takes tokens out of a tokenizer.json's model, with their merges. No other id moves."""
    gone = {token for token, i in bpe["vocab"].items() if i in ids}
    for token in gone:
        i = bpe["vocab"].pop(token)
        bpe["vocab"][f"ÿ{i}ÿ"] = i  # the byte 0xFF is in no text
    pairs = (merge.split(" ") if isinstance(merge, str) else merge for merge in bpe["merges"])
    bpe["merges"] = [[left, right] for left, right in pairs if left + right not in gone]
