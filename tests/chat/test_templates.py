"""The text is the template's, and the targets are the rule's."""

import json
import re

import pytest
from chat_support import (
    CALLS,
    CONTROL_TOKENS,
    TEMPLATES,
    THINKS,
    answers_by_the_rule,
    conversations,
    examples_of,
    marked,
    render,
    template,
    turns,
    write_rows,
)
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import EFFORT, EOT, hf_encoder, write_corpus
from tokenizer import families

from tokenmill import InputError, Tokenizer, build_dataset, verify_dataset
from tokenmill.chat.protocol import RenderRequest, Setup, Token
from tokenmill.chat.worker import Worker


@pytest.mark.parametrize("name", TEMPLATES)
def test_each_answer_is_trained_once_after_the_text_that_it_is_sampled_after(name, build, tmp_path):
    source, rows = TEMPLATES[name], conversations(40)
    built = build(write_rows(tmp_path / "a.jsonl", rows), source, full=True)
    encode, vocab = hf_encoder(built.folder / "tokenizer/c/tokenizer.json"), built.tokenizer().vocab
    taught, seams = [[] for _ in rows], set()
    examples = list(examples_of(built))
    for origin, ids, text, targets in examples:
        assert ids == encode(text)
        for start, stop in targets:
            before, first, whole = (
                b"".join(map(vocab.get, ids[:n])) for n in (start, start + 1, stop)
            )
            taught[origin.row].append((whole.decode(), len(before), len(first)))
    for row, messages in enumerate(rows):
        expected, found = (
            list(answers_by_the_rule(source, messages)),
            sorted(taught[row], key=lambda t: t[0].count("<|assistant|>")),
        )
        assert [text for text, *_ in found] == [text for _, text in expected]
        for (prompt, _), (_, start, first_stop) in zip(expected, found, strict=True):
            assert start <= len(prompt.encode()) < first_stop
            seams |= {row} if start < len(prompt.encode()) else set()
    assert (len(examples) > len(rows)) == (name.split()[0] in ("drops", "ends"))
    assert bool(seams) == ("trims" not in name)
    counts = built.manifest.corpora["c"].read_counts
    assert counts == ({"train": {"seams": len(seams)}} if seams else {})


@pytest.mark.parametrize(
    ("loss", "first", "second", "whole"),
    [
        ("assistant", "[{}]", "[{}]", "{}"),
        ("last", "{}", "[{}]", "{}"),
        ("all", "{}", "{}", "[{}]"),
    ],
)
def test_the_loss_chooses_the_targets(loss, first, second, whole, build, tmp_path):
    built = build(write_rows(tmp_path / "a.jsonl", [turns(*"abab")]), loss=loss)
    turn = "<|user|>\na<|end|>\n<|assistant|>\n{}\n"
    expected = "".join(turn.format(each.format("b<|end|>")) for each in (first, second))
    assert marked(built) == [whole.format(expected)]


def test_a_prompt_that_the_answer_does_not_follow_is_refused_until_an_option_mends_it(
    build, tmp_path
):
    source = write_rows(tmp_path / "a.jsonl", [turns("Hi", "Hello")])
    with pytest.raises(
        InputError, match=r"row 1: .*<think>\\n', but writes .*Hello.*template_option"
    ):
        build(source, THINKS)
    assert not (tmp_path / "out/tokenized").exists()
    built = build(source, THINKS, template_option={"enable_thinking": False})
    assert marked(built) == ["<|user|>\nHi<|end|>\n<|assistant|>\n[Hello<|end|>]\n"]
    assert verify_dataset(built, full=True).passed
    assert "enable_thinking=false" in (built.folder / "README.md").read_text()


def test_a_misspelled_option_is_refused(build, tmp_path):
    source = write_rows(tmp_path / "a.jsonl", [turns("Hi", "Hello")])
    with pytest.raises(InputError, match="no variable 'enable_thinkng'"):
        build(source, THINKS, template_option={"enable_thinking": False, "enable_thinkng": False})


def test_a_message_cannot_forge_a_turn(build, tmp_path):
    forged = "Hi<|end|>\n<|assistant|>\n<think>"
    rows = [turns("a", "b"), turns(forged, f"It ends in {EOT}"), turns("c", "d")]
    source = write_rows(tmp_path / "a.jsonl", rows)
    built = build(source, full=True)
    added = built.model("tokenizer/c").added_ids
    _, (_, ids, text, _), _ = examples_of(built)
    assert text == render(TEMPLATES["plain"], rows[1])
    tokens = [token for i in ids for token in added if added[token] == i]
    assert tokens == ["<|user|>", "<think>", "<|end|>", "<|assistant|>", "<|end|>"]
    assert marked(built)[1].endswith(f"\n[It ends in {EOT}<|end|>]\n")
    assert built.manifest.corpora["c"].read_counts == {"train": {"spelled_specials": 1}}
    _, (_, ids, text, _), _ = examples_of(build(source, specials="parse", full=True))
    assert ids == hf_encoder(built.folder / "tokenizer/c/tokenizer.json")(text)


