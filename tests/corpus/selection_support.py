"""Made-up documents, plain references for the kernel's fingerprints, and a built folder's facts."""

import json
import random
import re
import unicodedata
from pathlib import Path

import pyarrow.parquet
import tomli_w
from support import EOT

from tokenmill import open_dataset
from tokenmill.cli import main

_UNSPACED = re.compile(
    "[\u0e00-\u109f\u1780-\u17ff\u2e80-\u9fff\uac00-\ud7a3\U00020000-\U0003ffff]"
)
_PLAIN_MARKS = str.maketrans("。，！’“”—", '.,!\'""-')
# The marks that are only punctuation, by what stands before and after them: a letter, a digit, a
# letter of a script without spaces, or a gap.
_PUNCTUATION = {"u.|.u|l ": ".,;:!?'\"", "ll": "-", "d ": ".,;:", " l": "'\""}
_LETTERS = random.Random(0)
VOCABULARY = ["".join(_LETTERS.choices("etaoinshrdlu", k=3 + i % 6)) for i in range(3000)]
HANZI = [chr(code) for code in range(0x4E00, 0x5A00)]
THAI = [chr(code) + mark for code in range(0xE01, 0xE2F) for mark in ("", "\u0e35", "\u0e48")]


def _kinds(text):
    kinds = " "
    for char in text:
        category = unicodedata.category(char)
        if category[0] == "M" and kinds[-1] in "um":
            kinds += "m"
        elif category in ("Lo", "Lm") and _UNSPACED.match(char):
            kinds += "u"
        else:
            kinds += " " if char.isspace() else {"L": "l", "M": "l", "N": "d"}.get(category[0], "s")
    return kinds + " "


def words(text, symbols=None):
    """As near copies are judged; or else with `symbols` in place of every symbol."""
    if symbols is not None:
        kinds = _kinds(text)[1:]
        text = "".join(symbols if k == "s" else c for c, k in zip(text, kinds, strict=False))
    text = f" {text} ".translate(_PLAIN_MARKS)
    kinds, found = _kinds(text)[1:], []
    for run in re.finditer("um*|s+|[ld]+", kinds):
        word = text[run.start() : run.end()].upper().casefold()
        around = (kinds[run.start() - 1] + kinds[run.end()]).replace("m", "u")
        if run[0][0] == "s":
            marks = next((m for at, m in _PUNCTUATION.items() if re.fullmatch(at, around)), "")
            if set(word) <= set(marks) or (word, around) == ("'", "ll"):
                continue
        elif kinds[run.start() - 2 : run.start() + 1] == "lsl" and text[run.start() - 1] == "'":
            word = found.pop() + word
        found.append(word)
    return found


def runs(items, length):
    return {tuple(items[i : i + length]) for i in range(len(items) - length + 1)}


def jaccard(one, other):
    a, b = runs(words(one), 5), runs(words(other), 5)
    return len(a & b) / len(a | b)


def texts(count, seed=0, length=40):
    rng = random.Random(seed)
    return [" ".join(rng.choices(VOCABULARY, k=length)) + "." for _ in range(count)]


def altered(text, similarity, rng):
    """A copy with words replaced, spread evenly, so that its similarity is near the one given."""
    parts, joint = (text.split(), " ") if " " in text[:200] else (words(text), "")
    others = VOCABULARY if joint else THAI if parts[0] in THAI else HANZI
    count = max(round((len(parts) - 4) * (1 - similarity) / (1 + similarity) / 5), 1)
    for i in range(count):
        parts[(2 * i + 1) * len(parts) // (2 * count)] = rng.choice(others)
    return joint.join(parts)


def write(path, documents, between=EOT):
    """Each document is a string, or a row."""
    rows = [row if isinstance(row, dict) else {"text": row} for row in documents]
    path = Path(path)
    if path.suffix == ".txt":
        path.write_bytes("".join(text + between for text in documents).encode())
    elif path.suffix == ".parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path, row_group_size=25)
    elif path.suffix == ".arrow":
        table = pyarrow.Table.from_pylist(rows)
        with pyarrow.ipc.new_stream(str(path), table.schema) as writer:
            writer.write_table(table, max_chunksize=25)
    else:
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(path)


def build(*flags, out="out", corpora=None, **corpus):
    """Builds a recipe in the current folder: of one corpus named `c`, unless `corpora` is given."""
    corpora = corpora or {"c": {"vocab_size": 260, **corpus}}
    Path("recipe.toml").write_text(tomli_w.dumps({"corpus": corpora}))
    assert main(["build", "recipe.toml", "-o", out, "--no-verify", *map(str, flags)]) == 0


def documents_of(split="train", name="c", out="out"):
    dataset = open_dataset(out)
    array, tokenizer = dataset.array(name, split), dataset.tokenizer(name)
    return [tokenizer.decode(array[i].tolist()).removesuffix(EOT) for i in range(len(array))]


def account(name="c", out="out"):
    return json.loads(Path(out, "build/manifest.json").read_text())["corpora"][name].get("account")


def dropped(name="c", out="out"):
    """Each dropped document's source and row, its reason, and the source and row it matched."""
    rows = pyarrow.parquet.read_table(Path(out, account(name, out)["file"])).to_pylist()
    keys = ("source", "row", "reason", "matched_source", "matched_row")
    return [tuple(row[key] for key in keys) for row in rows]
