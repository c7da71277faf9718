"""Every family of tokenizer.json, in small: the kernel, the reference and HF give the same ids."""

import json
import random
from array import array
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import pytest
import tokenizers
from families import BOS, END, FAMILIES, IS_OLD_HF, nasty, write_family
from support import hf_encoder

from tokenmill import InputError, Tokenizer, _kernel
from tokenmill.runtime.resources import Runtime
from tokenmill.tokenizer import reference
from tokenmill.tokenizer.coder import Coder
from tokenmill.tokenizer.disagreements import disagreements
from tokenmill.tokenizer.documents import Documents
from tokenmill.tokenizer.formats import hf
from tokenmill.tokenizer.loader import load
from tokenmill.tokenizer.normalizers import Normalizer
from tokenmill.tokenizer.saved_files import save
from tokenmill.verify.scan import walker_for

TEXTS = [nasty(seed) for seed in range(1000, 1200)]
needs_old_hf = pytest.mark.skipif(not IS_OLD_HF, reason="needs tokenizers 0.x")


@pytest.fixture(scope="module", params=FAMILIES)
def path(request, tmp_path_factory):
    return write_family(request.param, tmp_path_factory.mktemp("family") / request.param)


@pytest.fixture
def judge(path):
    if path.parent.name == "falcon" and not IS_OLD_HF:
        pytest.skip("tokenizers 1.x cannot load Digits after ByteLevel")
    return hf_encoder(path)


@pytest.fixture(scope="module")
def model(path):
    return load(path)


def as_stream(text, continues=False):
    """The encoder finds where such a text's documents end."""
    return Documents(text, continues=continues, parses_specials=True)


def ids_of(encoding):
    return encoding.ids.cast("H").tolist()


def test_the_ids_are_hfs(model, judge):
    coder = Coder(model)
    for text in TEXTS:
        assert coder.encode(text) == reference.encode(text, model) == judge(text), repr(text)
        assert coder.encode(text, special=False) == reference.encode(text, model, special=False)


def test_only_made_up_families_need_the_regex_module(path, model):
    is_made_up = path.parent.name in ("kimi", "stages", "metaspace-digits")
    assert (model.pre_tokenizer.name == "custom") == is_made_up


@needs_old_hf
def test_special_tokens_as_text_offsets_and_decoding_are_hfs(path):
    ours, judge = Tokenizer.load(path), tokenizers.Tokenizer.from_file(str(path))
    for special in (True, False):
        judge.encode_special_tokens = not special
        for text in TEXTS:
            theirs = judge.encode(text, add_special_tokens=False)
            assert ours.encode_with_offsets(text, special) == (theirs.ids, theirs.offsets), text
            if path.parent.name not in ("llama2-normalized", "nfkc"):  # HF normalises their tokens
                assert ours.decode(theirs.ids) == judge.decode(theirs.ids, False)


def test_no_cut_changes_an_id(model):
    coder, cuts = Coder(model), 0
    for text in TEXTS[:100]:
        data, splitter = text.encode(), coder.splitter
        whole = ids_of(coder.encode_block(as_stream(data)))
        for cut in {splitter.find_cut(data, at, len(data)) for at in range(len(data))} - {None}:
            continues = splitter.find_break(data, cut, cut + 1) is None
            parts = as_stream(data[:cut]), as_stream(data[cut:], continues=continues)
            assert [i for part in parts for i in ids_of(coder.encode_block(part))] == whole, text
            cuts += 1
    assert cuts > (300 if model.pre_tokenizer.name != "custom" else 0)


def test_a_long_text_whole_streamed_and_in_a_batch(path, judge):
    ours, text = Tokenizer.load(path), "".join(TEXTS)
    assert ours.encode(text) == judge(text)
    assert list(ours.encode_iterable(TEXTS)) == ours.encode(text)
    assert ours.encode_batch(TEXTS) == [ours.encode(text) for text in TEXTS]


@pytest.mark.parametrize("bos", [None, BOS, END])
@pytest.mark.parametrize("as_rows", [False, True])
def test_documents_are_encoded_one_by_one_and_again(model, bos, as_rows):
    if bos == END and END not in model.specials:
        bos = model.separator
    coder, end = Coder(model.with_document_tokens(bos, None)), model.separator
    texts = [text if as_rows else text.replace("<", "(").replace("> ", "") for text in TEXTS]
    texts = [text + "b" * (not as_rows) + "." for text in texts] + [""]
    rows = [text.encode() for text in texts]
    block = Documents.of(rows) if as_rows else as_stream(end.encode().join([*rows, b""]))
    opening = [model.specials[bos]] if bos else []
    alone = [coder.encode(text, special=not as_rows) for text in texts]

    encoding = coder.encode_block(block)
    assert ids_of(encoding) == [i for ids in alone for i in (*opening, *ids, model.end_of_text)]
    assert len(encoding.document_ends) == 8 * len(texts)
    decoded = list(map(coder.decode, alone))
    assert encoding.changed == [at for at, row in enumerate(rows) if decoded[at] != row]
    assert not (encoding.changed and model.round_trips)
    assert (encoding.decoded is block) or not model.round_trips

    again, text = coder.read_back(encoding.ids, 2, as_rows=as_rows)
    assert coder.encode_again(text) == encoding.ids
    assert again.text == encoding.decoded.text
    assert again.ends == encoding.decoded.ends or (encoding.decoded is block and not as_rows)
    restored = coder.decode_block(encoding.ids, 2, as_rows=as_rows, continues=False, restores=True)
    assert restored.text == (b"" if as_rows else end.encode()).join([*decoded, b""])