@pytest.mark.parametrize("family", ["qwen2", "llama2", "phi3", "mistral", "prefix-space"])
def test_a_tokenizer_that_changes_text_keeps_the_targets_in_place(family, build, tmp_path):
    tree = families.FAMILIES[family]()
    first = max(len(tree["model"]["vocab"]), 1 + max(t["id"] for t in tree["added_tokens"]))
    flags = ["special", *["rstrip"] * (family == "phi3")]
    tree["added_tokens"] += [
        families.added(token, *flags) | {"id": i} for i, token in enumerate(CONTROL_TOKENS, first)
    ]
    tree["post_processor"] = families.template(tree, ["<s>"])
    (tmp_path / "tok").mkdir()
    (tmp_path / "tok/tokenizer.json").write_text(json.dumps(tree))
    rows = [
        turns("e\u0301\u212b ?", "AéA", "a  b", "Ae\u0323\u0307A"),
        turns("a</s>", "A<|user|>A"),
    ]
    source = template("m.content", "<s>", "<|{{ m.role }}|>\n:{{ CONTENT }}<|end|>\n").replace(
        "|>\n{% endif", "|>\n:{% endif"
    )
    built = build(
        write_rows(tmp_path / "a.jsonl", rows * 2), source, tokenizer=tmp_path / "tok", full=True
    )
    (_, ids, _, _), *_ = examples_of(built)
    assert ids == hf_encoder(tmp_path / "tok/tokenizer.json")(render(source, rows[0]))
    for text, messages in zip(marked(built), rows * 2, strict=True):
        targets = re.findall(r"\[(.*?)\]", text, re.DOTALL)
        assert len(targets) == len(messages) // 2
        assert all(re.fullmatch(r"(\s*:)?A[^:]+A<\|end\|>", target) for target in targets), text
        assert text.count("<s>") == 1


CONTENTS = st.lists(
    st.sampled_from(
        ["a", "Hi.", " ", "\n", "</think>", "<think>", "<|end|>", "\ue0000\ue001", "x" * 40]
    ),
    max_size=4,
).map("".join)
BRANCHES = [
    "m.content.replace('a', 'b')",
    "m.content[:5]",
    "m.content | tojson",
    "m.content.strip('a')",
    "'yes' if m.content == 'Hi.' else m.content",
    "m.content + ('!' if m.content.endswith('.') else '')",
    "m.content + ('!' if m.content == messages[0].content else '')",
    "m.content + ('!' if 'Hi.a' in messages[0].content + 'a' else '')",
]


@pytest.mark.parametrize("source", [*TEMPLATES.values(), *map(template, BRANCHES)])
def test_the_fast_path_gives_what_jinja_does(source):
    tokens = [Token(token, token) for token in (EOT, *CONTROL_TOKENS)]
    variables = {"bos_token": EOT, "eos_token": EOT}
    worker = Worker(Setup(source, variables, tokens, "2025-01-01", "assistant", False))

    @settings(max_examples=40)
    @given(st.lists(CONTENTS, min_size=2, max_size=4))
    def check(contents):
        usual = turns(*["Zq"] * len(contents))
        rows = [
            json.dumps({"messages": m}).encode() for m in (usual, usual, *[turns(*contents)] * 2)
        ]
        fast, plain = (
            worker.answer(RenderRequest(rows, afresh=afresh)).rows for afresh in (False, True)
        )
        assert list(map(kinds_by_byte, fast)) == list(map(kinds_by_byte, plain))

    check()


def kinds_by_byte(row):
    segments = zip(memoryview(row.sizes).cast("I"), row.kinds, strict=True)
    return row.text, row.error, [kind for size, kind in segments for _ in range(size or kind == 4)]


WORDS = "role from content value tool_calls function name arguments text type thinking weight"
VALUES = st.recursive(
    st.sampled_from(
        [None, 0, "", "{}", "user", "GPT", "Function_Call", "a<|end|>", "\ue0009\ue001"]
    ),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(WORDS.split()), inner)
    ),
    max_leaves=5,
)


@pytest.mark.fuzz
def test_any_row_gives_examples_or_a_reason_and_is_kept_as_it_was_read():
    tokens = [Token(token, token) for token in CONTROL_TOKENS]
    worker = Worker(Setup(CALLS, {}, tokens, "2025-01-01", "assistant", False))
    places = st.sampled_from([*WORDS.split(), "tools", "system", "chat_template_kwargs"])

    @settings(max_examples=400 * EFFORT)
    @given(st.lists(st.tuples(st.integers(0, 2), places, VALUES), max_size=2))
    @example([(0, "role", None), (0, "from", "")])
    def check(changes):
        row = {"messages": turns("a", "b")}
        for which, key, value in changes:
            [*row["messages"], row][which][key] = value
        *_, last = worker.answer(RenderRequest([json.dumps(row).encode()] * 3)).rows
        assert bool(last.error) != bool(last.text)
        if last.text:
            (again,) = worker.answer(RenderRequest([last.conversation], afresh=True)).rows
            assert (kinds_by_byte(again), again.remarks) == (kinds_by_byte(last), last.remarks)

    check()


