"""Every layout of a conversation, from every format of rows."""

import csv
import json

import pyarrow
import pyarrow.feather
import pyarrow.parquet
import pytest
from chat_support import CALLS, examples_of, marked, render, template, turns, write_rows

from tokenmill import InputError

ASKED, ANSWER = "Add.\n\n1 and 2", "3, naïvely"
SYSTEM = [{"role": "system", "content": "Be brief."}]


def parts(text):
    return [{"type": "text", "text": text[:2]}, {"type": "text", "text": text[2:]}]


LAYOUTS = {
    "messages": {"messages": SYSTEM + turns(ASKED, ANSWER), "score": 1},
    "parts": {"messages": turns(parts(ASKED), parts(ANSWER)), "system": "Be brief."},
    "sharegpt": {
        "conversations": [{"from": "human", "value": ASKED}, {"from": "gpt", "value": ANSWER}],
        "system": "Be brief.",
    },
    "alpaca": {"instruction": "Add.", "input": "1 and 2", "output": ANSWER, "system": "Be brief."},
    "completion": {"prompt": ASKED, "completion": ANSWER, "system": "Be brief."},
    "lists": {"prompt": SYSTEM + turns(ASKED), "completion": turns(ASKED, ANSWER)[1:]},
    "named": {"q": ASKED, "a": ANSWER, "system": "Be brief."},
}


def write_all_formats(folder, rows):
    folder.mkdir()
    write_rows(folder / "a.jsonl", rows)
    (folder / "b.json").write_text(json.dumps(rows, indent=1))
    pyarrow.parquet.write_table(table := pyarrow.Table.from_pylist(rows), folder / "c.parquet")
    pyarrow.feather.write_feather(table, folder / "d.arrow")
    with (folder / "e.csv").open("w", newline="", encoding="utf-8") as file:
        cells = ([v if isinstance(v, str) else json.dumps(v) for v in row.values()] for row in rows)
        csv.writer(file).writerows([rows[0], *cells])
    return sorted(folder.iterdir())


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_reads_alike_from_each_format(layout, build, tmp_path):
    sources = write_all_formats(tmp_path / "rows", [LAYOUTS[layout]] * 2)
    built = build(sources, column=["q", "a"] if layout == "named" else None)
    prompt = f"<|system|>\nBe brief.<|end|>\n<|user|>\n{ASKED}<|end|>\n<|assistant|>\n"
    assert marked(built) == [f"{prompt}[{ANSWER}<|end|>]\n"] * 10
    origins = [(origin.source, origin.row) for origin, *_ in examples_of(built)]
    assert origins == [(source.name, row) for source in sources for row in (0, 1)]


@pytest.mark.parametrize("layout", ["messages", "sharegpt", "alpaca", "completion"])
def test_without_the_flag_the_error_names_it(layout, chat_tokenizer, tmp_path, cli):
    for source in write_all_formats(tmp_path / "rows", [LAYOUTS[layout]]):
        flags = "--tokenizer", chat_tokenizer, "-o", tmp_path / "ids.npy"
        assert "give --chat" in cli("encode", source, *flags, status=2).err


@pytest.mark.parametrize("command", ["build", "encode"])
@pytest.mark.parametrize(
    ("flags", "needed"),
    [
        (("--loss", "last"), "--chat"),
        (("--template-option", "a=1"), "--chat"),
        (("--chat", "--too-long", "cut"), "--pack"),
    ],
)
def test_a_flag_that_would_do_nothing_is_refused(
    command, flags, needed, chat_tokenizer, tmp_path, cli
):
    source = write_rows(tmp_path / "a.jsonl", [LAYOUTS["named"]])
    given = source, "--column", "q", "--column", "a", "--tokenizer", chat_tokenizer, *flags
    assert f"nothing without {needed}" in cli(command, *given, "-o", tmp_path / "x", status=2).err


def tool_row(name, key):
    schema = {"type": "object", "properties": {key: {"type": "string"}}}
    call = {"type": "function", "function": {"name": name, "arguments": {key: "é<"}}}
    messages = [
        {"role": "user", "content": "Look it up."},
        {"role": "assistant", "content": "", "reasoning_content": "Hm.", "tool_calls": [call]},
        {"role": "tool", "content": "42"},
        {"role": "assistant", "content": "It is 42."},
    ]
    tools = [{"type": "function", "function": {"name": name, "parameters": schema}}]
    return {"messages": messages, "tools": tools}


