"""A mixture that takes every step, of parts that share documents in every way."""

import json
import random
from pathlib import Path

import tomli_w
from support import EOT, documents

REASONS = {
    "where: score > 0",
    "contaminated",
    "exact copy",
    "near copy",
    "exact copy of held-out",
    "near copy of held-out",
}


def write_mixture(count, **changes):
    """Writes its sources and `mixture.toml`. A document's first word is its number in the pool."""
    rng = random.Random(0)
    long = (text.strip() for text in documents(3 * count, 5) if len(text.split()) > 40)
    pool = [f"{number} {text}" for number, text in enumerate(long)][:count]

    def drawn(total):
        return [text + rng.choice(["", "", " PS"]) for text in rng.choices(pool, k=total)]

    rows = [{"text": text, "score": i % 5} for i, text in enumerate(drawn(count))]
    Path("web.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    for name, total in (("tales.txt", count), ("tales-valid.txt", count // 10)):
        Path(name).write_bytes("".join(text + EOT for text in drawn(total)).encode())
    Path("quiz.jsonl").write_text("".join(json.dumps({"q": text}) + "\n" for text in pool[:10]))
    mixture = {"mix": {"web": 3, "tales": 2}, "vocab_size": 300, "dedup": "near"}
    corpora = {
        "web": {"train": "web.jsonl", "where": "score > 0", "holdout": 0.1},
        "tales": {"train": "tales.txt", "valid": "tales-valid.txt"},
        "all": mixture | {"decontaminate": "quiz.jsonl"} | changes,
    }
    Path("mixture.toml").write_text(tomli_w.dumps({"corpus": corpora}))
    return "mixture.toml"
