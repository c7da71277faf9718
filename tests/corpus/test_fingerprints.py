"""The kernel's fingerprints, against plain references."""

import random
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given
from hypothesis import strategies as st
from selection_support import VOCABULARY, runs, words

from tokenmill import _kernel
from tokenmill.tokenizer.documents import Documents

pytestmark = pytest.mark.newest_only

PARTS = ["a", "B", "b", "ß", "SS", "É", "é", "e\u0301", "7", "東", "の", "한", "ก", "กี"]
PARTS += ["-", "+", "'", "’", ",", "!", "。", "🙂"]
SPACES = [" ", " ", " ", "\n", "\u3000"]
PIECES = st.lists(st.sampled_from(PARTS + SPACES), max_size=60)


def fingerprints(*parts):
    """The hash, the bands and the sample."""
    with TemporaryDirectory() as folder:
        paths = [Path(folder, name) for name in "abc"]
        for path in paths:
            path.touch()
        fingerprinter = _kernel.Fingerprinter(*map(bytes, paths))
        for part in parts:
            fingerprinter.add(part.encode())
        fingerprinter.end_document(0)
        return [path.read_bytes() for path in paths]


def holds(text, item):
    collector = _kernel.PassageCollector(1000)
    collector.add(item.encode(), 7, False)
    mask, items = _kernel.find_items(Documents.of([text.encode()]), b"\0", *collector.finish())
    assert items == [7] * mask[0]
    return bool(items)


@given(PIECES.map("".join), st.lists(st.integers(0, 120), max_size=4))
def test_fingerprints_do_not_depend_on_where_a_text_is_cut(text, cuts):
    parts = [text[a:b] for a, b in pairwise([0, *sorted(cuts), 120])]
    assert fingerprints(*parts) == fingerprints(text)


@given(PIECES, st.integers(0, 60), st.sampled_from(["", *PARTS, *SPACES]), st.booleans())
def test_hashes_follow_the_stripped_text_and_signatures_its_shingles(pieces, at, part, replaces):
    def shingles(text):
        return runs(words(text), 5) or {tuple(words(text))}

    text, other = "".join(pieces), "".join([*pieces[:at], part, *pieces[at + replaces :]])
    (digest, *signature), (other_digest, *other_signature) = map(fingerprints, (text, other))
    assert (digest == other_digest) == (text.strip() == other.strip())
    assert (signature == other_signature) == (shingles(text) == shingles(other))
    assert any(signature[0]) == bool(words(text))


def test_an_item_is_found_exactly_where_the_reference_finds_it():
    rng, found = random.Random(0), 0
    for _ in range(1000):
        pieces = [w + rng.choice([" ", " ", ", ", "-"]) for w in rng.sample(VOCABULARY, 20)]
        item = "".join(pieces[: rng.randrange(5, 21)])
        part = "".join(pieces[rng.choice([0, 0, 1, 4]) : rng.randrange(8, 21)])
        text = f"Before {part.replace('-', rng.choice(['', ' ', '-'])).upper()} after"
        wanted = set()
        for reading in (words(item, ""), words(item, " ")):
            if len(reading) >= 13 or len(words(item, "")) >= 8:
                wanted |= runs(reading, min(len(reading), 13))
        held = {r for gap in ("", " ") for n in range(8, 14) for r in runs(words(text, gap), n)}
        assert holds(text, item) == bool(wanted & held)
        found += bool(wanted & held)
    assert 200 < found < 800


def test_a_text_that_repeats_one_shingle_has_that_shingles_signature():
    assert fingerprints("ha " * 50_000)[1:] == fingerprints("ha " * 5)[1:]


def test_a_fingerprint_that_cannot_be_written_is_the_systems_error(tmp_path):
    with pytest.raises(FileNotFoundError):
        _kernel.Fingerprinter(bytes(tmp_path / "gone")).end_document(0)
