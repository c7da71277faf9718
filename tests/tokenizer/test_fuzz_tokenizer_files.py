"""A damaged tokenizer file loads or is refused. Nothing but InputError comes out of a reader."""

import json
import shutil
from contextlib import suppress

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import EFFORT, EOT
from tokenizer_support import trained

from tokenmill.errors import InputError
from tokenmill.tokenizer import dialects, reference
from tokenmill.tokenizer.disagreements import disagreements
from tokenmill.tokenizer.exports import export
from tokenmill.tokenizer.loader import load
from tokenmill.tokenizer.saved_files import FILE_NAMES

pytestmark = pytest.mark.fuzz

TARGETS = [
    *(f"hf/{name}" for name in FILE_NAMES),
    "gpt2/vocab.json",
    "gpt2/merges.txt",
    "ints/vocab.json",
    "ints/merges.json",
    "tiktoken/a.tiktoken",
    "tiktoken/a.tiktoken.json",
    "minbpe/a.model",
]
WORDS = st.sampled_from(
    ["", "a", "a b", "\ud800", "<\ud800>", EOT, "Sequence", "Split", "(", "9" * 30]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 300) | st.integers() | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=4,
)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    root, model = tmp_path_factory.mktemp("whole"), trained("nanochat", size=265)
    export(model, "hf", root / "hf")
    export(trained(size=265), "gpt2", root / "gpt2")
    export(model, "tiktoken", root / "tiktoken/a.tiktoken")
    export(model, "minbpe", root / "minbpe/a.model")
    (root / "ints").mkdir()
    (root / "ints/vocab.json").write_text(json.dumps({i: [*t] for i, t in model.vocab.items()}))
    (root / "ints/merges.json").write_text(json.dumps([[[*a], [*b]] for a, b in model.merges]))
    return root


def try_damaged(whole, target, content):
    path = whole / "damaged" / target
    shutil.copytree((whole / target).parent, path.parent, dirs_exist_ok=True)
    path.write_bytes(content)
    with suppress(InputError):
        reference.encode(f"the 12 é{EOT}", load(path.parent))
    if target.startswith("hf/"):
        list(disagreements(path.parent))


@pytest.mark.slow
@pytest.mark.parametrize("target", TARGETS)
@settings(max_examples=40 * EFFORT)
@given(data=st.data())
def test_damaged_bytes(whole, target, data):
    content = (whole / target).read_bytes()
    start = data.draw(st.integers(0, len(content)))
    lost = data.draw(st.sampled_from([0, 1, 5, len(content)]))
    added = data.draw(st.binary(max_size=3) | st.sampled_from([b"\n", b" ", b"9" * 5000, b"-"]))
    try_damaged(whole, target, content[:start] + added + content[start + lost :])


def damage(node, data):
    if not isinstance(node, dict | list) or not node or data.draw(st.integers(0, 7)) == 7:
        return data.draw(VALUES)
    key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
    action = data.draw(st.integers(0, 9))
    if action == 9:
        del node[key]
    elif action == 8 and isinstance(node, dict):
        node[data.draw(WORDS)] = node.pop(key)
    else:
        node[key] = damage(node[key], data)
    return node


@pytest.mark.slow
@pytest.mark.parametrize("target", [name for name in TARGETS if name.endswith(".json")])
@settings(max_examples=60 * EFFORT)
@given(data=st.data())
def test_damaged_structure(whole, target, data):
    tree = damage(json.loads((whole / target).read_text()), data)
    try_damaged(whole, target, json.dumps(tree).encode())


@settings(max_examples=100 * EFFORT)
@given(st.text(r"a()[]{}1,+?*^$\|:iZp", max_size=12), st.booleans())
@example("a{" + "9" * 5000 + "}", False)
def test_any_pattern(pattern, hf):
    with suppress(InputError):
        split = dialects.pre_tokenizer_from(pattern, hf=hf)
        assert dialects.pre_tokenizer_from(split.pattern, hf=True) == split
