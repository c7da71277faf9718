"""Kills builds at seeded points, and checks what each kill leaves and each rerun makes.

It runs as a process of its own, which imports everything once and then forks.
"""

import itertools
import os
import random
import shutil
import signal
import sys
from pathlib import Path

import tokenizers  # noqa: F401
from mixture_support import write_mixture
from support import snapshot

from tokenmill.build import runner  # noqa: F401
from tokenmill.card import card_data, readme  # noqa: F401
from tokenmill.cli import main
from tokenmill.corpus import ledger  # noqa: F401
from tokenmill.verify import checks  # noqa: F401

FILE_EVENTS = {"open", "os.rename", "os.remove", "os.mkdir", "os.rmdir"}


def run(*args, kill_at=None):
    """The file operations before the last manifest is in place, and the exit status."""
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        events = itertools.count()

        def count(event, details):
            if event in FILE_EVENTS and (number := next(events)) == kill_at:
                os.kill(os.getpid(), signal.SIGKILL)
            if event == "os.rename" and str(details[1]).endswith("build/manifest.json"):
                os.write(writer, b"%d " % number)

        sys.addaudithook(count)
        status = main([*args, "--quiet"])
        os._exit(status)
    os.close(writer)
    with os.fdopen(reader) as pipe:
        return max(map(int, pipe.read().split()), default=0), os.waitstatus_to_exitcode(
            os.waitpid(child, 0)[1]
        )


def published(folder):
    return {path: data for path, data in snapshot(folder).items() if path[0] != "."}


def plain():
    """The arguments of an earlier build, and of the one that replaces it."""
    build = ["build", "--train", "c.txt", "--valid", "v.txt", "--vocab-size"]
    return [*build, "280", "--shard-tokens", "20000"], [*build, "300"]


def mixture():
    build = ["build", write_mixture(80)]
    return [*build, "--dedup", "exact", "--shuffle", "1"], build


def loop(kills, earlier, build):
    os.environ.update(TOKENMILL_BLOCK_BYTES="1500", TOKENMILL_PIECE_BYTES="8000")
    assert run(*earlier, "-o", "old")[1] == 0
    shutil.copytree("old", "new")
    events, _ = run(*build, "-o", "new")
    old, new = snapshot("old"), snapshot("new")

    rng, unfinished = random.Random(0), 0
    # A third of the kills fall at the end, where the files are moved into place.
    points = [rng.randrange(events - 60 if i % 3 == 0 else 0, events + 20) for i in range(kills)]
    for number, latest in enumerate(points):
        # The number of operations varies a little with how the threads share the work.
        for point in range(latest, 0, -10):
            shutil.rmtree("out", ignore_errors=True)
            shutil.copytree("old", "out")
            if status := run(*build, "-o", "out", kill_at=point)[1]:
                break
        assert status == -signal.SIGKILL, point
        is_whole = published("out") in (old, new)
        assert is_whole or not Path("out/build/manifest.json").exists(), point
        assert run("verify", "out")[1] == (0 if is_whole else 1), point
        unfinished += not is_whole
        left = sorted(path for path in Path("out/.tokenmill").rglob("*") if path.is_file())
        # The claims and the manifests are synced to the disk, so they cannot be torn.
        left = [path for path in left if path.parent.name != ".tokenmill" or path.suffix != ".json"]
        if number % 2:
            for path in rng.sample(left, min(len(left), 4)):  # as a power cut leaves them
                data = path.read_bytes()
                path.write_bytes(data[: len(data) // 2].ljust(rng.choice([0, len(data)]), b"\0"))
        assert run(*build, "-o", "out")[1] == 0, point
        assert snapshot("out") == new, point
    assert 0 < unfinished < kills
    print(f"{kills} kills among {events} file operations; {unfinished} left the folder unfinished")


if __name__ == "__main__":
    loop(int(sys.argv[1]), *{"plain": plain, "mixture": mixture}[sys.argv[2]]())
