"""A damaged manifest, recipe, array or source gives a result or a message, and nothing else.

TOKENMILL_FUZZ multiplies the number of examples.
"""

import copy
import csv
import faulthandler
import gzip
import io
import json
import lzma
import os
import re
import shutil
import sys
import tarfile
from contextlib import redirect_stderr, suppress
from functools import reduce
from operator import getitem

import numpy
import pyarrow.parquet
import pytest
import pyzstd
import text_support
import tomli_w
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs
from support import EFFORT, EOT, documents, write_corpus

from tokenmill import limits
from tokenmill.build import saved_recipe
from tokenmill.build.recipe import read_recipe
from tokenmill.build.tables import CORPUS_KEYS
from tokenmill.cli import main
from tokenmill.dataset import manifest
from tokenmill.errors import InputError
from tokenmill.runtime.record import FileRecord
from tokenmill.tokenized.npy import NpyFiles, header

pytestmark = pytest.mark.fuzz

HANG_SECONDS = 120

WORDS = st.sampled_from(
    [
        *("", " ", "\n", "\0", "é", "9" * 400, "1e99", "-1", "(", "a*", "..", "a/../b", EOT),
        *("train", "valid", "tiny", "custom", "none", "llmc", "uint32", "utf-16", "hex", "idna"),
        *("README.md", "tokenizer/tiny", "tokenized/tiny_valid_ids.npy", "tokenized/absent.npy"),
    ]
)
NUMBERS = st.sampled_from([-1, 0, 1, 2, 257, 2**31, 2**63, -(2**63), 10**400]) | st.floats()
TOML_VALUES = st.recursive(
    st.booleans() | NUMBERS | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=3,
)
JSON_VALUES = TOML_VALUES | st.sampled_from([None, "\ud800"])
INSERTS = st.binary(max_size=3) | st.sampled_from(
    [
        *(bytes([byte]) for byte in b'\0\r\n\xff"\\,-[{}'),
        *(b"\xef\xbb\xbf", b"\\ud800", b"\nnull\n", b"\xff" * 8, b"9" * 5000, b"[" * 200_000),
    ]
)


def examples(count):
    return settings(max_examples=count * EFFORT)


@st.composite
def damaged_bytes(draw, content):
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.sampled_from(range(len(content) + 1)))
        added = draw(INSERTS)
        lost = draw(st.sampled_from([len(added), len(added), 0, 1, 5, len(content)]))
        content = content[:start] + added + content[start + lost :]
    return content


def places(node):
    """The path to everything within a tree."""
    if isinstance(node, dict | list):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield (key,)
            yield from ((key, *rest) for rest in places(child))


@st.composite
def damaged_tree(draw, tree, values):
    tree = copy.deepcopy(tree)
    *path, key = draw(st.sampled_from(list(places(tree))))
    parent = reduce(getitem, path, tree)
    old = parent[key]
    action = draw(st.sampled_from(["same type", "same type", "any type", "remove", "repeat"]))
    if action == "remove":
        del parent[key]
    elif action == "repeat" and isinstance(parent, list):
        parent.append(old)
    elif action == "repeat":
        parent[draw(WORDS)] = old
    elif action == "same type":  # gets past the schema, to the code that uses the value
        parent[key] = draw({str: WORDS, int: NUMBERS, float: NUMBERS}.get(type(old), values))
    else:
        parent[key] = draw(values)
    return tree


def damaged_manifests(content):
    trees = damaged_tree(json.loads(content), JSON_VALUES)
    return trees.map(lambda tree: json.dumps(tree).encode())


def run(*args):
    """The exit status and the error line. A hang ends the tests with every thread's stack."""
    faulthandler.dump_traceback_later(HANG_SECONDS, exit=True, file=sys.__stderr__)
    try:
        with redirect_stderr(io.StringIO()) as stderr:
            status = main([*map(str, args), "--quiet"])
    finally:
        faulthandler.cancel_dump_traceback_later()
    message = stderr.getvalue()
    if status:
        assert status in (1, 2) and message.startswith("error: ") and message.count("\n") == 1
    return status, message


@pytest.fixture(scope="module", autouse=True)
def offline():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HUB_OFFLINE", "1")
        yield


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    root = tmp_path_factory.mktemp("built")
    text = write_corpus(root / "tiny.txt", 20)
    arguments = "--train", text, "--holdout", 0.2, "--vocab-size", 300
    assert run("build", *arguments, "-o", root / "dataset")[0] == 0
    assert run("verify", root / "dataset")[0] == 0
    return root / "dataset"


@pytest.fixture
def dataset(built, tmp_path):
    return shutil.copytree(built, tmp_path / "dataset")


