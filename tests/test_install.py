"""What must work after a plain install. CI runs this beside an old and a new `transformers`."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hub_server import USER, hub_fixture  # noqa: F401
from support import tokenmill

pytestmark = pytest.mark.slow

WITH_TRANSFORMERS = """
import sys, tokenmill, transformers

folder, text = sys.argv[1:]
theirs = transformers.AutoTokenizer.from_pretrained(folder).encode(text)
assert theirs == list(tokenmill.Tokenizer.load(folder).encode(text))
"""


def test_the_demo_builds_verifies_and_publishes(hub, tmp_path):
    demo, repo = tmp_path / "demo", f"{USER}/demo"
    tokenmill("build", "demo", "-o", demo)
    tokenmill("verify", demo)
    tokenmill("publish", demo, repo)
    array = "tokenized/stdlib_train_ids.npy"
    assert hub.read(repo)[array] == (demo / array).read_bytes()


def test_a_dataset_on_the_hub_is_read_by_name(hub, tmp_path):
    rows = "".join(json.dumps({"text": f"row {number}"}) + "\n" for number in range(500))
    hub.write("someone/rows", {"train.jsonl": rows.encode(), "test.jsonl": b'{"text": "no"}\n'})
    tokenmill("train", "hf://datasets/someone/rows", "--vocab-size", 260, "-o", tmp_path / "out")
    assert "row" in json.loads((tmp_path / "out/vocab.json").read_text())


def test_transformers_and_tokenmill_work_in_one_process(built):
    pytest.importorskip("transformers")
    script = [sys.executable, "-c", WITH_TRANSFORMERS]
    subprocess.run([*script, built / "tokenizer/a", "the naïve cat's 42 houses"], check=True)


def test_a_compiler_below_the_least_stops_the_build_at_once(tmp_path):
    if not (shutil.which("cmake") and shutil.which("g++")):
        pytest.skip("needs cmake and g++")
    older = tmp_path / "older.cmake"
    older.write_text("set(CMAKE_CXX_COMPILER_VERSION 9.4.0)\n")
    command = ["cmake", Path(__file__).parents[1], f"-DCMAKE_PROJECT_INCLUDE={older}"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode
    assert "tokenmill needs GCC 11" in done.stderr
