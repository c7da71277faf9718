"""Builds whose sources are on the Hub: the bundled recipes, and slices."""

import gzip
import io
import json
import random
import re
import tomllib
from importlib.resources import files

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from hub_server import hub_fixture  # noqa: F401
from support import EOT, documents, hf_encoder, tokenmill

from tokenmill import open_dataset
from tokenmill.build.recipe import BUNDLED
from tokenmill.cli import main
from tokenmill.dataset import manifest
from tokenmill.hub.address import parse

RECIPE = files("tokenmill.build").joinpath("recipes/cs336.toml").read_text(encoding="utf-8")
CORPORA = tomllib.loads(RECIPE)["corpus"]


@pytest.fixture
def stand_ins(hub):
    """Small texts at the addresses that the recipe pins, by corpus and split."""
    texts = {}
    for name, corpus in CORPORA.items():
        contents = {}
        for split in ("train", "valid"):
            address = parse(corpus[split])
            text = texts[name, split] = EOT.join(documents(60, seed=len(texts))) + EOT
            pack = gzip.compress if address.path_in_repo.endswith(".gz") else bytes
            contents[address.path_in_repo] = pack(text.encode())
        hub.write(address.id, contents, commit=address.revision)
        hub.write(address.id, dict.fromkeys(contents, b"a later version"))
    return texts


def test_the_recipe_runs_whole_on_stand_ins_without_its_known_answers(hub, stand_ins, tmp_path):
    recipe, out = tmp_path / "cs336.toml", tmp_path / "out"
    recipe.write_text(re.sub(r"\[corpus\.\w+\.expect\]\n(.+\n)+", "", RECIPE), encoding="utf-8")
    assert main(["build", str(recipe), "-o", str(out), "--publish", "tester/cs336"]) == 0
    built = manifest.read_manifest(out / manifest.PATH)
    for (name, split), text in stand_ins.items():
        encode = hf_encoder(out / f"tokenizer/{name}/tokenizer.json")
        assert np.load(out / f"tokenized/{name}_{split}_ids.npy").tolist() == encode(text)
        (source,) = built.corpora[name].arrays[split].sources
        assert source.name == CORPORA[name][split]
        assert source.revision == parse(source.name).revision
    for name, size in {"tinystories": 10_000, "owt": 32_000}.items():
        assert built.tokenizers[f"tokenizer/{name}"].training["vocab_size"] == size
    card = hub.read("tester/cs336")["README.md"].decode()
    for words in ("not an official Stanford release", "Language Modeling from", "Eldan and Li"):
        assert words in card
    assert "declares no licence" in card
    assert main(["verify", "hf://datasets/tester/cs336"]) == 0


def test_stand_ins_fail_the_recipes_known_answers(stand_ins, tmp_path, capsys):
    assert main(["build", "cs336", "--only", "tinystories", "-o", str(tmp_path / "out")]) == 1
    assert CORPORA["tinystories"]["expect"]["merges_digest"][:8] in capsys.readouterr().err
    assert not (tmp_path / "out" / manifest.PATH).exists()


def test_a_limit_sets_the_known_answers_aside_and_says_so(cli, stand_ins, tmp_path):
    notes = cli("build", "cs336", "--limit", "10MB", "-o", tmp_path / "out").err
    built = manifest.read_manifest(tmp_path / "out" / manifest.PATH)
    for name in CORPORA:
        assert f"{name}: the recipe's expected values do not apply under --limit" in notes
        assert built.corpora[name].expect == manifest.KnownAnswers()
        assert built.corpora[name].arrays["train"].documents == 60
    cli("verify", tmp_path / "out")