@examples(150)
@given(data=st.data())
def test_manifest(built, tmp_path, data):
    content = (built / manifest.PATH).read_bytes()
    path = tmp_path / "manifest.json"
    path.write_bytes(data.draw(damaged_bytes(content) | damaged_manifests(content)))
    with suppress(InputError):
        found = manifest.read_manifest(path)
        assert all((built / name).resolve().is_relative_to(built) for name in found.files)
        path.write_bytes(found.to_bytes())


def test_a_manifest_with_half_a_surrogate_pair_is_refused(dataset):
    path = dataset / manifest.PATH
    path.write_bytes(path.read_bytes().replace(b'"title": "', b'"title": "\\ud800'))
    with pytest.raises(InputError, match="manifest"):
        manifest.read_manifest(path)


@examples(100)
@given(data=st.data())
def test_verify_with_a_damaged_manifest(built, dataset, data):
    content = data.draw(damaged_manifests((built / manifest.PATH).read_bytes()))
    (dataset / manifest.PATH).write_bytes(content)
    status, message = run("verify", dataset)
    assert status < 2 or "upgrade tokenmill" in message


@pytest.mark.parametrize("key", ["documents", "separators", "tokens", "text_bytes", "files"])
@pytest.mark.parametrize("number", [0, 2**63, 10**400])
def test_verify_fails_a_count_that_is_far_off(built, dataset, key, number):
    content = (built / manifest.PATH).read_text()
    changed = re.sub(rf'"{key}": \d+', f'"{key}": {number}', content)
    (dataset / manifest.PATH).write_text(changed)
    assert run("verify", dataset)[0] == (changed != content)


@pytest.mark.parametrize("kind", ["ids", "offsets"])
@examples(25)
@given(data=st.data())
def test_verify_fails_a_changed_array_whose_hash_is_listed(built, dataset, kind, data):
    name = f"tokenized/tiny_train_{kind}.npy"
    array = numpy.load(built / name)
    place = data.draw(st.sampled_from(range(len(array))))
    array[place] ^= array.dtype.type(1 << data.draw(st.integers(0, 8 * array.itemsize - 1)))
    numpy.save(dataset / name, array)
    tree = json.loads((built / manifest.PATH).read_bytes())
    tree["files"][name] = structs.asdict(FileRecord.of(dataset / name))
    (dataset / manifest.PATH).write_text(json.dumps(tree))
    status, message = run("verify", dataset)
    assert status == 1 and "SHA-256" not in message


RECIPE = {
    "title": "Tiny",
    "language": ["en"],
    "corpus": {
        "tiny": {
            "train": ["a.txt"],
            "holdout": 0.1,
            "vocab_size": 300,
            "special_token": [EOT],
            "limit": "2MB",
            "format": ["llmc"],
            "expect": {"train_tokens": 5},
        },
        "other": {"train": "b.csv", "valid": "c.csv", "tokenizer": "tiny", "encoding": "latin-1"},
    },
}


def try_recipe(path, content):
    """Only parses: no source or tokenizer that the recipe names is opened."""
    path.write_bytes(content)
    with suppress(InputError):
        recipe = read_recipe(str(path), {})
        return saved_recipe.to_bytes(recipe, recipe.corpora, {})


def test_the_undamaged_recipe_is_read(tmp_path):
    assert try_recipe(tmp_path / "recipe.toml", tomli_w.dumps(RECIPE).encode())


@examples(150)
@given(
    damaged_bytes(tomli_w.dumps(RECIPE).encode())
    | damaged_tree(RECIPE, TOML_VALUES).map(lambda tree: tomli_w.dumps(tree).encode())
)
def test_recipe(tmp_path, content):
    try_recipe(tmp_path / "recipe.toml", content)


@examples(200)
@given(
    st.sampled_from(list(CORPUS_KEYS)),
    WORDS | NUMBERS | TOML_VALUES | st.dates(),
)
def test_any_value_for_a_recipe_key(tmp_path, key, value):
    table = {"corpus": {"tiny": {"train": "a.txt", "vocab_size": 300, key: value}}}
    try_recipe(tmp_path / "recipe.toml", tomli_w.dumps(table).encode())


