"""Chooses the split from the training text, where the user has named neither a split nor a trainer.

GPT-2's split cuts a word at each combining mark. Indic and Southeast Asian scripts write vowels as
such marks, so their text would take about twice the tokens. `o200k` keeps marks in the word.
"""

import json
import string
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from tokenmill.corpus.excerpts import excerpts
from tokenmill.corpus.select import SelectRequest, first_filters
from tokenmill.corpus.splits import TRAIN
from tokenmill.runtime.resources import Runtime
from tokenmill.sources.cutter import Boundaries
from tokenmill.tokenizer.coder import Coder
from tokenmill.training.settings import TrainOptions

_MOST_MARKS = 0.01  # for each letter, under GPT-2's split
_ASCII, _ASCII_LETTERS = bytes(range(128)), string.ascii_letters.encode()


def with_chosen_split(
    training: TrainOptions, texts: Sequence[tuple[SelectRequest, float]], runtime: Runtime
) -> TrainOptions:
    """Each of `texts` comes with its share of the training text, as in a mixture."""
    if not training.chooses_split:
        return training
    boundaries = Boundaries.of(Coder(training.base))
    letters = marks = 0.0
    for request, share in texts:
        count = partial(_count, request, boundaries, runtime)
        question = f"letters {request.filters} {training.base.separator}"
        size, own_letters, own_marks = json.loads(
            request.corpora[TRAIN].remembered(question, count)
        )
        letters += share * own_letters / max(size, 1)
        marks += share * own_marks / max(size, 1)
    if marks <= _MOST_MARKS * letters:
        return training
    runtime.reporter.notice(
        "the split is o200k, which keeps this text's vowel signs and other combining marks in "
        "their words; --split chooses another"
    )
    return replace(training, split="o200k")


def _count(request: SelectRequest, boundaries: Boundaries, runtime: Runtime) -> bytes:
    """The sample's bytes, letters and marks, as JSON."""
    corpus, filters = request.corpora[TRAIN], list(first_filters(request))
    sample = b"".join(excerpts(corpus, filters, boundaries, runtime))
    return json.dumps([len(sample), *_letters_and_marks(sample)]).encode()


def _letters_and_marks(text: bytes) -> tuple[int, int]:
    letters, marks = len(text) - len(text.translate(None, _ASCII_LETTERS)), 0
    for character, count in Counter(text.translate(None, _ASCII).decode(errors="ignore")).items():
        category = unicodedata.category(character)
        if category.startswith("L"):
            letters += count
        # A variation selector is a mark too, but it follows an emoji, and is in no word.
        elif category.startswith("M") and not "\ufe00" <= character <= "\ufe0f":
            marks += count
    return letters, marks
