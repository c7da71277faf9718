"""What a training run is asked for, and how each well-known trainer breaks ties and gives ids."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tokenmill import limits
from tokenmill.errors import InputError
from tokenmill.options import group, option
from tokenmill.tokenizer.model import END_OF_TEXT, Merge, Model
from tokenmill.tokenizer.options import TokenizerOptions
from tokenmill.tokenizer.pretokenizers import PreTokenizer
from tokenmill.tokenizer.spelling import ALPHABET, BYTE_ORDER


@dataclass(frozen=True)
class Convention:
    """What a well-known trainer does where BPE leaves a choice."""

    ties: str  # of equally frequent pairs: "greatest bytes", "smallest ids" or "first seen"
    id_order: tuple[str, str, str]
    byte_order: Sequence[int]
    pre_tokenizer: str


CONVENTIONS = {
    "cs336": Convention("greatest bytes", ("bytes", "specials", "merges"), range(256), "gpt2"),
    "hf": Convention("smallest ids", ("specials", "bytes", "merges"), BYTE_ORDER, "gpt2"),
    "nanochat": Convention("smallest ids", ("bytes", "merges", "specials"), range(256), "nanochat"),
    "minbpe": Convention("first seen", ("bytes", "merges", "specials"), range(256), "gpt4"),
}


@dataclass(frozen=True)
class Counting:
    """All that one stage's counts depend on, beside the text."""

    base: Model  # cuts the text into pre-tokens
    min_count: int = 1
    sample: float | None = None
    in_order: bool = False  # whether the words keep their order of first appearance
    selected_under: Model | None = None  # cut the blocks of the selection, if `base` did not


@group("training")
class Training(TokenizerOptions):
    vocab_size: int = option(
        help="bytes, special tokens and merges together", metavar="N", is_count=True
    )
    like: str = option(
        default="cs336",
        help="whose tie rule, order of ids and split to follow (default: cs336)",
        choices=CONVENTIONS,
    )
    min_frequency: int = option(default=1, help="merge no pair that is rarer", metavar="N")
    max_token_length: int | None = option(
        default=None, help="make no token that is longer", metavar="BYTES"
    )
    min_word_count: int = option(
        default=1, help="to save memory, drop rarer pre-tokens", metavar="N"
    )
    train_sample: float | None = option(
        default=None,
        help="to save memory, train on a seeded sample of the documents",
        metavar="FRACTION",
    )

    folder: Path = field(
        default=Path(), compare=False, kw_only=True
    )  # where a relative path starts

    def __post_init__(self) -> None:
        super().__post_init__()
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
    def convention(self) -> Convention:
        return CONVENTIONS[self.like]

    @property
    def special_tokens(self) -> tuple[str, ...]:
        return (END_OF_TEXT,) if self.special_token is None else self.special_token

    @property
    def pre_tokenizer(self) -> PreTokenizer:
        return self.given_pre_tokenizer() or PreTokenizer.named(self.convention.pre_tokenizer)

    @property
    def base(self) -> Model:
        """The tokenizer before its first merge, which is enough to cut text into pre-tokens."""
        return self.model([])

    @property
    def needs_text_order(self) -> bool:
        return self.convention.ties == "first seen"

    @property
    def countings(self) -> tuple[Counting, ...]:
        """One for each stage."""
        return (Counting(self.base, self.min_word_count, self.train_sample, self.needs_text_order),)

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
        """The tokenizer made of the first `merge_count` merges, with this convention's ids."""
        merges = list(merges[: self.merge_count])
        groups = {
            "bytes": [bytes([byte]) for byte in self.convention.byte_order],
            "specials": [token.encode() for token in self.special_tokens],
            "merges": [left + right for left, right in merges],
        }
        order = self.convention.id_order
        first_special = sum(len(groups[name]) for name in order[: order.index("specials")])
        vocab = dict(enumerate(token for name in order for token in groups[name]))
        specials = {token: first_special + i for i, token in enumerate(self.special_tokens)}
        return Model(vocab, merges, specials, self.pre_tokenizer)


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
