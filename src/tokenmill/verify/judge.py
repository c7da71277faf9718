"""HF `tokenizers`, 0.23 or 1.x, as the independent judge of ids."""

import json
import re
import threading
from array import array
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tokenizers

from tokenmill.errors import VerificationError
from tokenmill.runtime.resources import Runtime
from tokenmill.tokenizer.model import Model

NAME = f"tokenizers {tokenizers.__version__}"
_COMPILES = hasattr(tokenizers.Tokenizer, "compile")  # 1.x
_LONGEST_IN_1X = 65_535  # bytes in a token
# How its regex engines say that a text is too much for them. Any other failure is ours to explain.
_GIVING_UP = re.compile(
    r"stack size exceeded for backtracking|backtrack.*limit|limit(-in-\w+)? over"
)
_BYTES_ONLY = {
    "type": "ByteLevel",
    "add_prefix_space": False,
    "trim_offsets": False,
    "use_regex": False,
}


def longest_text(runtime: Runtime) -> int:
    """The most that the judge is given at once: it needs some 200 bytes for each byte."""
    return min(runtime.budget // runtime.workers // 600, 4 << 20)


class GaveUp(Exception):
    """The judge could not encode a text, which says nothing against our ids."""


class Judge:
    def __init__(self, tokenizer_json: Path, label: str, model: Model) -> None:
        self._path, self._label = tokenizer_json, label
        self._needs_context = model.pre_tokenizer.name in ("custom", "superwords")
        self._typecode = "H" if model.id_bytes == 2 else "I"
        # 1.x cannot load these, so it is given the tokenizer without them.
        self._overlong = {
            i for i, token in model.vocab.items() if _COMPILES and len(token) > _LONGEST_IN_1X
        }
        self._loaded: dict[tuple[bool, bool], Any] = {}
        self._loading = threading.Lock()

    def _tokenizer(self, *, sees_specials: bool, splits: bool) -> Any:
        # 1.x takes `encode_special_tokens` with each call; in 0.23 it is the tokenizer's state.
        key = (sees_specials and not _COMPILES, splits)
        with self._loading:
            if key not in self._loaded:
                try:
                    self._loaded[key] = self._load(sees_specials, splits)
                except Exception as error:
                    raise VerificationError(
                        f"{self._label}: {NAME} cannot load it: {error}"
                    ) from None
            return self._loaded[key]

    def _load(self, sees_specials: bool, splits: bool) -> Any:
        if splits and not self._overlong:
            tokenizer = tokenizers.Tokenizer.from_file(str(self._path))
        else:
            spec = json.loads(self._path.read_bytes())
            if not splits:
                spec["pre_tokenizer"] = _BYTES_ONLY
            if self._overlong:
                _leave_out(self._overlong, spec["model"])
            tokenizer = tokenizers.Tokenizer.from_str(json.dumps(spec))
        if _COMPILES:
            return tokenizer.compile()
        tokenizer.encode_special_tokens = not sees_specials
        return tokenizer

    def knows(self, ids: bytes) -> bool:
        """Whether it can give these ids. Tokens only grow, so no other text is affected."""
        return not self._overlong or self._overlong.isdisjoint(array(self._typecode, ids))

    def text(self, text: str, *, sees_specials: bool) -> bytes:
        """The text's ids, packed like an array's."""
        return self._encode(
            self._tokenizer(sees_specials=sees_specials, splits=True), [text], sees_specials
        )

    def words(self, words: Sequence[str]) -> bytes:
        """The ids of pre-tokens, each encoded on its own, one after another."""
        # Out of its context, such a pattern may split a pre-token further.
        return self._encode(
            self._tokenizer(sees_specials=False, splits=not self._needs_context), words, False
        )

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
                raise GaveUp(str(error)) from None
            raise VerificationError(
                f"{self._label}: {NAME} failed on the text {texts[0][:60]!r}, or soon after it "
                f"({type(error).__name__}: {str(error)[:200]})"
            ) from None
        return array(self._typecode, [i for encoding in encodings for i in encoding.ids]).tobytes()


def _leave_out(ids: set[int], bpe: dict[str, Any]) -> None:
    """Takes tokens out of a tokenizer.json's model, with their merges. No other id moves."""
    gone = {token for token, i in bpe["vocab"].items() if i in ids}
    for token in gone:
        i = bpe["vocab"].pop(token)
        bpe["vocab"][f"ÿ{i}ÿ"] = i  # the byte 0xFF is in no text
    pairs = (merge.split(" ") if isinstance(merge, str) else merge for merge in bpe["merges"])
    bpe["merges"] = [[left, right] for left, right in pairs if left + right not in gone]
