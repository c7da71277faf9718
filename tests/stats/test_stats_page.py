"""`stats.html` in a real browser."""

import json
import os
import random
import shutil
from itertools import islice, product
from pathlib import Path

import pytest
from support import EOT, documents

from tokenmill import Tokenizer
from tokenmill.cli import main
from tokenmill.errors import InputError
from tokenmill.tokenizer.pretokenizers import PATTERNS

# Each becomes one token, and is shown as the text beside it.
AWKWARD = {
    "</script><script>window.ran=1</script>": "</script><script>window.ran=1</script>",
    "<!--<script>": "<!--<script>",
    "<img src=x onerror=window.ran=1>": "<img␣src=x␣onerror=window.ran=1>",
    "a|b`c": "a|b`c",
    "$x$": "$x$",
    "x\ny": r"x\ny",
    "\x1b[31m": r"\x1b[31m",
}


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """Opens a folder's page, which must raise no error and ask for no other file."""
    context = browser.new_context(offline=True)
    troubles = []

    def open_page(folder):
        page, address = context.new_page(), (folder / "stats.html").as_uri()
        page.on("pageerror", troubles.append)
        page.on("request", lambda request: request.url == address or troubles.append(request.url))
        page.goto(address)
        return page

    yield open_page
    context.close()
    assert not troubles


def stats(folder, texts, *options):
    source = folder / "text.txt"
    source.write_bytes("".join(text + EOT for text in texts).encode())
    args = "stats", "--train", source, "--valid", source, *options, "-o", folder
    assert main([str(arg) for arg in args]) == 0
    return folder


@pytest.fixture(scope="module")
def ordinary(tmp_path_factory):
    options = "--vocab-sizes", "300,600", "--like", "nanochat"
    return stats(tmp_path_factory.mktemp("page"), documents(200), *options)


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def test_search_pick_and_tree(visit, tmp_path):
    page = visit(stats(tmp_path, ["low"] * 5 + ["lower"] * 2 + ["slow"], "--vocab-sizes", 262))
    page.fill("#search", "LOW")
    assert texts(page, "#results button") == ["low", "lowe", "slow", "lower"]
    page.locator("#results button").nth(3).click()
    assert page.text_content("#picked") == "lower"
    assert "2 uses in the training text" in page.text_content("#facts")
    assert texts(page, "#tree button") == ["lower", "lowe", "low", "l", "ow", "o", "w", "e", "r"]
    assert texts(page, "#tree .merge") == ["rank 3\n2×", "rank 2\n2×", "rank 1\n8×", "rank 0\n8×"]

    page.locator("#tree button").nth(2).click()
    assert texts(page, "#built button") == ["lowe", "slow"]
    page.fill("#search", "#256")
    assert page.text_content("#picked") == EOT
    page.fill("#search", "absent")
    assert page.text_content("#found") == "0 tokens found."


def test_samples_are_cut_as_each_size_cuts_them(visit, ordinary):
    page = visit(ordinary)
    page.click("text=Document 2")
    for index, size in enumerate((300, 600)):
        tokens = page.locator("#cuts .text").nth(index).locator(".token")
        ids = Tokenizer.load(ordinary / f"tokenizer/{size}").encode(documents(2)[1][:400])
        assert tokens.count() == len(ids)
        assert "".join(tokens.all_text_contents()).startswith(documents(2)[1].split()[0])
    tokens.nth(3).click()
    assert page.text_content("#picked") == tokens.nth(3).text_content()


def test_awkward_tokens_show_as_text(visit, tmp_path, capsys):
    named = tmp_path / "<i>a|b\x1b"
    Tokenizer.from_counts({b"ab": 1}, vocab_size=258, special_tokens=[EOT]).save(named)
    options = "--vocab-sizes", 1000, "--split", "none", "--tokenizer", named
    page = visit(stats(tmp_path, [*AWKWARD, "東"], *options))
    for token in [*AWKWARD.values(), r"\xe6\x9d"]:
        page.fill("#search", token)
        assert page.text_content("#picked") == texts(page, "#tree button")[0] == token
    (learned, _) = json.loads((tmp_path / "stats.json").read_text())["learned"]
    assert set(learned["longest"]) <= set(texts(page, "#report code"))
    assert texts(page, "#cuts .text")[0] == next(iter(AWKWARD))
    for selector in ("td", "svg text", "option"):
        assert any(text.endswith(r"<i>a|b\x1b") for text in texts(page, selector))
    assert page.locator("img, i").count() == 0
    assert page.evaluate("window.ran") is None
    assert "\x1b" not in capsys.readouterr().out + (tmp_path / "stats.md").read_text()


