"""Kills, full disks, Ctrl-C, rival builds, changing sources and too little memory."""

import errno
import json
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from support import COMMAND, EOT, refusal, snapshot, write_corpus

from tokenmill import Tokenizer
from tokenmill.build.workspace import open_workspace
from tokenmill.runtime import resources
from tokenmill.runtime.threads import ordered_map
from tokenmill.tokenized.writer import ArrayWriter
from tokenmill.training import trainer, word_counts

BUILD = ["build", "--train", "c.txt", "--valid", "v.txt", "--vocab-size", "300", "--no-verify"]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_corpus(tmp_path / "c.txt", 200)
    write_corpus(tmp_path / "v.txt", 20, seed=1)


@pytest.mark.slow
@pytest.mark.parametrize(("kills", "kind"), [(30, "plain"), (12, "mixture")])
def test_builds_killed_at_many_points_rerun_to_the_same_bytes(kills, kind):
    done = subprocess.run(
        [sys.executable, Path(__file__).with_name("kill_loop.py"), str(kills), kind],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith(f"{kills} kills")


def fail_on_call(monkeypatch, owner, name, number, action):
    """Returns the list of calls."""
    real, calls = getattr(owner, name), []

    def wrapper(*args, **kwargs):
        calls.append(args)
        if len(calls) == number:
            action()
        return real(*args, **kwargs)

    monkeypatch.setattr(owner, name, wrapper)
    return calls


def disk_full():
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("packed", [False, True])
def test_a_rerun_keeps_the_training_and_the_finished_pieces(cli, monkeypatch, packed):
    build = [*BUILD, "--errors", "replace"] if packed else BUILD  # a stream, like gzip: one piece
    calls = fail_on_call(monkeypatch, ArrayWriter, "write", 0, disk_full)
    cli(*build, "-o", "whole")
    blocks = len(calls)
    fail_on_call(monkeypatch, ArrayWriter, "write", blocks * 2 // 3, disk_full)
    assert "make room" in cli(*build, "-o", "out", status=1).err
    calls.clear()
    notes = cli(*build, "-o", "out").err
    assert "reused the pieces" in notes and "reused: tokenizer c" in notes
    assert len(calls) < blocks * 2 // 3
    assert snapshot("out") == snapshot("whole")


def test_a_rerun_keeps_the_counting(cli, monkeypatch):
    fail_on_call(monkeypatch, trainer, "train_on_counts", 1, disk_full)
    cli(*BUILD, "-o", "out", status=1)
    assert "reused: counts c" in cli(*BUILD, "-o", "out").err


def test_a_rerun_counts_again_if_the_counts_are_damaged(cli, monkeypatch):
    fail_on_call(monkeypatch, trainer, "train_on_counts", 1, disk_full)
    cli(*BUILD, "-o", "out", status=1)
    damaged = max(Path("out").glob("**/counts/*/*"), key=lambda path: path.stat().st_size)
    damaged.write_bytes(damaged.read_bytes()[::-1])
    assert "reused: counts c" not in cli(*BUILD, "-o", "out").err
    cli(*BUILD, "-o", "whole")
    assert snapshot("out") == snapshot("whole")


def test_a_write_that_really_fails_leaves_the_old_dataset(cli):
    cli(*BUILD, "-o", "out")
    before = snapshot("out")
    write_corpus(Path("c.txt"), 2000)
    cause = refusal(
        *BUILD,
        "-o",
        "out",
        status=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000)),
    )
    assert "make room" in cause
    assert {path: data for path, data in snapshot("out").items() if path[0] != "."} == before


def test_space_is_checked_first(cli, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: shutil._ntuple_diskusage(0, 0, 100))
    assert "100 B is free" in cli(*BUILD, "-o", "out", status=1).err


