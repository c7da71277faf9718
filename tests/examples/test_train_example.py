"""`examples/train.py` learns, resumes and runs on two ranks."""

import os
import re
import socket
import subprocess
import sys
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from support import write_corpus

from tokenmill import Batches, build_dataset, load_tokens

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).parents[2] / "examples/train.py"


def small_dataset(folder, seed=0):
    """Its small vocabulary makes a step much quicker than on the demo."""
    text, dataset = write_corpus(folder / "a.txt", 1500, seed), folder / str(seed)
    build_dataset(dataset, train=text, holdout=0.1, vocab_size=400, no_verify=True)
    return dataset


def start(dataset, checkpoint, steps, **env):
    command = [sys.executable, EXAMPLE, dataset, "--steps", str(steps), "--checkpoint", checkpoint]
    env = os.environ | {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""} | env
    return subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True)


def figures(run):
    """By step: the training loss, the validation loss and the bits per byte."""
    printed = run.communicate(timeout=900)[0]
    assert run.returncode == 0
    report, _, sample = printed.partition("sample:\n")
    lines = [list(map(float, re.findall(r"[\d.]+", line))) for line in report.splitlines()]
    assert bool(sample.strip()) == bool(lines)
    return {int(step): rest for step, *rest in lines}


def test_the_loss_falls_well_below_a_unigram_models(tmp_path):
    build_dataset(demo := tmp_path / "demo", "demo", no_verify=True)
    reports = figures(start(demo, tmp_path / "a.pt", 200))
    counts = np.bincount(load_tokens(demo, "stdlib"), minlength=8000) + 1
    valid = Batches(demo, "stdlib", "valid", batch_size=16, context_length=64)
    targets = np.concatenate([y for _, y in islice(valid, 20)])
    unigram = -np.log(counts[targets] / counts.sum()).mean()
    _, loss, bits_per_byte = reports[200]
    assert loss < unigram - 0.8
    assert loss < reports[100][1]
    assert 3 < loss / np.log(2) / bits_per_byte < 4.5  # the bytes of a token


def test_a_run_that_is_stopped_and_resumed_gives_the_same_losses(tmp_path):
    dataset = small_dataset(tmp_path)
    unbroken = start(dataset, tmp_path / "a.pt", 25)
    first = figures(start(dataset, tmp_path / "b.pt", 10))
    assert figures(start(dataset, tmp_path / "b.pt", 25)) == figures(unbroken)
    assert list(first) == [10]
    one, other = (torch.load(tmp_path / name, weights_only=True)[2] for name in ("a.pt", "b.pt"))
    assert all(torch.equal(one[name], other[name]) for name in one)


def test_a_checkpoint_of_another_tokenizer_is_refused(tmp_path):
    def run(seed):
        command = [sys.executable, EXAMPLE, small_dataset(tmp_path, seed), "--steps", "1"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert run(0).returncode == 0
    assert "transformer.pt has another tokenizer" in run(1).stderr  # of the same size


def test_two_ranks_learn_what_one_does(tmp_path):
    """Started as `torchrun` starts them, whose own store would listen on every interface."""
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    store = torch.distributed.TCPStore(
        "127.0.0.1", port, is_master=True, master_listen_fd=listener.detach()
    )
    env = {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(store.port),
        "WORLD_SIZE": "2",
        "TORCHELASTIC_USE_AGENT_STORE": "True",
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    }
    dataset = small_dataset(tmp_path)
    ranks = [start(dataset, tmp_path / "two.pt", 20, RANK=rank, **env) for rank in "01"]
    leading, other = map(figures, ranks)
    alone = figures(start(dataset, tmp_path / "one.pt", 20))
    assert not other
    assert leading[20][1:] == pytest.approx(alone[20][1:], abs=0.002)