@pytest.mark.slow
@pytest.mark.integration
def test_the_mixture_recipe_runs_on_stand_ins(cli, hub, tmp_path):
    rng, words = random.Random(0), " ".join(documents(300, 1)).split()
    words = sorted({word for word in words if word.isalpha()}) + ["the", "of", "and"] * 100
    pages = [" ".join(rng.choices(words, k=rng.randrange(60, 99))) + "." for _ in range(6000)]
    stories = documents(2000, 2)
    question = (
        "A mill grinds 12 sacks a day and sells half of them, so how many are left in a week?"
    )
    rows = [
        {"text": text, "language": "en", "score": 2.5 + i % 4 / 2} for i, text in enumerate(pages)
    ]
    unwanted = {"language": "de", "text": "Unerwünscht"}, {"text": f"{question} {pages[0]}"}
    unwanted += ({"text": "Too short."},)
    rows += [rows[1] | change for change in unwanted]
    stories.append(max(pages[1::4], key=len).upper())
    tales = "".join(text + EOT for text in stories).encode()
    hub.write("HuggingFaceFW/fineweb-edu", {"sample/10BT/000_00000.parquet": as_parquet(rows)})
    hub.write("roneneldan/TinyStories", {"TinyStoriesV2-GPT4-train.txt": tales})
    quiz = as_parquet([{"question": question, "answer": "42"}])
    hub.write("openai/gsm8k", {"main/test-00000-of-00001.parquet": quiz})

    # The stand-ins are so small that they must be repeated, which the real sources need not be.
    recipe = tmp_path / "mixture.toml"
    recipe.write_text((BUNDLED / "mixture.toml").read_text() + "max_epochs = 1000\n")
    cli("build", recipe, "-o", tmp_path / "out")
    corpora = open_dataset(tmp_path / "out").manifest.corpora
    expected = {
        "where: score >= 3": 1500,
        "where: language == 'en'": 1,
        "where: text.words >= 50 and text.words <= 100000": 1,
        "contaminated": 1,
    }
    assert corpora["web"].account.dropped.items() >= expected.items()
    assert corpora["stories"].account.dropped["near copy"] == 1
    array = corpora["all"].arrays["train"]
    shares = {name: part.tokens / array.tokens for name, part in array.shuffle.parts.items()}
    assert shares == pytest.approx({"web": 0.7, "stories": 0.25, "code": 0.05}, abs=0.002)
    assert array.tokens == pytest.approx(60e6, rel=0.002)


def test_only_builds_one_corpus_and_fetches_no_other(hub, stand_ins, tmp_path):
    out = tmp_path / "out"
    assert main(["build", "cs336", "--only", "owt", "--no-verify", "-o", str(out)]) == 0
    assert [path.name for path in (out / "tokenizer").iterdir()] == ["owt"]
    assert not hub.seen("TinyStories")
    assert main(["publish", str(out), "tester/cs336"]) == 2


def as_parquet(rows):
    file = io.BytesIO()
    options = {"row_group_size": 1000, "use_dictionary": False, "compression": None}
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), file, **options)
    return file.getvalue()


PACKERS = {
    "txt": lambda texts: "".join(text + EOT for text in texts).encode(),
    "jsonl.gz": lambda texts: gzip.compress(
        "".join(json.dumps({"text": text}) + "\n" for text in texts).encode(), compresslevel=0
    ),
    "parquet": lambda texts: as_parquet([{"text": text} for text in texts]),
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("suffix", "where"), [*((suffix, "/data") for suffix in PACKERS), ("parquet", "?split=train")]
)
@pytest.mark.integration
def test_a_limit_fetches_only_a_slice(hub, tmp_path, suffix, where):
    texts = documents(500) * 120
    content = PACKERS[suffix](texts)
    commit = hub.write("someone/web", {f"data/train-{n}.{suffix}": content for n in range(3)})
    source, out = f"hf://datasets/someone/web{where}", tmp_path / "out"
    flags = ["--limit", "30kB", "--holdout", 0, "--name", "web", "--vocab-size", 300, "-o", out]
    tokenmill("build", "--train", source, *flags)
    assert hub.bytes_served < len(content) * (1.1 if "?" in where else 0.3)
    array = manifest.read_manifest(out / manifest.PATH).corpora["web"].arrays["train"]
    assert 25_000 < array.text_bytes <= 30_000
    assert array.sources[0].revision == commit
    encode = hf_encoder(out / "tokenizer/web/tokenizer.json")
    expected = encode("".join(text + EOT for text in texts[: array.documents]))
    assert np.load(out / array.ids[0]).tolist() == expected