@pytest.mark.newest_only  # An older Arrow sorts the keys, as this test writes its files.
def test_tools_calls_and_reasoning_reach_the_template_as_they_were_meant(build, tmp_path):
    rows = [tool_row("find", "word"), tool_row("seek", "place")]  # Arrow pads one with the other
    sources = write_all_formats(tmp_path / "rows", rows)
    encoded_twice = json.loads(json.dumps(rows))
    for row in encoded_twice:
        function = row["messages"][1]["tool_calls"][0]["function"]
        function["arguments"], row["tools"] = (
            json.dumps(function["arguments"]),
            json.dumps(row["tools"]),
        )
    built = build([*sources, write_rows(tmp_path / "f.jsonl", encoded_twice)], CALLS, full=True)
    expected = [render(CALLS, r["messages"][:n], tools=r["tools"]) for r in rows for n in (2, 4)]
    assert [text for *_, text, _ in examples_of(built)] == expected * 6
    first, second = marked(built)[:2]
    assert first.endswith(
        '[<think>Hm.</think>{"name": "find", "arguments": {"word": "é<"}}<|end|>]\n'
    )
    assert second.endswith("}}<|end|>\n<|tool|>\n42<|end|>\n<|assistant|>\n[It is 42.<|end|>]\n")


def test_sharegpt_calls_become_tool_calls(build, tmp_path):
    row = tool_row("find", "word")
    del row["messages"][1]["reasoning_content"]
    values = (
        "Look it up.",
        json.dumps(row["messages"][1]["tool_calls"][0]["function"]),
        "42",
        "It is 42.",
    )
    speakers = "human", "function_call", "observation", "gpt"
    shared = {
        "conversations": [{"from": s, "value": v} for s, v in zip(speakers, values, strict=True)],
        "tools": json.dumps([row["tools"][0]["function"]]),
    }
    first, second = marked(build(write_rows(tmp_path / "a.jsonl", [row, shared]), CALLS))
    assert first == second


PICKY = template(
    opening="{% if messages[0].content == 'no' %}{{ raise_exception('Not that.') }}{% endif %}",
    turn="{% if m.role != 'system' %}<|{{ m.role }}|>\n{{ CONTENT }}<|end|>\n{% endif %}",
)
BAD_ROWS = {
    "Not that": turns("no", "b"),
    r"drop message 1 \(role 'system'\)": SYSTEM + turns("a", "b"),
    r"drop message 2 \(its tool call\)": tool_row("find", "word"),
    "type 'image', and only text": turns([{"type": "image", "url": "a.png"}], "b"),
    "it has images": {"messages": turns("a", "b"), "images": ["a.png"]},
    "no answer": turns("a"),
    "content is null": turns("a", None),
    "0 messages": [],
    "no `messages`": {"text": "a"},
    "malformed text": turns("\ud800", "b"),
}


@pytest.mark.parametrize("words", BAD_ROWS)
def test_a_bad_row_is_named(words, build, tmp_path):
    with pytest.raises(InputError, match=f"a.jsonl: row 2: .*{words}.*bad_rows"):
        build(write_rows(tmp_path / "a.jsonl", [turns("a", "b"), BAD_ROWS[words]]), PICKY)


def test_bad_rows_can_be_skipped_and_text_mended(build, tmp_path):
    rows = [*BAD_ROWS.values(), {"messages": turns("a\r\n", "b"), "score": float("nan")}]
    source = write_rows(tmp_path / "a.jsonl", rows)
    built = build(source, PICKY, bad_rows="skip", errors="replace", newlines="lf")
    assert [(o.row, text[9:12]) for o, _, text, _ in examples_of(built)] == [
        (9, "\ufffd<|"),
        (10, "a\n<"),
    ]
    counts = built.manifest.corpora["c"].read_counts["train"]
    assert counts == {"skipped_rows": 9, "replacements": 1, "line_ends": 1}
    with pytest.raises(InputError, match=r"no row of .* gives an example"):
        build(write_rows(source, rows[:3]), PICKY, bad_rows="skip")


def test_python_s_rows_and_one_object_of_json_read_alike(build, tmp_path):
    row = LAYOUTS["messages"]
    shapes = row, {"data": [row]}, {key: {"0": value} for key, value in row.items()}
    paths = [tmp_path / f"{number}.json" for number in range(3)]
    for path, shape in zip(paths, shapes, strict=True):
        path.write_text(json.dumps(shape, indent=1))
    first, *others = marked(build([[row], pyarrow.Table.from_pylist([row]), *paths]))
    assert others == [first] * 4


def test_a_limit_and_a_dry_run_go_by_conversations(build, chat_tokenizer, tmp_path, cli):
    source = write_rows(tmp_path / "a.jsonl", [turns("a", "b")] * 9)
    assert len(build(source, limit=source.stat().st_size // 3).array()) == 3
    shown = cli("build", source, "--chat", "--tokenizer", chat_tokenizer, "--dry-run").out
    assert shown.count(repr("<|user|>\na<|end|>\n<|assistant|>\nb<|end|>\n") + "\n") == 3


def test_a_text_file_is_no_conversation(build, tmp_path):
    (tmp_path / "a.txt").write_text("Once upon a time")
    with pytest.raises(InputError, match=r"a\.txt is text"):
        build(tmp_path / "a.txt")
