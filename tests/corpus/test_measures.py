"""The kernel's measures of a text, against their definitions in plain Python."""

import random
import re
from array import array
from collections import Counter
from itertools import accumulate
from pathlib import Path

import pytest

from tokenmill import _kernel
from tokenmill.tokenizer.documents import Documents

WORDS = [
    "the",
    "The",
    "of",
    "with",
    "be",
    "a",
    "7",
    "#",
    "...",
    "…",
    ".",
    "-",
    "•",
    "é",
    "東",
    "🙂",
]
WORDS += [
    "?",
    "”",
    "。",
    "\u0301",
    "\u200b",
    "\0",
    "x" * 29,
    "x" * 16,
    "x" * 15,
    "7" * 70,
    "that",
    "\xc2",
    "ー",
]
GAPS = [" "] * 8 + ["", "", "\n", "\n", "\n\n", "\r\n", "\n \n", "\t", "\x1f"]
GAPS += ["\x85", "\xa0", "\u1680", "\u2028", "\u3000"]


def ratio(part, whole):
    return part / whole if whole else 0


def later_copies(things):
    return [thing for thing, count in Counter(things).items() for _ in range(count - 1)]


def reference(text):
    words = text.split()
    stripped = [line.strip() for line in text.split("\n")]
    lines = [line for line in stripped if line]
    paragraphs = [part for part in re.split("\n\n+", "\n".join(stripped).strip()) if part]

    def of_lines(test):
        return ratio(sum(map(test, lines)), len(lines))

    measures = {
        "chars": len(text),
        "words": len(words),
        "lines": len(lines),
        "mean_word_length": ratio(len("".join(words)), len(words)),
        "alphabetic_word_fraction": ratio(sum(any(map(str.isalpha, w)) for w in words), len(words)),
        "stop_words": len({"the", "be", "to", "of", "and", "that", "have", "with"} & {*words}),
        "hashes_per_word": ratio(text.count("#"), len(words)),
        "ellipses_per_word": ratio(text.count("...") + text.count("…"), len(words)),
        "newlines_per_word": ratio(text.count("\n"), len(words)),
        "bullet_line_fraction": of_lines(lambda line: line[0] in "•-"),
        "ellipsis_line_fraction": of_lines(lambda line: line.endswith(("...", "…"))),
        "punctuated_line_fraction": of_lines(lambda line: line[-1] in ".!?\"'…”’。！？।؟"),
        "short_line_fraction": of_lines(lambda line: len(line) <= 30),
    }
    for name, parts in (("line", lines), ("paragraph", paragraphs)):
        copies = later_copies(parts)
        chars = len("".join(copies).replace("\n", ""))
        measures[f"duplicate_{name}_fraction"] = ratio(len(copies), len(parts))
        measures[f"duplicate_{name}_char_fraction"] = ratio(chars, len(text))
    for n in range(2, 11):
        ngrams = [" ".join(words[i : i + n]) for i in range(len(words) - n + 1)]
        if n <= 4:
            top, count = (Counter(ngrams).most_common(1) or [("", 0)])[0]
            chars = len(top) * count if count > 1 else 0
            measures[f"top_{n}gram_char_fraction"] = ratio(chars, len(text))
        else:
            later = [i for i, ngram in enumerate(ngrams) if ngrams.index(ngram) < i]
            chars = sum(len(words[k]) for k in {i + k for i in later for k in range(n)})
            measures[f"duplicate_{n}gram_char_fraction"] = ratio(chars, len(text))
    return measures


def nasty_text(rng):
    words = rng.sample(WORDS, rng.choice([2, 5, len(WORDS)]))
    phrases = [
        "".join(rng.choice(words) + rng.choice(GAPS) for _ in range(rng.randrange(14)))
        for _ in range(4)
    ]
    text = "".join(rng.choices(phrases, k=rng.randrange(9)))
    return text[rng.randrange(2) : len(text) - rng.randrange(2)]


@pytest.mark.parametrize("separator", [b"", b"<|endoftext|>"])
def test_each_measure_equals_its_definition(separator):
    rng, names = random.Random(len(separator)), _kernel.TEXT_MEASURES
    texts = [*(nasty_text(rng) for _ in range(1000)), "the last one is not ended"]
    parts = [text.encode() + separator for text in texts[:-1]]
    data, ends = b"".join(parts) + texts[-1].encode(), array("Q", accumulate(map(len, parts)))
    documents = Documents(data, ends.tobytes(), separator=separator)
    expected = list(map(reference, texts[5:]))
    for wanted in (range(len(names)), *([number] for number in range(len(names)))):
        values = _kernel.measure_documents(documents, 5, len(expected), wanted).cast("d").tolist()
        assert values == [measures[names[k]] for k in wanted for measures in expected]
    assert all(len({measures[name] for measures in expected}) > 3 for name in names)


def test_the_manual_defines_every_measure():
    manual = (Path(__file__).parents[2] / "docs/selection.md").read_text()
    for name in _kernel.TEXT_MEASURES:
        assert f"`text.{re.sub('[0-9]+', 'N', name)}`" in manual
