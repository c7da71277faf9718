"""What a training run is asked for, and how each well-known trainer breaks ties and gives ids."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from tokenmill import limits
from tokenmill.errors import InputError
from tokenmill.options import group, keys_of, option
from tokenmill.tokenizer.cache import cached
from tokenmill.tokenizer.document_tokens import NO_BOS, end_first
from tokenmill.tokenizer.model import END_OF_TEXT, Merge, Model
from tokenmill.tokenizer.options import TokenizerOptions
from tokenmill.tokenizer.pretokenizers import PreTokenizer
from tokenmill.tokenizer.spelling import ALPHABET, BYTE_ORDER
from tokenmill.tokenizer.table import TokenTable

if TYPE_CHECKING:
    from tokenmill.tokenizer.loader import LoadOptions


class Convention(NamedTuple):
    """What a well-known trainer does where BPE leaves a choice."""

    ties: str  # of equally frequent pairs: "greatest bytes", "smallest ids" or "first seen"
    id_order: tuple[str, str, str]
    byte_order: Sequence[int]
    pre_tokenizer: str


DEFAULT_CONVENTION = "cs336"
CONVENTIONS = {
    "cs336": Convention("greatest bytes", ("bytes", "specials", "merges"), range(256), "gpt2"),
    "hf": Convention("smallest ids", ("specials", "bytes", "merges"), BYTE_ORDER, "gpt2"),
    "nanochat": Convention("smallest ids", ("bytes", "merges", "specials"), range(256), "nanochat"),
    "minbpe": Convention("first seen", ("bytes", "merges", "specials"), range(256), "gpt4"),
}


@dataclass(frozen=True)
class CountSettings:
    """All that one stage's counts depend on, beside the text."""

    base: Model  # cuts the text into pre-tokens
    min_count: int = 1
    sample: float | None = None
    in_order: bool = False  # whether the words keep their order of first appearance
    selected_under: Model | None = None  # the tokenizer that selection used, if not `base`


