"""The kernel's JSON Lines reader against Python's `json`."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import EFFORT

from tokenmill import _kernel
from tokenmill.sources.block import Block

pytestmark = pytest.mark.newest_only

DEEPEST = 100
PIECES = [*'"\\/\b\f\n\r\t\0\x1f\x7fué中🙂', "\r\n", "\\n", "\\u0041", "a", "a" * 30, "b" * 61]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=80).map("".join)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXTS,
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["text", "", "é"]), inner)
    ),
    max_leaves=5,
)


@st.composite
def lines(draw):
    members = [("text", draw(TEXTS)), ("Text", draw(VALUES)), ("text_2", draw(VALUES))]
    return json.dumps(
        dict(draw(st.permutations(members))),
        ensure_ascii=draw(st.booleans()),
        separators=draw(st.sampled_from([(",", ":"), (" ,\t", " : ")])),
    ).encode()


def parse(data, columns=(b"text",), bounds=None, may_lack=False, replaces=False, skips=False):
    return _kernel.json_rows(data, bounds, columns, DEEPEST, may_lack, replaces, skips)


def read(data):
    rows = parse(data)
    return Block(rows.text, rows.ends, fates=rows.fates).take().texts()


def plain_read(line):
    """The row's text, or None. Bytes that are not UTF-8 pass: the scanner refuses those."""
    try:
        row = json.loads(line.decode(errors="surrogateescape"))
        return [] if row["text"] is None else [row["text"].encode(errors="surrogateescape")]
    except (ValueError, KeyError, TypeError, AttributeError):
        return None


@given(st.lists(lines(), max_size=4), st.sampled_from([b"\n", b"\r\n", b"\r", b" \n\n"]))
def test_rows_equal_those_of_json(rows, line_end):
    texts = [json.loads(row)["text"].encode() for row in rows]
    assert read(line_end.join(rows)) == texts


@pytest.mark.fuzz
@settings(max_examples=500 * EFFORT)
@given(lines(), st.data())
def test_a_damaged_row_is_refused_if_json_refuses_it(line, data):
    at = data.draw(st.integers(0, len(line) - 1))
    patch = data.draw(st.sampled_from([b"", *(bytes([byte]) for byte in b'"\\,:{}[]0-.eu \t\0')]))
    line = line[:at] + patch + line[at + data.draw(st.integers(0, 1)) :]
    if (expected := plain_read(line)) is None:
        with pytest.raises(_kernel.BadRow):
            read(line)
    else:
        assert read(line) == expected


def test_every_code_point_is_unescaped():
    text = "".join(map(chr, [*range(0xD800), *range(0xE000, 0x110000)]))
    assert read(json.dumps({"text": text}).encode()) == [text.encode()]


def test_a_key_may_be_escaped_and_two_rows_may_share_a_line():
    assert read(rb'{"t\u0065xt": "\u00E9\/"}{"text": ""}') == ["é/".encode(), b""]


def test_the_refusal_gives_the_offset_of_the_row():
    def nested(levels):
        return b'{"text": "a", "x": %b%b}' % (b"[" * (levels - 1), b"]" * (levels - 1))

    good = nested(DEEPEST) + b"\n "
    for bad in (nested(DEEPEST + 1), b'{"text": "a", "text": "b"}', b'{"text":\n"a"}'):
        with pytest.raises(_kernel.BadRow) as refusal:
            read(good + bad)
        assert refusal.value.offset == len(good)


@given(st.lists(VALUES, max_size=6), st.sampled_from([None, 1]), st.data())
def test_an_array_has_the_rows_that_json_finds_in_it(values, indent, data):
    array = json.dumps(values, indent=indent).encode()
    cut = data.draw(st.integers(0, len(array)))
    first, used, state = _kernel.json_outline(array[:cut], _kernel.JsonState.outside)
    rest, _, state = _kernel.json_outline(array[used:], state)
    edges = memoryview(first + _kernel.shifted(rest, used)).cast("Q")
    found = [
        json.loads(array[start:stop]) for start, stop in zip(edges[::2], edges[1::2], strict=True)
    ]
    assert (json.dumps(found), state) == (json.dumps(values), _kernel.JsonState.outside)


@given(st.lists(lines(), min_size=1, max_size=4))
def test_other_columns_equal_those_of_json(rows):
    values = parse(b"\n".join(rows), [b"text", b"Text", b"absent"]).values
    expected = json.dumps([json.loads(row)["Text"] for row in rows])
    assert (json.dumps(json.loads(b"[%s]" % values[0])), values[1]) == (expected, None)
