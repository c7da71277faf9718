"""`--format parquet` gives back exactly the array's documents."""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pyarrow.parquet as pq
import pytest
from hub_server import hub_fixture  # noqa: F401
from hypothesis import given
from hypothesis import strategies as st
from support import write_corpus

from tokenmill import InputError, build_dataset
from tokenmill.runtime.resources import Runtime
from tokenmill.tokenized.array import TokenArray
from tokenmill.tokenized.exports import export, export_array, parquet
from tokenmill.tokenized.npy import NpyFiles
from tokenmill.tokenizer.model import Model

WIDE = Model({0: b"a", 70_000: b"b"}, [])


def write(folder, documents, max_memory=256_000_000, **options):
    np.save(folder / "ids.npy", np.concatenate(documents).astype("<u4"))
    np.save(folder / "offsets.npy", np.cumsum([0, *map(len, documents)]).astype("<u8"))
    array = TokenArray(
        {"ids": NpyFiles([folder / "ids.npy"])}, NpyFiles([folder / "offsets.npy"]), 0
    )
    return export_array(
        "parquet",
        array,
        WIDE,
        folder / "x.parquet",
        runtime=Runtime(folder, max_memory=max_memory),
        **options,
    )


@given(
    documents=st.lists(
        st.lists(st.integers(0, 70_000), min_size=1, max_size=9), min_size=1, max_size=9
    ),
    shard=st.integers(1, 30),
    group=st.integers(1, 12),
    block=st.integers(1, 5),
)
def test_rows_are_whole_documents_in_order(documents, shard, group, block):
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.object(export, "BLOCK", block),
        patch.object(parquet, "_GROUP_TOKENS", group),
    ):
        paths = write(Path(folder), documents, shard_tokens=shard)
        assert paths == sorted(Path(folder).glob("x_*.parquet"))
        files = [pq.read_table(path)["input_ids"].to_pylist() for path in paths]
    assert [row for rows in files for row in rows] == documents
    assert all(rows and sum(map(len, rows[:-1])) < shard for rows in files)


def test_a_lone_array_that_fits_one_file_has_the_name_that_was_given(tmp_path):
    assert write(tmp_path, [[1, 2]]) == [tmp_path / "x.parquet"] == list(tmp_path.glob("x*"))


def test_a_document_too_long_for_a_row_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "ROW_TOKENS", 3)
    with pytest.raises(InputError, match=r"document 1 has 4 tokens.*separator"):
        write(tmp_path, [[1, 2, 3], [1, 2, 3, 4]])


def test_a_row_too_long_for_the_memory_is_refused_with_the_cap_that_does(tmp_path):
    documents = [[1], np.ones(3_000_000, "<u4")]
    with pytest.raises(InputError, match="document 1 has 3,000,000 tokens") as refusal:
        write(tmp_path, documents)
    assert not list(tmp_path.glob("*.parquet"))
    megabytes = int(re.search(r"--max-memory (\d+)MB", refusal.value.message)[1])
    (path,) = write(tmp_path, documents, max_memory=megabytes * 10**6)
    assert pq.read_metadata(path).num_rows == 2


READER = """
import datasets, json, sys

found = []
for streaming in (False, True):
    splits = datasets.load_dataset(sys.argv[1], revision=sys.argv[2], streaming=streaming)
    found.append({name: [row["input_ids"] for row in rows] for name, rows in splits.items()})
print(json.dumps(found))
"""


@pytest.mark.slow
@pytest.mark.integration
def test_load_dataset_gives_the_ids_of_a_published_dataset(hub, tmp_path):
    built = build_dataset(
        tmp_path / "out",
        train=write_corpus(tmp_path / "a.txt"),
        vocab_size=300,
        holdout=0.1,
        format="parquet",
        shard_tokens=20_000,
        publish="tester/rows",
    )
    assert len(built.corpus("a").exports["parquet"]["train"]) > 1
    command = [sys.executable, "-c", READER, "tester/rows", built.publication.commit]
    loaded, streamed = json.loads(subprocess.check_output(command))
    expected = {
        name: [document.tolist() for document in built.array("a", name)]
        for name in ("train", "validation")
    }
    assert loaded == streamed == expected
