"""What a training run is asked for, and how each well-known trainer breaks ties and gives ids."""

from collections.abc import Sequence
from dataclasses import dataclass

from tokenmill import limits
from tokenmill.errors import InputError, nearest
from tokenmill.tokenizer.model import END_OF_TEXT, Merge, Model
from tokenmill.tokenizer.spelling import ALPHABET, BYTE_ORDER
from tokenmill.tokenizer.splits import GPT2, Split


@dataclass(frozen=True)
class Rule:
    ties: str  # of equally frequent pairs: "greatest bytes", "smallest ids" or "first seen"
    id_order: tuple[str, str, str]
    byte_order: Sequence[int]
    split: str


RULES = {
    "cs336": Rule("greatest bytes", ("bytes", "specials", "merges"), range(256), "gpt2"),
    "hf": Rule("smallest ids", ("specials", "bytes", "merges"), BYTE_ORDER, "gpt2"),
    "nanochat": Rule("smallest ids", ("bytes", "merges", "specials"), range(256), "nanochat"),
    "minbpe": Rule("first seen", ("bytes", "merges", "specials"), range(256), "gpt4"),
}


def rule_named(like: str) -> Rule:
    if like not in RULES:
        raise InputError(f"--like knows no trainer {like!r}; {nearest(like, RULES)}")
    return RULES[like]


def choose_split(like: str, name: str | None, pattern: str | None) -> Split:
    if pattern is None:
        return Split.named(name or rule_named(like).split)
    if name is not None:
        raise InputError("give --split or --split-pattern, not both")
    from tokenmill.tokenizer.dialects import split_from

    return split_from(pattern)


def given_split(name: str | None, pattern: str | None) -> Split | None:
    """For a tokenizer that is loaded, whose files may already say."""
    return None if name is None and pattern is None else choose_split("cs336", name, pattern)


@dataclass(frozen=True)
class Training:
    vocab_size: int  # bytes, special tokens and merges together
    special_tokens: tuple[str, ...] = (END_OF_TEXT,)
    split: Split = GPT2
    like: str = "cs336"
    min_frequency: int = 1  # training stops at the first pair that is rarer
    max_token_length: int | None = None  # in bytes
    min_word_count: int = 1  # rarer pre-tokens are dropped
    train_sample: float | None = None  # the share of documents that is counted

    def __post_init__(self) -> None:
        rule_named(self.like)
        for token in self.special_tokens:
            _check_special(token, self.special_tokens)
        if self.merge_count < 0:
            raise InputError(
                f"a vocabulary size of {self.vocab_size} cannot hold the 256 bytes and the special "
                f"tokens; give at least {256 + len(self.special_tokens)}"
            )
        if self.vocab_size > limits.VOCAB_SIZE:
            raise InputError(f"the vocabulary size is past the limit of {limits.VOCAB_SIZE:,}")
        for flag, value, least in (
            ("--min-frequency", self.min_frequency, 0),
            ("--min-word-count", self.min_word_count, 1),
            ("--max-token-length", self.max_token_length, 2),
        ):
            if value is not None and not least <= value < 1 << 63:
                raise InputError(f"{flag} must be from {least} to 2^63, not {value}")
        if self.train_sample is not None and not 0 < self.train_sample <= 1:
            raise InputError(f"--train-sample must be above 0 and at most 1: {self.train_sample}")

    @property
    def rule(self) -> Rule:
        return RULES[self.like]

    @property
    def needs_text_order(self) -> bool:
        """Whether counts are not enough, so that the reference trainer must do the work."""
        return self.rule.ties == "first seen"

    @property
    def merge_count(self) -> int:
        return self.vocab_size - 256 - len(self.special_tokens)

    @property
    def longest_token(self) -> int:
        """The most bytes that a merge may give."""
        if self.max_token_length is None:
            return limits.PRE_TOKEN_BYTES
        # HF's trainer stays below its `max_token_length`, except that two bytes may always merge.
        return max(self.max_token_length - (self.like == "hf"), 2)

    def model(self, merges: Sequence[Merge]) -> Model:
        """The tokenizer made of the first `merge_count` merges, with this rule's ids."""
        merges = list(merges[: self.merge_count])
        groups = {
            "bytes": [bytes([byte]) for byte in self.rule.byte_order],
            "specials": [token.encode() for token in self.special_tokens],
            "merges": [left + right for left, right in merges],
        }
        order = self.rule.id_order
        first_special = sum(len(groups[name]) for name in order[: order.index("specials")])
        vocab = dict(enumerate(token for name in order for token in groups[name]))
        specials = {token: first_special + i for i, token in enumerate(self.special_tokens)}
        return Model(vocab, merges, specials, self.split)


def _check_special(token: str, tokens: Sequence[str]) -> None:
    if not token or tokens.count(token) > 1:
        raise InputError(f"the special token {token!r} is empty or given twice")
    if any("\ud800" <= char <= "\udfff" for char in token):
        raise InputError(f"the special token {token!r} is not valid Unicode")
    if len(token.encode()) > limits.SPECIAL_TOKEN_BYTES:
        raise InputError(
            f"a special token is past the limit of {limits.SPECIAL_TOKEN_BYTES:,} bytes"
        )
    if len(token.encode()) == 1 or (len(token) == 1 and token in ALPHABET):
        raise InputError(
            f"the special token {token!r} is also a single byte or its spelling in vocab.json, "
            "so the two would share an id; choose a longer one"
        )
