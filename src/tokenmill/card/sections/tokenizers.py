"""Where each tokenizer came from, and what it does."""

from collections.abc import Iterator
from itertools import islice

from tokenmill.card.markdown import bullets, code, percent, text
from tokenmill.card.sections.facts import Facts
from tokenmill.training.record import TokenizerRecord
from tokenmill.units import counted, format_size, printable

_LISTED_SPECIALS = 12
_MAY_DIFFER = "so the merges may differ from those of the whole text"
# For each training option, its default and what another value means.
_OPTIONS: dict[str, tuple[object, str]] = {
    "min_frequency": (1, "No pair was merged that occurs fewer than {} times"),
    "max_token_length": (None, "No token is longer than {} bytes"),
    "min_word_count": (
        1,
        f"Pre-tokens that occur fewer than {{}} times were left out of training, {_MAY_DIFFER}",
    ),
    "train_sample": (1, f"Trained on a seeded sample of {{}} of the documents, {_MAY_DIFFER}"),
    "superword_from": (None, "Past {} entries, merges may cross words (SuperBPE)"),
}
_STATED_ELSEWHERE = {"vocab_size", "like", "extend", "tokenizer_train"}


def tokenizers(facts: Facts) -> Iterator[str]:
    listed = facts.manifest.tokenizers
    yield "## Tokenizer" if len(listed) == 1 else "## Tokenizers"
    for folder, tokenizer in listed.items():
        if len(listed) > 1:
            yield f"### {code(folder)}"
        yield _origin(facts, folder, tokenizer)
        yield bullets(
            [
                *_vocabulary(tokenizer),
                _special_tokens(tokenizer, facts.end_of_text(folder)),
                _split(tokenizer, facts.manifest.unicode_version),
                *_changes(facts, folder, tokenizer),
                *_options(tokenizer),
                f"SHA-256 of the merges: {code(tokenizer.merges_digest)}",
            ]
        )


def _origin(facts: Facts, folder: str, tokenizer: TokenizerRecord) -> str:
    kind = "Byte-level BPE" if tokenizer.changes is None else "BPE"
    owner, training = folder.rpartition("/")[2], tokenizer.training
    if training is None:
        origin = f"{kind}, not trained here but taken from {code(tokenizer.origin or 'a file')}."
    else:
        source = f"the training split of {code(owner)}"
        if training.get("tokenizer_train"):
            source = "sources that the recipe names for it (`tokenizer_train`)"
        elif facts.manifest.parts_of(owner):
            source = f"the parts of {code(owner)}, weighted by their shares"
        if tokenizer.extension:
            base = code(tokenizer.origin or training.get("extend") or "a file")
            origin = f"{kind}, taken from {base} and trained further on {source}."
        else:
            rule = code(training.get("like"))
            origin = f"{kind}, trained on {source}, with the {rule} rule for ties and ids."
    users = {name: None for name, _, array in facts.manifest.arrays() if array.tokenizer == folder}
    if len(users) > 1:
        origin += f" It is shared by {', '.join(map(code, users))}, so their ids mean the same."
    return origin


def _vocabulary(tokenizer: TokenizerRecord) -> Iterator[str]:
    line = (
        f"Vocabulary: {tokenizer.vocab_size:,} entries, with {counted(tokenizer.merges, 'merge')}"
    )
    asked = (tokenizer.training or {}).get("vocab_size")
    if isinstance(asked, int) and asked > tokenizer.vocab_size:
        line += f" ({asked:,} entries were asked for, but the pairs to merge ran out)"
    yield line
    if extension := tokenizer.extension:
        saved = 1 - extension.tokens_after / max(extension.tokens_before, 1)
        yield (
            f"Extension: the first {extension.old_size:,} ids are unchanged, and a model needs new "
            f"embeddings for the other {tokenizer.vocab_size - extension.old_size:,}. They take "
            f"{format_size(extension.text_bytes)} of training text from "
            f"{extension.tokens_before:,} tokens to {extension.tokens_after:,} "
            f"({percent(saved)} fewer)"
        )


def _special_tokens(tokenizer: TokenizerRecord, end_of_text: str | None) -> str:
    specials = tokenizer.special_tokens
    if not specials:
        return "Special tokens: none, so only the offsets tell documents apart"
    opening = tokenizer.opening_tokens
    first = dict.fromkeys(filter(None, [end_of_text, *opening, *specials]))

    def described(token: str) -> str:
        roles = ", end-of-text" * (token == end_of_text) + ", BOS" * (token in opening)
        return f"{code(printable(token))} (id {specials[token]}{roles})"

    more = len(specials) - _LISTED_SPECIALS
    listed = ", ".join(map(described, islice(first, _LISTED_SPECIALS)))
    return f"Special tokens: {listed}" + f" and {more:,} more" * (more > 0)


def _split(tokenizer: TokenizerRecord, unicode_version: str) -> str:
    if tokenizer.split_pattern is None:
        return "Split: none, so a token may span words"
    return (
        f"Split: {text(tokenizer.split)}, {code(printable(tokenizer.split_pattern))}, with the "
        f"character classes of Unicode {text(unicode_version)}"
    )


def _changes(facts: Facts, folder: str, tokenizer: TokenizerRecord) -> Iterator[str]:
    if tokenizer.changes:
        version = tokenizer.normalizer_unicode_version
        arrays = (array for *_, array in facts.manifest.arrays() if array.tokenizer == folder)
        changed = counted(sum(array.changed for array in arrays), "document")
        yield (
            f"**Its ids do not always decode to the very text:** "
            f"{'; '.join(map(text, tokenizer.changes))}"
            + (f" (normalised as in Unicode {text(version)})" if version else "")
            + f". This touched {changed} of the sources"
        )


def _options(tokenizer: TokenizerRecord) -> Iterator[str]:
    for key, value in (tokenizer.training or {}).items():
        if key in _OPTIONS and isinstance(value, int | float):
            default, sentence = _OPTIONS[key]
            if value != default:
                shown = f"{value * 100:g}%" if key == "train_sample" else f"{value:,}"
                yield f"{sentence.format(shown)} (`{key}`)"
        elif key not in _STATED_ELSEWHERE and value is not None:
            yield f"Trained with {code(f'{key} = {value!r}')}"
