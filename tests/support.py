"""What many tests share: the command line, made-up text, and HF as the judge."""

import hashlib
import json
import os
import random
import subprocess
import sys
from functools import cache
from pathlib import Path

EOT = "<|endoftext|>"
COMMAND = [sys.executable, "-m", "tokenmill"]
EFFORT = int(os.environ.get("TOKENMILL_FUZZ", "1"))  # multiplies the tries of each `fuzz` test

_SAMPLE = (
    "the a of and to in it was he she they said little big dog cat house tree water friend happy "
    "play run found it's don't we'll Lily Tom London 7 42 2024 3.14 naïve café über Москва слово "
    "東京 日本語 中文 🙂 x_1 foo(bar) {} -> ..."
)
_WORDS = _SAMPLE.split()


def tokenmill(*args, status=0, env=None, **options):
    """Runs the command line in a process of its own, and checks how it ends."""
    done = subprocess.run(
        [*COMMAND, *map(str, args)],
        capture_output=True,
        text=True,
        env={**os.environ, **(env or {})},
        **options,
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stdout + done.stderr
    return done


def refusal(*args, status=2, **options):
    """The one line with which the command line refuses."""
    lines = tokenmill(*args, status=status, **options).stderr.splitlines()
    (cause,) = [line for line in lines if not line.startswith("note: ")]
    assert cause.startswith("error: ")
    return cause


def documents(count, seed=0):
    rng = random.Random(seed)

    def word():
        if rng.random() < 0.15:
            return "".join(rng.choices("etaoinshrdlu", k=rng.randint(2, 9)))
        return rng.choice(_WORDS)

    def sentence():
        words = " ".join(word() for _ in range(rng.randint(3, 14)))
        return words + rng.choice([". ", "! ", ".\n", ",  ", ".\n\n", ":\n\t"])

    return ["".join(sentence() for _ in range(rng.randint(1, 12))) for _ in range(count)]


@cache
def _corpus(count, seed):
    return "".join(text + EOT for text in documents(count, seed)).encode()


def write_corpus(path, count=300, seed=0):
    path.write_bytes(_corpus(count, seed))
    return path


def snapshot(folder, *, with_results=False):
    """Every file below a folder, by its relative path, but for what a build keeps on the side."""
    aside = (".replaced-tokenizers/", *([] if with_results else [".tokenmill/steps/"]))
    paths = {path.relative_to(folder).as_posix(): path for path in Path(folder).rglob("*")}
    return {
        name: path.read_bytes()
        for name, path in paths.items()
        if path.is_file() and not name.startswith(aside)
    }


def rehash(folder):
    """Makes a manifest's file hashes match, so that only the deeper checks can find a change."""
    path = Path(folder, "build/manifest.json")
    manifest = json.loads(path.read_bytes())
    for name in manifest["files"]:
        data = Path(folder, name).read_bytes()
        manifest["files"][name] = {"sha256": hashlib.sha256(data).hexdigest(), "bytes": len(data)}
    path.write_text(json.dumps(manifest))


def hf_encoder(tokenizer_json):
    """HF's ids for a text, under `tokenizers` 0.23 or 1.x."""
    import tokenizers

    judge = tokenizers.Tokenizer.from_file(str(tokenizer_json))
    if hasattr(judge, "compile"):
        judge = judge.compile()
    return lambda text: list(judge.encode(text, add_special_tokens=False).ids)
