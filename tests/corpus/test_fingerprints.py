"""The kernel's fingerprints, against plain references."""

import random
from array import array
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st
from selection_support import altered, jaccard, runs, texts, words

from tokenmill import _kernel

PARTS = ["a", "B", "b", "ß", "SS", "É", "é", "7", "東", "の", "한", "-", "'", "。", "🙂", "\u0301"]
SPACES = [" ", " ", " ", "\n", "\u3000"]
TEXTS = st.lists(st.sampled_from(PARTS + SPACES), max_size=70).map("".join)


def fingerprints(*parts, passages=(None, None)):
    fingerprinter = _kernel.Fingerprinter(True, *passages)
    for part in parts:
        fingerprinter.add(part.encode())
    fingerprinter.end_document()
    digest, signature, item = fingerprinter.take()
    return digest, signature, array("I", item)[0]


def passages_of(*items):
    collector = _kernel.PassageCollector()
    for number, item in enumerate(items):
        collector.add(item.encode(), number, False)
    return collector.finish()


@given(TEXTS, st.lists(st.integers(0, 70), max_size=4))
def test_fingerprints_do_not_depend_on_where_a_text_is_cut(text, cuts):
    parts = [text[a:b] for a, b in pairwise([0, *sorted(cuts), 70])]
    passages = passages_of(text[10:])
    assert fingerprints(*parts, passages=passages) == fingerprints(text, passages=passages)


@given(TEXTS, st.integers(0, 70), st.sampled_from(["", *PARTS, *SPACES]), st.booleans())
def test_hashes_follow_the_stripped_text_and_signatures_its_shingles(text, at, part, replaces):
    def shingles(text):
        return runs(words(text), 5) or {tuple(words(text))}

    other = text[:at] + part + text[at + replaces :]
    (digest, signature, _), (other_digest, other_signature, _) = map(fingerprints, (text, other))
    assert (digest == other_digest) == (text.strip() == other.strip())
    assert (signature == other_signature) == (shingles(text) == shingles(other))
    assert any(signature) == bool(words(text))


@given(TEXTS, TEXTS, st.integers(0, 30), st.integers(30, 70), st.sampled_from(["", " ", "-"]))
def test_an_item_is_found_exactly_where_the_reference_finds_it(item, other, start, stop, hyphen):
    text = other + " " + item[start:stop].replace("-", hyphen).upper()
    wanted = set()
    for reading in (words(item), words(item, " ")):
        if len(reading) >= 13 or len(words(item)) >= 8:
            wanted |= runs(reading, min(len(reading), 13))
    held = {run for gap in ("", " ") for n in range(8, 14) for run in runs(words(text, gap), n)}
    found = fingerprints(text, passages=passages_of(item))[2]
    assert found == (0 if wanted & held else _kernel.NO_ITEM)


def test_signatures_estimate_the_similarity_of_short_and_long_texts():
    rng = random.Random(0)
    for length in (20, 200, 3000):
        errors = []
        for text in texts(40, length, length):
            copy = altered(text, rng.uniform(0.3, 0.95), rng)
            pairs = zip(fingerprints(text)[1], fingerprints(copy)[1], strict=True)
            errors.append(sum(a == b for a, b in pairs) / 128 - jaccard(text, copy))
        assert abs(sum(errors) / len(errors)) < 0.02
        assert max(map(abs, errors)) < 0.14


def test_a_text_that_repeats_one_shingle_has_that_shingles_signature():
    assert fingerprints("ha " * 50_000)[1] == fingerprints("ha " * 5)[1]
