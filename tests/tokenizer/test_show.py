"""`tokenmill show`, and how a token reads."""

import io
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import EOT
from tokenizer_support import SAMPLE, by_hand, command, trained

from tokenmill.tokenizer.coder import Coder
from tokenmill.tokenizer.display import readable
from tokenmill.tokenizer.saved_files import save


@pytest.fixture
def show(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    for name in ("FORCE_COLOR", "NO_COLOR", "TTY_COMPATIBLE"):
        monkeypatch.delenv(name, raising=False)
    save(by_hand(["h e", "t he", "a a", "aa aa"]).with_specials([EOT]), tmp_path)
    return lambda *args, **how: command(capsys, "show", *args, "--tokenizer", tmp_path, **how)


@pytest.mark.parametrize(
    ("token", "shown"),
    [
        (b" the", "␣the"),
        ("␣".encode(), r"\u2423"),
        (b"\x1b[0m\r\n", r"\x1b[0m\r\n"),
        (b"\\n", r"\\n"),
        ("é東".encode()[:-1], r"é\xe6\x9d"),
        ("\x85\u202e".encode(), r"\u0085\u202e"),
        (b"a" * 1000, "a" * 200 + "… (1,000 bytes)"),
    ],
)
def test_readable(token, shown):
    assert readable(token) == shown


@given(st.sets(st.binary(max_size=4) | st.text(max_size=3).map(str.encode)))
def test_different_tokens_read_differently(tokens):
    shown = set(map(readable, tokens))
    assert len(shown) == len(tokens)
    assert all(map(str.isprintable, shown))


def test_tokens_stand_above_their_ids(show):
    assert show(f"then é{EOT}").splitlines() == [
        r"the n   │ ␣  \xc3 \xa9 │ <|endoftext|>",
        r"257 110 │ 32 195  169  │ 260",
        "",
        "6 tokens, 20 bytes",
    ]


def test_long_text_wraps_and_escapes_stay_text(show):
    out = show("\x1b[31m[bold]the " * 9)
    assert "\x1b" not in out
    assert out.count(r"\x1b") == 9
    assert max(map(len, out.splitlines())) <= 40


def test_a_terminal_gets_colour(show, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm-256color")
    assert "48;5;153mthe" in show("the")


def test_steps(show):
    assert show("aaaathe", "--steps").splitlines()[-4:] == [
        "  merge 0      h + e → he",
        "  merge 1      t + he → the",
        "  merge 2      a + a → aa   (2 times)",
        "  merge 3      aa + aa → aaaa",
    ]


def test_tree(show):
    assert show("the", "--tree").splitlines()[-5:] == [
        "the   id 257, merge 1",
        "├─ t   id 116",
        "└─ he   id 256, merge 0",
        "   ├─ h   id 104",
        "   └─ e   id 101",
    ]
    assert show("aaaa", "--tree").endswith("└─ aa   id 258, merge 2, as above\n")


def test_the_ids_are_the_kernels(tmp_path, capsys):
    save(trained("nanochat"), tmp_path)
    out = command(capsys, "show", SAMPLE, "--tokenizer", tmp_path, "--json")
    assert json.loads(out)["ids"] == Coder(trained("nanochat")).encode(SAMPLE)


def test_a_stretch_of_an_array(show, tmp_path):
    path = tmp_path / "ids.npy"
    np.save(path, np.array([97, 257, 260, 226, 999], dtype=np.uint16))
    assert show(path, "--range", "1:4").split()[:6] == ["the", EOT, r"\xe2", "257", "260", "226"]
    assert "id 999 at position 4" in show(path, status=2)
    assert "which has 5" in show(path, "--range", "5:9", status=2)
    assert "START:STOP" in show(path, "--range", "five", status=2)
    assert "--tree" in show(path, "--steps", status=2)


def test_empty_and_undecodable_text(show):
    assert show("") == "0 tokens, 0 bytes\n"
    assert "not UTF-8" in show("a\udcff", status=2)


def test_several_tokenizers_line_up(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(by_hand(["h e", "t he"]), tmp_path / "one")
    save(by_hand(["t h", "e n"]), tmp_path / "other")
    line = "show", "then a", "--tokenizer", "one", "--tokenizer", "other"
    assert command(capsys, *line).splitlines() == [
        "one    the n   │ ␣  a",
        "       257 110 │ 32 97",
        "other  th  en  │ ␣  a",
        "       256 257 │ 32 97",
        "",
        "one: 4 tokens, 6 bytes",
        "other: 4 tokens, 6 bytes",
    ]
    both = json.loads(command(capsys, *line, "--json"))["tokenizers"]
    assert [(each["tokenizer"], each["ids"][:2]) for each in both] == [
        ("one", [257, 110]),
        ("other", [256, 257]),
    ]


def test_a_file_is_read_only_when_asked_to(show, tmp_path, monkeypatch):
    (path := tmp_path / "story.txt").write_bytes(b"\xef\xbb\xbfthe\n")
    assert show("--file", path) == show("the\n") != show(path)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"the\n")))
    assert show("--file", "-") == show("the\n")
    assert "either" in show("the", "--file", path, status=2)
    path.write_bytes(b"\xff")
    assert "not UTF-8" in show("--file", path, status=2)
    path.write_bytes(b"a" * 200_000)
    assert "limit" in show("--file", path, status=2)
