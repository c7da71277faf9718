"""The kernel against the plain reference, and both against known answers."""

import hashlib
import json
import random
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st
from support import EOT, documents, hf_encoder

from tokenmill import Tokenizer, _kernel
from tokenmill.runtime.resources import Runtime
from tokenmill.tokenizer import reference
from tokenmill.tokenizer.coder import Coder
from tokenmill.tokenizer.dialects import WHOLE_TEXT
from tokenmill.tokenizer.documents import Documents
from tokenmill.tokenizer.model import Model
from tokenmill.tokenizer.pretokenizers import PATTERNS, PreTokenizer
from tokenmill.training.record import merges_digest
from tokenmill.training.reference import train as reference_train
from tokenmill.training.settings import TrainOptions
from tokenmill.training.trainer import train_on_mapping

pytestmark = pytest.mark.newest_only

ROOT = Path(__file__).parents[2]
BACKENDS = range(len(_kernel.backends()))
COMMON = [
    *"aAbsStdmlLvre12 \n\r\t'/.(",
    "  ",
    "    ",
    "'s",
    "'ll",
    "'RE",
    " the",
    "123",
    "\0",
    "\x1c",
]
RARE = [*"\u200b\u3040\u3099\u30fbあ\u9fa6éÉжЖǅʰ中ſ\u0301\u00a0\u0085\u2003٣²—🙂\u088f\ua7ce"]
SPECIALS = ["<a>", "<a><a>", "a><", EOT]

fragments = st.sampled_from(COMMON * 3 + RARE + SPECIALS + ["<", ">"])
texts = st.lists(fragments, max_size=120).map("".join)


def kernel_pieces(text, split, backend):
    splitter = _kernel.Splitter(_kernel.Pattern[split.replace(".", "")], [], backend)
    counter = _kernel.Counter()
    counter.add_text(splitter, _kernel.Text(text.encode()))
    return dict(_kernel.unpack_words(counter.drain(1, 1)[0]))


def regex_pieces(text, split):
    return Counter(piece.encode() for piece in PreTokenizer.named(split).pre_tokens(text))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("split", PATTERNS)
def test_each_split_equals_its_regex_in_short_rows(split, backend):
    rng = random.Random(1)
    rows = []
    for _ in range(3000):
        alphabet = rng.sample(COMMON, rng.randint(2, 8)) * 4 + rng.sample(RARE, rng.randint(0, 3))
        rows.append("".join(rng.choices(alphabet, k=rng.randint(0, 50))))
    block, counter = Documents.of([row.encode() for row in rows]), _kernel.Counter()
    splitter = _kernel.Splitter(_kernel.Pattern[split.replace(".", "")], [], backend)
    counter.add_text(splitter, block.for_kernel())
    expected = Counter()
    for row in rows:
        expected.update(regex_pieces(row, split))
    assert dict(_kernel.unpack_words(counter.drain(1, 1)[0])) == expected


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("split", PATTERNS)
def test_each_split_equals_its_regex(split, backend):
    rng = random.Random(0)
    for _ in range(600):
        alphabet = rng.sample(COMMON, rng.randint(2, 12)) * 4 + rng.sample(RARE, rng.randint(0, 4))
        text = "".join(rng.choices(alphabet, k=rng.randint(1, 200)))
        assert kernel_pieces(text, split, backend) == regex_pieces(text, split), repr(text)


@pytest.mark.parametrize("split", PATTERNS)
def test_each_split_equals_its_regex_at_every_alignment(split):
    tricky = "We'LL it's's 12345 \n \n  x.\n/\n/y  \u00a0z 中A中aB —é'ſ \r\n\t(a"
    for backend in BACKENDS:
        for shift in range(130):
            text = "x" * shift + tricky * 3
            assert kernel_pieces(text, split, backend) == regex_pieces(text, split)


@pytest.mark.slow
def test_every_code_point_is_classed_as_hf_classes_it(tmp_path):
    if hasattr(tokenizers.Tokenizer, "compile"):
        pytest.skip("the generator needs tokenizers 0.23")
    subprocess.run([sys.executable, ROOT / "tools/unicode_table.py", tmp_path], check=True)
    for name in ("unicode_table.inc", "normal_forms.inc"):
        assert (tmp_path / name).read_bytes() == (ROOT / "src/kernel/split" / name).read_bytes()