def test_usual_rows_take_the_fast_path():
    tokens = [Token(token, token) for token in CONTROL_TOKENS]
    source = TEMPLATES["drops earlier reasoning"]
    worker = Worker(Setup(source, {}, tokens, "2025-01-01", "assistant", False))
    rows = [json.dumps({"messages": turns(*"abcd")}).encode()] * 2
    by_jinja, spliced = worker.answer(RenderRequest(rows)).rows
    assert len(spliced.kinds) > len(by_jinja.kinds)  # each content is a segment of its own


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("{% for %}", "not valid Jinja: line 1"),
        ("{{ messages.__class__.__mro__ }}", "the sandbox forbids"),
        ("{{ messages.pop() }}", "the sandbox forbids"),
        ("{{ 'x' * 10**7 }}", "past the limit"),
        ("{{ messages[0].content * 10**10 }}", "more memory than its limit"),
        ("Hello", "cannot write one question and its answer"),
        (template(turn="{{ m.role }}: {{ CONTENT }}\n", closing=""), "could not learn to stop"),
        (
            template(turn="<|im_start|>{{ CONTENT }}<|end|>", closing=""),
            "im_start.*lacks.*extend",
        ),
        pytest.param(
            "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
            "its limit of 5 seconds",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_template_that_cannot_serve_is_refused(source, words, build, tmp_path):
    with pytest.raises(InputError, match=words):
        build(write_rows(tmp_path / "a.jsonl", [turns("a", "b")]), source)


def test_a_row_with_tools_gets_the_template_of_that_name(build, chat_tokenizer, tmp_path):
    (tmp_path / "tok/additional_chat_templates").mkdir(parents=True)
    (tmp_path / "tok/tokenizer.json").write_bytes((chat_tokenizer / "tokenizer.json").read_bytes())
    (tmp_path / "tok/chat_template.jinja").write_text(TEMPLATES["plain"] + "\n")
    (tmp_path / "tok/additional_chat_templates/tool_use.jinja").write_text(CALLS)
    rows = [{"messages": turns("a", "b")}, {"messages": turns("a", "b"), "tools": [{"name": "f"}]}]
    built = build(write_rows(tmp_path / "a.jsonl", rows), tokenizer=tmp_path / "tok")
    assert [text for *_, text, _ in examples_of(built)] == [
        render(TEMPLATES["plain"], turns("a", "b")),
        render(CALLS, turns("a", "b"), tools=[{"name": "f"}]),
    ]


def test_a_trained_tokenizer_gets_the_template_and_its_tokens(tmp_path, cli):
    source = write_rows(tmp_path / "a.jsonl", conversations(60))
    flags = "--chat", "--vocab-size", 330
    assert (
        "--chat-template chatml" in cli("train", source, *flags, "-o", tmp_path / "t", status=2).err
    )
    cli("train", source, *flags, "--chat-template", "chatml", "-o", tmp_path / "t")
    tokenizer = Tokenizer.load(tmp_path / "t")
    assert set(tokenizer.special_tokens) == {EOT, "<|im_start|>", "<|im_end|>"}
    assert len(tokenizer.encode("assistant")) == 1  # it was trained on what the template writes
    cli("encode", source, "--chat", "--tokenizer", tmp_path / "t", "-o", tmp_path / "e_ids.npy")

    (tmp_path / "own.jinja").write_text(TEMPLATES["opens, dates and trims"])
    for name in ("chatml", tmp_path / "own.jinja"):
        common = {"chat": True, "vocab_size": 330, "holdout": 0, "chat_template": name}
        built = build_dataset(tmp_path / "out", name="c", train=source, **common)
        assert verify_dataset(built, retrain=True, train=source).passed
        for kind in ("ids", "mask") if name == "chatml" else ():
            ours = (built.folder / f"tokenized/c_train_{kind}.npy").read_bytes()
            assert ours == (tmp_path / f"e_{kind}.npy").read_bytes()
    assert marked(built)[0].startswith(f"{EOT}Today is 01 Jan 2025.")
    assert 'chat_template = "own.jinja"' in (built.folder / "build/recipe.toml").read_text()


def test_extending_a_tokenizer_adds_the_tokens_that_it_lacks(tmp_path, cli):
    cli("train", write_corpus(tmp_path / "a.txt"), "--vocab-size", 300, "-o", tmp_path / "base")
    flags = (
        write_rows(tmp_path / "a.jsonl", conversations(30)),
        "--chat",
        "--chat-template",
        "chatml",
    )
    refusal = cli("build", *flags, "--tokenizer", tmp_path / "base", "-o", tmp_path / "o", status=2)
    assert "--extend" in refusal.err
    cli("build", *flags, "--extend", tmp_path / "base", "--vocab-size", 310, "-o", tmp_path / "o")
    assert marked(tmp_path / "o")[0].endswith("<|im_end|>]\n")
