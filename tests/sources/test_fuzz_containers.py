"""A container that is cut or damaged gives all its documents, or an error that names it.

TOKENMILL_FUZZ multiplies the number of tries.
"""

import random
import zipfile

import pyarrow as pa
import pytest
from support import EFFORT, documents
from text_support import (
    COMPRESSORS,
    arrow,
    as_files,
    json_array,
    jsonl,
    parquet,
    read_file,
    tar,
    zipped,
)

from tokenmill.errors import InputError

pytestmark = pytest.mark.fuzz

TRIES = 25 * EFFORT
TEXTS = [text[:200] for text in documents(12)]
FILES = as_files(TEXTS)
CHECKED_PARQUET = parquet(
    pa.table({"text": TEXTS}), compression="none", use_dictionary=False, write_page_checksum=True
)

# In these, a checksum covers all the text.
CHECKED = {
    **{f"a.jsonl.{ending}": pack(jsonl(TEXTS)) for ending, pack in COMPRESSORS.items()},
    **{f"a.tar.{ending}": pack(tar(FILES)) for ending, pack in COMPRESSORS.items()},
    "a.zip": zipped(FILES),
    "stored.zip": zipped(FILES, zipfile.ZIP_STORED),
    "bzip2.zip": zipped(FILES, zipfile.ZIP_BZIP2),
    "nested.zip": zipped({"a.tar": tar(FILES)}),
    "a.parquet": CHECKED_PARQUET,
}
# In these, only lengths and marks show damage, so a changed letter goes unseen.
UNCHECKED = {
    "a.tar": tar(FILES),
    "a.json": json_array(TEXTS),
    "a.arrow": arrow(TEXTS, rows=3),
    "a.feather": arrow(TEXTS, pa.ipc.new_file, 3),
}
CONTAINERS = CHECKED | UNCHECKED


def documents_or_none(folder, name, data):
    try:
        return read_file(folder, name, data).documents
    except InputError as error:
        assert name in error.message and "\n" not in error.message
        return None


@pytest.mark.parametrize("name", CONTAINERS)
def test_a_cut_container(tmp_path, name):
    rng, data = random.Random(name), CONTAINERS[name]
    assert documents_or_none(tmp_path, name, data) == TEXTS
    between_records = [*range(512, min(len(data), 4096), 512), len(data) - 8]
    for size in [*between_records, *(rng.randrange(1, len(data)) for _ in range(TRIES))]:
        assert documents_or_none(tmp_path, name, data[:size]) in (None, TEXTS), size


@pytest.mark.parametrize("name", CONTAINERS)
def test_a_damaged_container(tmp_path, name):
    rng = random.Random(name)
    for _ in range(TRIES):
        data = bytearray(CONTAINERS[name])
        at = rng.randrange(len(data.rstrip(b"\0")))
        data[at] ^= rng.choice([1 << rng.randrange(8), rng.randrange(1, 256)])
        found = documents_or_none(tmp_path, name, bytes(data))
        if name in CHECKED:
            assert found in (None, TEXTS), at
        elif name in ("a.tar", "a.json"):
            assert found is None or len(found) == len(TEXTS), at


@pytest.mark.parametrize("name", CONTAINERS)
def test_nothing_may_follow_a_container(tmp_path, name):
    assert documents_or_none(tmp_path, name, CONTAINERS[name] + b"more text") is None


def test_a_parquet_page_that_fails_its_checksum_is_refused(tmp_path):
    data = CHECKED_PARQUET.replace(TEXTS[5].encode(), TEXTS[5].encode().swapcase(), 1)
    assert documents_or_none(tmp_path, "a.parquet", data) is None


@pytest.mark.parametrize("column", [b"text", b"note"])
def test_a_parquet_column_whose_type_is_damaged(tmp_path, column):
    data = parquet(pa.table({"text": TEXTS, "note": TEXTS}))
    in_schema = b"\x25\x02\x18\x04" + column  # after the type: optional, and the name
    damaged = data.replace(b"\x15\x0c" + in_schema, b"\x15\x08" + in_schema)  # bytes become floats
    assert damaged != data
    assert documents_or_none(tmp_path, "a.parquet", damaged) in (None, TEXTS)
