"""A real Dask scheduler and two worker processes, on loopback."""

import gzip
import json
import os
import signal
import socket
import threading
import time
from pathlib import Path

import pytest
from mixture_support import write_mixture
from support import documents, snapshot, write_corpus

from tokenmill.corpus import duplicates
from tokenmill.runtime import executor

distributed = pytest.importorskip("distributed")
pytestmark = [pytest.mark.slow, pytest.mark.integration]

BUILD = [
    "build",
    "--train",
    "text",
    "--vocab-size",
    500,
    "--holdout",
    0.1,
    "--shard-tokens",
    "100k",
]


@pytest.fixture(scope="module")
def cluster():
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        yield cluster


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TOKENMILL_PIECE_BYTES", "50000")
    Path("text").mkdir()
    write_corpus(Path("text/a.txt"), 3000)
    Path("text/b.jsonl").write_text(
        "".join(json.dumps({"text": text}) + "\n" for text in documents(999, 1))
    )
    Path("text/c.txt.gz").write_bytes(gzip.compress("\r\n".join(documents(300, 2)).encode()))


@pytest.mark.usefixtures("many_cpus")
def test_one_thread_many_threads_and_a_cluster_give_the_same_bytes(cli, cluster):
    cli(*BUILD, "--threads", 1, "-o", "one")
    cli(*BUILD, "--threads", 8, "-o", "many")
    with distributed.Client(cluster) as client, distributed.get_task_stream(client) as stream:
        cli(*BUILD, "--scheduler", cluster.scheduler_address, "-o", "dask")
    assert snapshot("one") == snapshot("many") == snapshot("dask")
    assert len({task["worker"] for task in stream.data}) == 2
    assert max(task["nbytes"] for task in stream.data) < 10_000  # names and numbers, no tokens


@pytest.mark.usefixtures("many_cpus")
def test_a_filtered_mixture_has_the_same_bytes_however_it_is_run(cli, cluster, monkeypatch):
    build = ["build", write_mixture(600, tokens="150k", shard_tokens="100k", format="llmc")]
    cli(*build, "--threads", 1, "-o", "one")
    monkeypatch.setattr(duplicates, "_SMALL", 300)  # so that the bands lie in several parts
    cli(*build, "--threads", 8, "-o", "many")
    cli(*build, "--max-memory", "256MB", "-o", "capped")
    with distributed.Client(cluster) as client, distributed.get_task_stream(client) as stream:
        cli(*build, "--scheduler", cluster.scheduler_address, "-o", "dask")
    assert snapshot("one") == snapshot("many") == snapshot("capped") == snapshot("dask")
    assert len({task["worker"] for task in stream.data}) == 2


def test_appending_on_a_cluster_gives_the_bytes_of_a_fresh_build(cli, cluster):
    fixed = [*BUILD, "--tokenizer-train", "text/a.txt"]
    on_dask = ["--scheduler", cluster.scheduler_address, "-o", "dask"]
    more = ["--train", write_corpus(Path("more.txt"), 400, seed=4)]
    cli(*fixed, *on_dask)
    assert "copied" in cli(*fixed, *more, *on_dask).err
    cli(*fixed, *more, "-o", "fresh")
    assert snapshot("dask") == snapshot("fresh")


@pytest.mark.parametrize("sign", ["*.run", "*.npy"])
@pytest.mark.newest_only
def test_a_worker_killed_midway(cli, cluster, sign):
    cli(*BUILD, "-o", "one")
    killed = []
    with distributed.Client(cluster) as client:
        client.wait_for_workers(2)
        victim = min(client.run(os.getpid).values())

    def kill_at_the_first_file():
        while (
            not list(Path("dask/.tokenmill/scratch").glob(sign)) and not Path("dask/build").exists()
        ):
            time.sleep(0.001)
        os.kill(victim, signal.SIGKILL)
        killed.append(not Path("dask/build").exists())

    killer = threading.Thread(target=kill_at_the_first_file, daemon=True)
    killer.start()
    cli(*BUILD, "--scheduler", cluster.scheduler_address, "-o", "dask")
    killer.join()
    assert killed == [True]
    assert snapshot("one") == snapshot("dask")


def test_bad_text_on_a_worker_is_named(cli, cluster):
    Path("text/d.txt").write_bytes(b"ok\xffok")
    cause = cli(
        "train",
        "text",
        "--vocab-size",
        300,
        "--scheduler",
        cluster.scheduler_address,
        "-o",
        "t",
        status=2,
    ).err
    assert "d.txt: the byte at offset 2" in cause


def test_no_scheduler(cli, monkeypatch):
    monkeypatch.setattr(executor, "_CONNECT_SECONDS", 1)
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unanswered.getsockname()[1]}"
        assert "no Dask scheduler" in cli(*BUILD, "--scheduler", address, "-o", "out", status=1).err