def test_any_torn_file_of_a_finished_dataset_is_redone(cli):
    cli(*BUILD, "-o", "out")
    before = snapshot("out")
    for path, data in before.items():
        Path("out", path).write_bytes(data[: len(data) // 2].ljust(len(data), b"\0"))
        cli(*BUILD, "-o", "out")
        assert snapshot("out") == before, path


def test_a_second_build_is_told_of_the_first():
    with open_workspace(Path("out")):
        assert "already running" in refusal(*BUILD, "-o", "out", status=1)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(
    "change", [lambda data: data[:999], lambda data: data + b"more", bytes.upper, None]
)
@pytest.mark.parametrize(("owner", "name"), [(trainer, "train_on_counts"), (ArrayWriter, "write")])
def test_a_source_that_changes_is_an_error(cli, monkeypatch, owner, name, change):
    source = Path("c.txt")
    fail_on_call(
        monkeypatch,
        owner,
        name,
        1,
        lambda: source.write_bytes(change(source.read_bytes())) if change else source.unlink(),
    )
    assert "c.txt changed during the run" in cli(*BUILD, "-o", "out", status=1).err
    assert not Path("out/build/manifest.json").exists()


def test_ctrl_c_stops_a_run_inside_the_kernel():
    Path("huge.txt").write_bytes(b"a" * 50_000_000)
    Tokenizer.from_counts({b"a" * 64: 1}, 263).save("tok")
    process = subprocess.Popen(
        [*COMMAND, "encode", "huge.txt", "--tokenizer", "tok", "-o", "o.npy"],
        stderr=subprocess.PIPE,
        text=True,
        # A job in the background inherits SIGINT as ignored, and Python then leaves it so.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while not Path(".o.npy.tokenmill/output").exists():
        assert process.poll() is None
        time.sleep(0.01)
    time.sleep(0.5)
    process.send_signal(signal.SIGINT)
    assert process.communicate()[1] == "error: interrupted\n"
    assert process.returncode == 130
    assert not list(Path().glob("*o.npy*"))


def random_words(count, repeats=1):
    words = np.random.default_rng(0).integers(97, 123, (count, 9), np.uint8)
    words[:, 0] = 32
    return (
        b"".join(row.tobytes() + EOT.encode() for row in np.array_split(words, count // 100))
        * repeats
    )


def test_counts_that_spill_give_the_same_merges(monkeypatch):
    Path("c.txt").write_bytes(random_words(150_000, repeats=3))
    expected = Tokenizer.train("c.txt", 1000).merges
    runs = fail_on_call(monkeypatch, resources.Runtime, "scratch_file", 0, None)
    monkeypatch.setattr(word_counts, "_SMALL_TABLE", 1_000_000)
    monkeypatch.setenv("TOKENMILL_BLOCK_BYTES", "500kB")
    assert Tokenizer.train("c.txt", 1000, threads=1, max_memory="256MB").merges == expected
    assert sum(call[1] == ".run" for call in runs) > 3


def peak_of(*args, status=0):
    """Runs the command line from a small parent: a child starts with its parent's peak."""
    script = (
        "import resource, subprocess, sys; status = subprocess.call(sys.argv[1:]); "
        "print(status, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, *COMMAND, *args, "--quiet"], capture_output=True, text=True
    )
    found, kilobytes = map(int, done.stdout.split())
    assert found == status, done.stderr
    return kilobytes * 1024, done.stderr


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads ru_maxrss as Linux gives it")
def test_too_many_words_name_the_options_that_then_fit():
    Path("c.txt").write_bytes(random_words(3_000_000) + Path("c.txt").read_bytes() * 2)
    train = ["train", "c.txt", "--vocab-size", "5000", "--max-memory", "256MB", "-o", "tok"]
    peak, error = peak_of(*train, status=1)
    remedies = re.findall(r"(--min-word-count|--train-sample) ([\d.]+)", error)
    assert len(remedies) == 2
    peaks = [peak, *(peak_of(*train, *remedy)[0] for remedy in remedies)]
    peaks.append(
        peak_of("encode", "c.txt", "--tokenizer", "tok", "--max-memory", "256MB", "-o", "o.npy")[0]
    )
    assert max(peaks) < 256e6


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads ru_maxrss as Linux gives it")
@pytest.mark.parametrize("family", ["qwen2", "llama3"])
def test_a_large_tokenizer_is_verified_within_the_cap_that_the_refusal_names(family):
    folder = Path(os.environ.get("TOKENMILL_TOKENIZERS", "/absent"), family)
    if not folder.exists():
        pytest.skip(f"TOKENMILL_TOKENIZERS names no folder that holds {family}")
    build = ["build", "c.txt", "--tokenizer", folder, "-o", "out", "--max-memory"]
    peak, error = peak_of(*build, "256MB", status=2)
    assert peak < 256e6 and not Path("out/tokenized").exists()
    (megabytes,) = re.findall(r"give --max-memory (\d+)MB", error)
    assert peak_of(*build, f"{megabytes}MB")[0] < int(megabytes) * 1e6


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads ru_maxrss as Linux gives it")
def test_near_copies_among_very_short_lines_are_sought_within_the_cap():
    Path("c.txt").write_text("".join(f"{number % 50_000:x}\n" for number in range(2_400_000)))
    flags = "--separator", "line", "--dedup", "near", "--vocab-size", "300", "-o", "out"
    assert peak_of("build", "c.txt", *flags, "--max-memory", "256MB")[0] < 256e6


@pytest.mark.slow
def test_short_lines_that_are_all_new_words_are_verified_within_the_cap():
    Path("c.txt").write_text("".join(f"{number}\n"[::-1] for number in range(1_000_000)))
    flags = "--separator", "line", "--dedup", "near", "--shuffle", "0", "--vocab-size", "300"
    assert peak_of("build", "c.txt", *flags, "-o", "out", "--max-memory", "256MB")[0] < 256e6


def test_a_cap_too_small_to_verify_in_is_refused_before_training(cli, monkeypatch):
    Path("c.txt").write_bytes(random_words(60_000))
    build = ["build", "c.txt", "--vocab-size", 60_000, "--max-memory", "256MB", "-o", "out"]
    with monkeypatch.context() as patch:
        patch.delattr("tokenmill._kernel.train")
        assert "give --max-memory 290MB" in cli(*build, status=2).err
    cli(*build, "--no-verify")
    assert "290MB" in cli("verify", "out", "--max-memory", "256MB", status=2).err
    cli("verify", "out", "--max-memory", "290MB")


def test_dropping_words_is_recorded(cli):
    cli(*BUILD, "--min-word-count", 2, "--train-sample", 0.5, "-o", "out")
    record = json.loads(Path("out/build/manifest.json").read_text())["tokenizers"]["tokenizer/c"]
    assert (record["training"]["min_word_count"], record["training"]["train_sample"]) == (2, 0.5)
    assert Tokenizer.load("out/tokenizer/c").merges != Tokenizer.train("c.txt", 300).merges


def test_a_text_repeated_gives_the_same_merges():
    Path("many.txt").write_bytes(Path("c.txt").read_bytes() * 100)
    assert Tokenizer.train("many.txt", 600).merges == Tokenizer.train("c.txt", 600).merges


def test_the_default_threads_follow_a_quota(monkeypatch):
    settings = {"cpu.max": [["max", "100000"], ["250000", "100000"]]}
    monkeypatch.setattr(resources, "_cgroup_settings", lambda name, *_: settings.get(name, []))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    assert resources.usable_cpus() == 3
    assert resources.Runtime(Path(), threads=64, max_memory=10**10).workers == 6
    monkeypatch.setenv("PYTHON_CPU_COUNT", "40")
    assert resources.Runtime(Path(), threads=64, max_memory=10**10).workers == 64


@pytest.mark.parametrize("threads", [1, 8])
def test_results_come_in_order_and_the_earliest_error_wins(threads):
    def work(number):
        time.sleep(number % 3 / 1000)
        if number >= 50:
            raise ValueError(number)
        return number

    finished = []
    with pytest.raises(ValueError, match=r"^50$"):
        finished.extend(ordered_map(work, range(10**9), threads))
    assert finished == list(range(50))