@group("training")
class TrainOptions(TokenizerOptions):
    vocab_size: int = option(
        help="train a tokenizer of this size, which counts its bytes and special tokens",
        metavar="N",
        is_count=True,
    )
    like: str | None = option(
        default=None,
        help="whose tie rule, order of ids and pre-tokenizer to follow (default: cs336)",
        choices=CONVENTIONS,
    )
    min_frequency: int = option(default=1, help="merge no pair that occurs less often", metavar="N")
    max_token_length: int | None = option(
        default=None, help="make no token of more bytes", metavar="BYTES"
    )
    min_word_count: int = option(
        default=1, help="to save memory, drop the pre-tokens that occur less often", metavar="N"
    )
    train_sample: float | None = option(
        default=None,
        help="to save memory, train on a seeded sample of the documents",
        metavar="FRACTION",
    )

    extend: str | None = option(
        default=None,
        help="go on training from this tokenizer, whose ids stay; --vocab-size is the new total",
        metavar="TOK",
    )
    superword_from: int | None = option(
        default=None,
        help="past this many entries, merges may cross words (SuperBPE)",
        metavar="N",
        is_count=True,
        example=300,
    )
    # Where a relative path starts.
    folder: Path = field(default=Path(), compare=False, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        for token in self.special_tokens:
            _check_special(token, self.special_tokens)
        if self.extend is None and self.merge_count < 0:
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
        if self.superword_from is not None:
            self._check_superwords(self.superword_from)

    def _check_superwords(self, start: int) -> None:
        if self.extend is not None:
            raise InputError(
                "--superword-from needs a split of its own, which would change the ids that "
                "--extend keeps; give one of the two"
            )
        if not (least := self.vocab_size - self.merge_count) <= start < self.vocab_size:
            raise InputError(
                f"--superword-from must be at least {least} and below --vocab-size "
                f"{self.vocab_size}, not {start}; four fifths of it is a usual choice"
            )

    def implied(self) -> dict[str, object]:
        if self.extend is not None:  # That tokenizer decides the others.
            return {"like": DEFAULT_CONVENTION}
        return {
            "like": DEFAULT_CONVENTION,
            "special_token": self.special_tokens,
            "bos": NO_BOS,
            "split": None if self.split_pattern else self.first_stage.pre_tokenizer.name,
        }

    @property
    def chooses_split(self) -> bool:
        """Whether no option settles the split, so that the text may."""
        settling = (self.split, self.split_pattern, self.like, self.extend, self.superword_from)
        return all(value is None for value in settling)

    @property
    def convention(self) -> Convention:
        return CONVENTIONS[self.like or DEFAULT_CONVENTION]

    @cached
    def special_tokens(self) -> tuple[str, ...]:
        """Those that were given, and then the chat template's control tokens."""
        given = (END_OF_TEXT,) if self.special_token is None else self.special_token
        if self._template is None or self.extend is not None:
            return given
        from tokenmill.chat.templates import control_tokens

        named = [self.eos, None if self.bos == NO_BOS else self.bos]
        model = Model({byte: bytes([byte]) for byte in range(256)})
        model = model.with_specials([*given, *filter(None, named)])
        model = model.with_document_tokens(self.bos, self.eos).with_template(self._template)
        return (*given, *(token for token in control_tokens(model) if token not in given))

    @cached
    def _template(self) -> str | None:
        return self.given_template(self.folder)

    @property
    def pre_tokenizer(self) -> PreTokenizer:
        """The finished tokenizer's split. Under `--extend`, the old tokenizer has its own."""
        if self.superword_from is not None:
            return PreTokenizer.named("superwords")
        return self.given_pre_tokenizer() or PreTokenizer.named(self.convention.pre_tokenizer)

    @property
    def first_stage(self) -> "TrainOptions":
        """The plain training that superwords follow."""
        if self.superword_from is None:
            return self
        split = self.split if self.given_pre_tokenizer() else "superbpe"
        return replace(self, vocab_size=self.superword_from, superword_from=None, split=split)

    @property
    def loading(self) -> "LoadOptions":
        """The options that load the tokenizer to extend."""
        from tokenmill.tokenizer.loader import LoadOptions

        shared = {key: getattr(self, key) for key in keys_of(TokenizerOptions)}
        return LoadOptions(tokenizer=self.extend or "", **shared)

    @cached
    def base(self) -> Model:
        """The tokenizer before its first new merge. It cuts text as the result will."""
        if self.extend is None:
            return self.model([])
        model = self.loading.load(self.folder, may_add_tokens=True)
        if self.chat_template is not None:
            from tokenmill.chat.templates import control_tokens

            model = model.with_specials(
                t for t in control_tokens(model) if t not in model.added_ids
            )
        if self.vocab_size <= model.size:
            raise InputError(
                f"{self.extend} has {model.size:,} entries already, and --vocab-size is the new "
                f"total; to add {self.vocab_size:,}, give {model.size + self.vocab_size}"
            )
        return model

    def with_base(self, base: Model, name: str) -> "TrainOptions":
        """Extends a tokenizer that is at hand, in place of loading it."""
        training = replace(self, extend=name)
        vars(training)["base"] = base
        return training

    @property
    def count_settings(self) -> tuple[CountSettings, ...]:
        """How the text is counted for each stage of training."""
        in_order = self.convention.ties == "first seen"
        first = CountSettings(
            self.first_stage.base, self.min_word_count, self.train_sample, in_order
        )
        if self.superword_from is None:
            return (first,)
        # The second stage's pre-tokens hardly repeat, so none of them is dropped for being rare.
        second = CountSettings(self.base, 1, self.train_sample, in_order)
        return replace(first, selected_under=self.base), second

    @property
    def merge_count(self) -> int:
        """The entries that training adds."""
        if self.extend is not None:
            return self.vocab_size - self.base.size
        return self.vocab_size - 256 - len(self.special_tokens)

    @property
    def longest_token(self) -> int:
        """The most bytes that a merge may give."""
        if self.max_token_length is None:
            return limits.PRE_TOKEN_BYTES
        # HF's trainer stays below its `max_token_length`, except that two bytes may always merge.
        return max(self.max_token_length - (self.like == "hf"), 2)

    def model(self, merges: Sequence[Merge]) -> Model:
        """The tokenizer made of the first `merge_count` merges."""
        merges = merges[: self.merge_count]
        tokens = (*(bytes([byte]) for byte in self.convention.byte_order), *map(b"".join, merges))
        ids = {token: i for i, token in enumerate(tokens)}
        return self.model_of([ids[left] for left, _ in merges], [ids[right] for _, right in merges])

    def model_of(self, lefts: Sequence[int], rights: Sequence[int]) -> Model:
        """From the merge loop's ids, the bytes and then the merges, to this convention's."""
        tokens = [bytes([byte]) for byte in self.convention.byte_order]
        specials = [token.encode() for token in self.special_tokens]
        first = (0, 256, 256 + len(lefts))[self.convention.id_order.index("specials")]
        if first > 256:
            table = TokenTable(b"", b"").appended(tokens).merged(lefts, rights).appended(specials)
        else:
            tokens[first:first] = specials
            ids = [*range(first), *range(first + len(specials), len(tokens) + len(lefts))]
            moved = ([ids[i] for i in side] for side in (lefts, rights))
            table = TokenTable(b"", b"").appended(tokens).merged(*moved)
        model = Model(
            specials=end_first({token: first + i for i, token in enumerate(self.special_tokens)}),
            pre_tokenizer=self.pre_tokenizer,
            table=table,
        )
        return model.with_document_tokens(self.bos, self.eos).with_template(self._template)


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