@pytest.fixture(scope="module")
def every_code_point():
    return [chr(code) for code in range(0x110000) if not 0xD800 <= code <= 0xDFFF]


@pytest.mark.slow
@pytest.mark.parametrize("split", [name for name in PATTERNS if name != "none"])
def test_each_split_equals_its_regex_across_unicode(split, every_code_point):
    """Past U+FFFF all read one table, so only the split with the most classes reads more."""
    whole = 0x33000 if split == "o200k" else 0x10000  # later planes are nearly empty
    chars = every_code_point[:whole] + every_code_point[whole::61]
    text = "".join(f"a{char}A{char}1{char}!" for char in chars)
    expected = regex_pieces(text, split)
    for backend in BACKENDS:
        assert kernel_pieces(text, split, backend) == expected


@pytest.mark.parametrize("char", "\u088f\ua7ce")
def test_letters_newer_than_unicode_16_are_not_letters(char):
    assert PreTokenizer.named("gpt2").pre_tokens(f"a{char}b") == ["a", char, "b"]
    assert len(kernel_pieces(f"a{char}b", "gpt2", 0)) == 3


@pytest.mark.parametrize(
    "bad", ["ff", "80", "c080", "d0", "d08080", "e4b8", "e580", "e5808080", "eda080", "f4908080"]
)
@pytest.mark.parametrize("split", PATTERNS)
def test_bad_utf8_is_found_at_every_offset(split, bad):
    for backend in BACKENDS:
        splitter = _kernel.Splitter(_kernel.Pattern[split.replace(".", "")], [], backend)
        for at in range(150):
            text = (b"ab " * 50)[:at] + bytes.fromhex(bad) + (b"ab " * 50)[at:]
            with pytest.raises(_kernel.InvalidUtf8):
                _kernel.Counter().add_text(splitter, _kernel.Text(text))


words = (
    st.integers(1, 4)
    .flatmap(lambda n: st.text("abc\0"[:n], min_size=1, max_size=40))
    .map(str.encode)
)
counts = st.dictionaries(
    words, st.sampled_from([1, 1, 2, 3, 7, 1000, 10**6, 2**33]), min_size=1, max_size=25
)


@settings(max_examples=400)
@given(
    counts,
    st.sampled_from(["cs336", "hf", "nanochat"]),
    st.integers(0, 60),
    st.sampled_from([1, 1, 3]),
    st.sampled_from([None, None, 3, 8]),
)
def test_merges_equal_the_reference(counts, like, merges, min_frequency, longest):
    training = TrainOptions(
        256 + merges,
        special_token=(),
        like=like,
        min_frequency=min_frequency,
        max_token_length=longest,
    )
    trained = train_on_mapping(counts, training, Runtime(Path()))
    assert list(zip(trained.model.merges, trained.counts, strict=True)) == list(
        reference_train(counts, training)
    )


@pytest.fixture(scope="module", params=[*PATTERNS, r"\w+(?=\s)|\d"])
def model(request):
    split = (
        PreTokenizer.named(request.param)
        if request.param in PATTERNS
        else PreTokenizer.from_pattern(request.param)
    )
    text = "".join(random.Random(1).choices(COMMON * 3 + RARE, k=3000))
    training = TrainOptions(
        500, special_token=tuple(SPECIALS), split_pattern=split.pattern or WHOLE_TEXT
    )
    return train_on_mapping(
        Counter(map(str.encode, split.pre_tokens(text))), training, Runtime(Path())
    ).model


@settings(max_examples=60)
@given(texts)
def test_ids_equal_the_reference_and_decode_back(model, text):
    coder = Coder(model)
    ids = coder.encode(text)
    assert ids == reference.encode(text, model) == coder.encode(text)
    assert coder.decode(ids) == text.encode()


@settings(max_examples=60)
@given(texts)
def test_no_cut_changes_an_id(model, text):
    coder, data = Coder(model), text.encode()
    finders = coder.splitter.find_cut, coder.splitter.find_break
    for cut in {find(data, start, len(data)) for start in range(len(data)) for find in finders} - {
        None
    }:
        assert coder.encode(data[:cut].decode()) + coder.encode(
            data[cut:].decode()
        ) == coder.encode(text)