@pytest.mark.parametrize(
    ("read", "size_limit", "template"),
    [
        (manifest.read_manifest, limits.MANIFEST_BYTES, '{"about": %s}'),
        (lambda path: read_recipe(str(path), {}), limits.RECIPE_BYTES, "title = %s"),
    ],
    ids=["manifest", "recipe"],
)
def test_size_and_nesting_limits(tmp_path, read, size_limit, template):
    path = tmp_path / "settings"

    def refusal():
        with pytest.raises(InputError, match=str(path)) as error:
            read(path)
        return str(error.value)

    for lists in (limits.NESTING - 1, limits.NESTING, 100_000):  # within one table
        path.write_text(template % ("[" * lists + "]" * lists))
        assert (f"limit of {limits.NESTING} levels" in refusal()) == (lists >= limits.NESTING)
    os.truncate(path, size_limit + 1)  # sparse, so it takes no room
    assert "past the limit of" in refusal()


@examples(150)
@given(st.lists(damaged_bytes(header(2, 8) + bytes(range(16))), min_size=1, max_size=2))
def test_an_array_that_is_read_is_what_numpy_reads(tmp_path, shards):
    paths = [tmp_path / f"{number}.npy" for number in range(len(shards))]
    for path, content in zip(paths, shards, strict=True):
        path.write_bytes(content)
    try:
        tokens = NpyFiles(paths)
    except InputError:
        return
    assert tokens.read(0, len(tokens)) == b"".join(numpy.load(path).tobytes() for path in paths)


ROWS = [{"id": number, "text": text[:40]} for number, text in enumerate(documents(6))]
JSONL = "".join(json.dumps(row, ensure_ascii=row["id"] % 2) + "\n" for row in ROWS).encode()


def as_csv():
    text = io.StringIO()
    csv.writer(text).writerows([ROWS[0], *(row.values() for row in ROWS)])
    return text.getvalue().encode()


def as_parquet():
    file = io.BytesIO()
    table = pyarrow.Table.from_pylist(ROWS)
    pyarrow.parquet.write_table(table, file, row_group_size=4, compression="none")
    return file.getvalue()


SOURCES = {
    "a.txt": EOT.join(row["text"] for row in ROWS).encode(),
    "a.jsonl": JSONL,
    "a.csv": as_csv(),
    "a.parquet": as_parquet(),
    "a.jsonl.gz": gzip.compress(JSONL, mtime=0),
    "a.csv.zst": pyzstd.compress(as_csv()),
    "a.jsonl.xz": lzma.compress(JSONL),
    "a.json": text_support.json_array(ROWS, indent=1),
    "a.tsv": text_support.delimited(ROWS, delimiter="\t"),
    "a.wet": text_support.wet([row["text"] for row in ROWS]),
    "a.arrow": text_support.arrow(ROWS),
    "a.tar": text_support.tar({"é" * 60 + ".jsonl": JSONL}, tarfile.PAX_FORMAT)[:4096],
    "a.zip": text_support.zipped({"a.jsonl": JSONL}),
}
READING = st.sampled_from(
    [
        *((), (), (), ("--errors", "replace"), ("--newlines", "lf"), ("--limit", 150)),
        *(("--bad-rows", "skip"), ("--quoting", "none"), ("--separator", "paragraph")),
    ]
)


def encode(built, source, content, *flags):
    source.write_bytes(content)
    output = source.with_name("ids.npy")
    status, message = run(
        "encode", source, "--tokenizer", built / "tokenizer/tiny", "-o", output, *flags
    )
    assert status == 0 or source.name in message
    return status


@pytest.mark.parametrize("name", SOURCES)
def test_the_undamaged_source_is_read(built, tmp_path, name):
    assert encode(built, tmp_path / name, SOURCES[name]) == 0
    assert len(NpyFiles([tmp_path / "ids_offsets.npy"])) == len(ROWS) + 1


@pytest.mark.parametrize("name", SOURCES)
@examples(25)
@given(data=st.data(), flags=READING)
def test_source(built, tmp_path, name, data, flags):
    encode(built, tmp_path / name, data.draw(damaged_bytes(SOURCES[name])), *flags)


@examples(40)
@given(damaged_tree(ROWS, JSON_VALUES), READING)
def test_json_rows_of_any_shape(built, tmp_path, rows, flags):
    encode(built, tmp_path / "a.jsonl", "\n".join(map(json.dumps, rows)).encode(), *flags)


def test_a_parquet_column_name_that_is_not_utf8_is_refused(built, tmp_path):
    content = SOURCES["a.parquet"].replace(b"\x02id", b"\x02\xffd")
    assert encode(built, tmp_path / "a.parquet", content) == 2


@pytest.mark.parametrize("column", ["text", "unused"])
def test_a_deeply_nested_json_row_does_not_overflow_the_stack(built, tmp_path, column):
    row = f'{{"{column}": {"[" * 500_000}{"]" * 500_000}}}'
    assert encode(built, tmp_path / "a.jsonl", JSONL + row.encode()) == 2
