"""The calls of `Tokenizer` for batches and for texts in memory, and what they refuse."""

import os
import signal
import threading

import numpy as np
import pytest
from support import EOT, documents

from tokenmill import InputError, Tokenizer

TEXTS = list(documents(300))


@pytest.fixture(scope="module")
def tokenizer():
    return Tokenizer.train_from_iterator(iter(TEXTS), 400, progress=False)


def test_texts_in_memory_train_as_a_file_of_them_does(tokenizer, tmp_path):
    (tmp_path / "a.txt").write_bytes(EOT.join(TEXTS).encode())
    assert Tokenizer.train(tmp_path / "a.txt", 400, progress=False).merges == tokenizer.merges


def test_a_special_tokens_spelling_can_stay_text(tokenizer):
    end = tokenizer.special_tokens[EOT]
    assert tokenizer.encode(f"a{EOT}") == [ord("a"), end]
    as_text = tokenizer.encode(f"a{EOT}", special=False)
    assert end not in as_text and tokenizer.decode(as_text) == f"a{EOT}"
    assert tokenizer.encode_batch([f"a{EOT}"], special=False) == [as_text]


def test_a_batch_that_is_shared_among_threads_keeps_its_order(tokenizer):
    texts = ["", *TEXTS, EOT, ""] * 6
    rows = tokenizer.encode_batch(iter(texts))
    assert rows == [tokenizer.encode(text) for text in texts]
    assert tokenizer.decode_batch(rows) == texts
    assert tokenizer.encode_batch([]) == tokenizer.decode_batch([]) == []
    assert tokenizer.decode_batch(np.array([[97, 98], [99, 100]], np.uint16)) == ["ab", "cd"]


def test_offsets_are_in_characters_and_a_part_of_one_spans_it_all():
    tokenizer = Tokenizer({i: bytes([i]) for i in range(256)} | {256: b"ab"}, [(b"a", b"b")], [EOT])
    ids, spans = tokenizer.encode_with_offsets(f"éab{EOT}")
    assert (ids, spans) == ([0xC3, 0xA9, 256, 257], [(0, 1), (0, 1), (1, 3), (3, 16)])


def test_the_size_and_the_lengths_allow_for_unused_ids():
    tokenizer = Tokenizer({0: b"a", 1: b"b", 4: b"ab"}, [(b"a", b"b")], [EOT])
    assert tokenizer.vocab_size == 6
    assert tokenizer.token_bytes.tolist() == [1, 1, 0, 0, 2, 0]


@pytest.mark.parametrize(
    ("call", "argument", "advice"),
    [
        ("encode", None, "takes a str, not NoneType"),
        ("encode", ["a", "b"], "use encode_batch"),
        ("encode", b"a", "decode the bytes first"),
        ("encode_with_offsets", 3, "takes a str"),
        ("encode_batch", "a", "for one, use encode"),
        ("encode_batch", ["a", None], "item 1 is NoneType"),
        ("decode", [[1, 2], [3]], "use decode_batch"),
        ("decode", np.zeros((2, 2), int), "use decode_batch"),
        ("decode", "text", "one row of ids"),
        ("decode_batch", [1, 2], "for one row, use decode"),
        ("decode_batch", np.arange(2), "for one row, use decode"),
    ],
)
def test_a_wrong_argument_names_the_right_call(tokenizer, call, argument, advice):
    with pytest.raises(TypeError, match=advice):
        getattr(tokenizer, call)(argument)


def test_training_on_the_wrong_thing_names_the_right_call():
    with pytest.raises(InputError, match="train_from_iterator takes the texts"):
        Tokenizer.train("Once upon a time there was a text.", 300)
    with pytest.raises(TypeError, match=r"give it \[text\]"):
        Tokenizer.train_from_iterator("Once upon a time", 300)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_that_is_forked_while_other_threads_encode(tokenizer):
    expected, is_done = tokenizer.encode_batch(TEXTS), threading.Event()
    rng = np.random.default_rng(0)

    def fill_the_cache():
        while not is_done.is_set():
            tokenizer.encode(
                rng.choice(np.frombuffer(b" abcdefg", np.uint8), 1 << 18).tobytes().decode()
            )

    threads = [threading.Thread(target=fill_the_cache) for _ in range(2)]
    for thread in threads:
        thread.start()
    try:
        for _ in range(12):
            if not (child := os.fork()):
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                signal.alarm(60)
                try:
                    tokenizer.encode(" ".join(f"{n}x{n}" for n in range(50_000)))  # it must grow
                    os._exit(tokenizer.encode_batch(TEXTS) != expected)
                finally:
                    os._exit(2)
            assert os.waitpid(child, 0)[1] == 0
    finally:
        is_done.set()
        for thread in threads:
            thread.join()