@given(st.text("ab", max_size=700), st.randoms())
def test_merges_in_any_order_of_rank_equal_the_reference(text, rng):
    model = Tokenizer.from_counts({b"aabbabaaabbbabab": 1, b"aaaabbbb": 2}, 269, [])
    merges = rng.sample(model.merges, len(model.merges))
    shuffled = Model(model.vocab, merges)
    assert Coder(shuffled).encode(text) == reference.encode(text, shuffled)


@pytest.mark.filterwarnings("ignore:the (pairs ran out|longest token)")
@pytest.mark.parametrize("letters", ["0123456789", "a", " ", "ab", "中文字词句"])
def test_a_huge_pre_token_is_merged_as_hf_merges_it(tmp_path, letters):
    text = "".join(random.Random(0).choices(letters, k=50_000))
    (tmp_path / "a.txt").write_text(text[:20_001] + EOT, encoding="utf-8")
    tokenizer = Tokenizer.train([tmp_path / "a.txt"], 700)
    tokenizer.save(tmp_path / "saved")
    assert tokenizer.encode(text) == hf_encoder(tmp_path / "saved/tokenizer.json")(text)


def test_merges_are_the_same_on_both_sides_of_the_16_bit_limit():
    rng = random.Random(0)
    words = _kernel.pack_words([(rng.randbytes(6), rng.randint(1, 9)) for _ in range(20_000)])
    narrow, wide = (
        _kernel.train(
            [words], merges, _kernel.Ties.greatest_bytes, range(256), 1, 99, 1 << 30, print
        )
        for merges in (65_535 - 256, 65_535)
    )
    assert len(wide[0]) == 65_535
    assert list(narrow) == [column[: 65_535 - 256] for column in wide]


def test_a_cache_that_keeps_filling_up_changes_no_id():
    rng = random.Random(2)
    text = "".join(
        " " + "".join(rng.choices("abcdef", k=rng.randint(1, 30))) for _ in range(20_000)
    )
    model = train_on_mapping(
        Counter(text.encode().split()), TrainOptions(300), Runtime(Path())
    ).model
    assert Coder(model, cache_bytes=0).encode(text) == Coder(model).encode(text)


@pytest.mark.parametrize("count", [2**31, 2**32 + 1])
def test_counts_have_64_bits(count):
    assert Tokenizer.from_counts({b" the": count, b" of": 5}, 257, []).merges == [(b"t", b"h")]


@pytest.mark.parametrize(
    ("like", "first"),
    [
        ("cs336", (b"y", b"z")),
        ("hf", (b"!", b"?")),
        ("nanochat", (b" ", b"a")),
        ("minbpe", (b"m", b"n")),
    ],
)
def test_each_tie_rule(tmp_path, like, first):
    (tmp_path / "t.txt").write_text("mn ab!?yz")
    assert Tokenizer.train(tmp_path / "t.txt", 258, like=like, split="gpt2").merges == [first]


@pytest.mark.parametrize("size", [257, 258, 600])
def test_the_digest_of_merges_is_of_their_lines_in_hex(size):
    tokenizer = Tokenizer.train_from_iterator(documents(50), size)
    lines = "".join(f"{left.hex()} {right.hex()}\n" for left, right in tokenizer.merges)
    assert merges_digest(tokenizer._coder.model) == hashlib.sha256(lines.encode()).hexdigest()


def test_the_tinystories_answer(corpora):
    counts = json.loads(corpora("tinystories-train-counts.json").read_bytes())
    tokenizer = Tokenizer.from_counts(
        {word.encode(): n for word, n in counts.items()}, 10_000, [EOT]
    )
    assert (
        merges_digest(tokenizer._coder.model)
        == "604bf5d310c3e56db7b565ffabb68f77b34cfe816668165ab5837af9f62bd221"
    )
    assert sum(len(tokenizer.encode(word)) * n for word, n in counts.items()) == 538_511_648


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("threads", range(1, 9))
@pytest.mark.usefixtures("many_cpus")
def test_training_on_a_file_equals_the_reference_on_any_threads(tmp_path, threads):
    texts = documents(120)
    (tmp_path / "t.txt").write_bytes(EOT.join(texts).encode())
    counts = sum((regex_pieces(text, "gpt2") for text in texts), Counter())
    expected = [merge for merge, _ in reference_train(counts, TrainOptions(300))]
    assert Tokenizer.train(tmp_path / "t.txt", 300, threads=threads).merges == expected