@pytest.mark.parametrize("name", ["pythia", "llama2"])
def test_encoding_again_finds_a_token_that_is_spelled_out(tmp_path, name):
    coder = Coder(model := load(write_family(name, tmp_path)))
    for token in (BOS, "ab"):
        ids = array("H", [model.ids[bytes([byte])] for byte in token.encode()])
        assert coder.encode_again(coder.read_back(ids, 2)[1]).tobytes() != ids.tobytes()


@pytest.mark.usefixtures("judge")
@pytest.mark.parametrize("as_rows", [False, True])
@pytest.mark.newest_only
def test_the_walk_with_hf_passes_just_what_encoding_again_does(path, model, tmp_path, as_rows):
    (tmp_path / "words.json").write_text(hf.for_reference(path.read_bytes(), "merging"))
    judge, coder, rng = hf_encoder(tmp_path / "words.json"), Coder(model), random.Random(0)

    def passes_the_walk(ids, text):
        if not (found := walker_for(model, Runtime(scratch=Path())).walk(*text, ids)):
            return False
        listed, gaps = array("H", found[1]), [-1, *array("Q", found[2])]
        words = [listed[after + 1 : gap] for after, gap in pairwise(gaps)]
        return all(judge(coder.spell(word, 2).decode()) == list(word) for word in words)

    outcomes = set()
    for text in TEXTS[:60]:
        block = Documents.of([text.encode()]) if as_rows else as_stream(text.encode())
        right = array("H", coder.encode_block(block).ids.tobytes())
        at = rng.randrange(len(right) or 1)
        in_bytes = [model.ids.get(bytes([byte]), 0) for byte in coder.spell(right[at : at + 1], 2)]
        for change in (right[at : at + 1], in_bytes, [rng.choice(list(model.vocab))], []):
            ids = right[:at] + array("H", change) + right[at + 1 :]
            with suppress(_kernel.InvalidUtf8, UnicodeDecodeError, InputError):
                again = coder.read_back(ids, 2, as_rows=as_rows)[1]
                outcomes.add(is_same := coder.encode_again(again).tobytes() == ids.tobytes())
                assert passes_the_walk(ids, again) == is_same, (text, ids)
    assert outcomes == {False, True}


@pytest.mark.usefixtures("judge")
def test_the_original_is_kept_and_our_own_file_means_the_same(path, model, tmp_path):
    save(model, tmp_path / "kept")
    assert (tmp_path / "kept/tokenizer.json").read_bytes() == path.read_bytes()
    assert load(tmp_path / "kept").specials == model.specials
    save(own := replace(model, original=None), tmp_path / "own")
    assert load(tmp_path / "own") == own
    text = "".join(TEXTS[:40])
    assert hf_encoder(tmp_path / "own/tokenizer.json")(text) == Coder(model).encode(text)
    assert [*disagreements(tmp_path / "kept"), *disagreements(tmp_path / "own")] == []


@pytest.mark.usefixtures("judge")
def test_what_is_appended_is_saved_into_the_original(path, model, tmp_path):
    q, z = model.ids[b"s"], model.ids[b"A"]
    longer = (
        model.extended([], [q, model.size], [z, model.size]) if b"sA" not in model.ids else model
    )
    for at, changed in enumerate([model.with_specials(["<new>"]), longer.with_specials(["<new>"])]):
        save(changed, folder := tmp_path / str(at))
        text = "sAsA<new>" + "".join(TEXTS[:40])
        ids = Coder(changed).encode(text)
        assert (
            hf_encoder(folder / "tokenizer.json")(text) == ids == Coder(load(folder)).encode(text)
        )
        assert load(folder).separator == model.separator
        assert list(disagreements(folder)) == []
        kept = json.loads((folder / "tokenizer.json").read_bytes())
        assert kept["normalizer"] == json.loads(path.read_bytes())["normalizer"]


@pytest.mark.usefixtures("judge")
def test_a_file_that_hf_saved_again_gives_the_same_ids(path, model, tmp_path):
    tokenizers.Tokenizer.from_file(str(path)).save(str(tmp_path / "again.json"))
    text = "".join(TEXTS[:40])
    assert Coder(load(tmp_path / "again.json")).encode(text) == Coder(model).encode(text)


@pytest.mark.parametrize("form", ["NFC", "NFKC", "NFD", "NFKD"])
def test_the_normal_forms(form):
    known = [chr(code) for code in range(0x3400) if _kernel.normalization_knows(code)]
    known += "한하\U0001d400\U0001d15e\U00011935\U00011930\u1dfa\u0897\ufb2c中"
    marks, rng = [c for c in known if "\u0300" <= c <= "\u0345"], random.Random(0)
    text = "".join(rng.choice(rng.choice([known, known, marks, "ae>ж"])) for _ in range(30_000))
    if IS_OLD_HF:
        text += "".join(map(chr, [*range(0xD800), *range(0xE000, 0x30000)]))
        expected = getattr(tokenizers.normalizers, form)().normalize_str(text)
        assert Normalizer(form).in_form(text[:20_000])[:-9] in expected
    else:
        expected = Normalizer(form).in_form(text)
    splitter = _kernel.Splitter(_kernel.Pattern.none, [], 0, Normalizer(form).compiled())
    assert splitter.prepared(_kernel.Text(text.encode()))[0] == expected.encode()
