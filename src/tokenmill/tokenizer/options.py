"""The options that training a tokenizer and loading one have in common."""

from pathlib import Path

from tokenmill.errors import InputError
from tokenmill.options import group, option
from tokenmill.tokenizer.dialects import pre_tokenizer_from
from tokenmill.tokenizer.model import END_OF_TEXT
from tokenmill.tokenizer.pretokenizers import PATTERNS, PreTokenizer


@group("tokenizer")
class TokenizerOptions:
    special_token: tuple[str, ...] | None = option(
        default=None,
        help=f"a token that is matched whole (in training, default: {END_OF_TEXT})",
        metavar="TEXT",
        kw_only=True,
    )
    split: str | None = option(
        default=None,
        help="the pre-tokenizer (in training, default: gpt2, or o200k for scripts like Hindi's)",
        choices=PATTERNS,
        kw_only=True,
    )
    split_pattern: str | None = option(
        default=None,
        help="a pre-tokenizer of your own, which is slower than a named one",
        metavar="REGEX",
        kw_only=True,
    )
    bos: str | None = option(
        default=None,
        help="the special token that opens each document, or none (default: the tokenizer's own)",
        metavar="TOKEN",
        is_automatic=True,
        kw_only=True,
    )
    eos: str | None = option(
        default=None,
        help="the special token that ends each document, in place of the tokenizer's own",
        metavar="TOKEN",
        is_automatic=True,
        kw_only=True,
    )
    chat_template: str | None = option(
        default=None,
        help="a file of Jinja, or chatml, that renders conversations (default: the "
        "tokenizer's own); a trained tokenizer gets it, and its control tokens",
        metavar="FILE|chatml",
        example="chatml",
        kw_only=True,
    )

    def __post_init__(self) -> None:
        self.given_pre_tokenizer()

    def given_template(self, folder: Path) -> str | None:
        """A relative path starts at `folder`."""
        if self.chat_template is None:
            return None
        from tokenmill.tokenizer.chat_template import read_template

        return read_template(self.chat_template, folder)

    def given_pre_tokenizer(self) -> PreTokenizer | None:
        if self.split_pattern is None:
            return None if self.split is None else PreTokenizer.named(self.split)
        if self.split is not None:
            raise InputError("give --split or --split-pattern, not both")
        return pre_tokenizer_from(self.split_pattern)