def test_a_large_vocabulary_draws_only_what_is_shown(visit, tmp_path):
    words = ["".join(letters) for letters in islice(product("abcdefghij", repeat=6), 0, None, 7)]
    folder = stats(tmp_path, [" ".join(words), *["z" * 4096] * 9], "--vocab-sizes", 100_000)
    page = visit(folder)
    assert json.loads((folder / "stats.json").read_text())["sizes"][0]["actual_size"] == 100_000
    page.fill("#search", "a")
    assert "the first 120 are shown" in page.text_content("#found")
    page.fill("#search", "(4,096")
    assert page.text_content("#picked").startswith("zzz")
    assert page.locator("*").count() < 3000


def test_a_narrow_dark_screen(visit, ordinary):
    page = visit(ordinary)
    background = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)
    page.emulate_media(color_scheme="dark")
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate(background) != light
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.locator("#report svg").count() == 4


NASTY = [
    *"aA zZsſK'’\n\t 19²٣.,:/-_<>&\"\\`$",
    *("'s", "'LL", "  ", "    ", "\n\n", " the", "ing", "1234", "...", "<b>", "</script>"),
    "<0x41>",
    *(EOT, "</s>", "<s>", "<mask>", "[MASK]", "▁", "\xa0", "\x85", "\ufeff", "\u2003", "\u200d"),
    *("\x00", "\x1c", "\x7f", "é", "e\u0301", "\u212b", "ﬁ", "ǅ", "İ", "東京", "の"),
    *("한", "\u1112\u1161"),
    *("કા", "я", "🙂", "\U0010ffff", "a\u1dfa\u0334", "\U00011935\U00011930", "a\u0897\u0316"),
    *("\u1c89", "\ua7ce", "\U00010940", "\U000323b0", "\u32ff"),  # new in Unicode 12 to 17
]  # fmt: skip


def check_typed_text(page, tokenizers):
    """The page gives each tokenizer's ids, in the order of its menu, for 200 nasty strings."""
    rng = random.Random(0)
    typed = ["".join(rng.choices(NASTY, k=rng.randint(0, 14))) for _ in range(200)]
    script = """(texts) => texts.map((text) => {
        const box = document.getElementById("own-text");
        box.value = text;
        box.dispatchEvent(new Event("input"));
        return document.getElementById("own-ids").textContent;
    })"""
    for index, folder in enumerate(tokenizers):
        if len(tokenizers) > 1:
            page.select_option("#own-vocabulary", index=index)
        tokenizer = Tokenizer.load(folder)
        for text, shown in zip(typed, page.evaluate(script, typed), strict=True):
            try:
                ids = tokenizer.encode(text)
            except InputError:  # a byte that it lacks
                ids = []
            assert list(map(int, shown.split())) == ids, (folder, ascii(text))


@pytest.mark.slow
def test_typed_text_has_our_ids_under_every_split(visit, tmp_path):
    rng = random.Random(1)
    corpus = ["".join(rng.choices(NASTY, k=2000)) for _ in range(9)]
    (tmp_path / "nasty.txt").write_text("".join(corpus), encoding="utf-8")
    own = r"(?i:[a-c]k)|(?>\p{N}{,2})\.|[\-\"]++|\p{Han}+|\d\S|.$"
    Tokenizer.train(tmp_path / "nasty.txt", 700, split_pattern=own).save(tmp_path / "own")
    ways = "--vocab-sizes", "400,900", "--split", ",".join(PATTERNS), "--like", "nanochat"
    page = visit(stats(tmp_path, corpus, *ways, "--tokenizer", tmp_path / "own"))
    saved = [tmp_path / f"tokenizer/{size}-{split}" for split in PATTERNS for size in (400, 900)]
    check_typed_text(page, [*saved, tmp_path / "own"])


@pytest.mark.slow
@pytest.mark.parametrize(
    "family",
    [
        "gpt2",
        "modernbert",
        "qwen2",
        "deepseek-v3",
        "mistral-v3",
        "gemma4",
    ],
)
def test_typed_text_has_our_ids_under_real_tokenizers(visit, tmp_path, family):
    if not (folder := Path(os.environ.get("TOKENMILL_TOKENIZERS", "/absent"), family)).is_dir():
        pytest.skip(f"TOKENMILL_TOKENIZERS names no folder that holds {family}")
    check_typed_text(visit(stats(tmp_path, documents(9), "--tokenizer", folder)), [folder])


def test_merges_step_by_step_and_typed_markup_stays_text(visit, tmp_path):
    page = visit(stats(tmp_path, ["low"] * 5 + ["lower"] * 2, "--vocab-sizes", 260))
    page.fill("#own-text", "lower low")
    assert texts(page, "#own-tokens .token") == ["lowe", "r", "␣", "low"]
    page.click("#turn-back")
    assert page.text_content("#turn-said") == "Step 2 of 3, rank 1: l + ow → low"
    assert texts(page, "#own-tokens .fresh") == ["low", "low"]
    page.fill("#turn", "0")
    assert texts(page, "#own-tokens .token") == list("lower␣low")
    for markup, shown in list(AWKWARD.items())[:3]:
        page.fill("#own-text", markup)
        assert page.text_content("#own-tokens") == shown
    assert page.locator("img").count() == 0
    assert page.evaluate("window.ran") is None
