"""The manual: its links lead somewhere, and its snippets run as they stand.

A page's snippets run in order, in a folder that holds the files which the manual speaks of, and
against the tests' Hub. Its Python snippets share their names, as in a notebook. Of a `console`
snippet the commands run, but its output is from other files, and is not compared.
"""

import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

import pyarrow
import pyarrow.parquet
import pytest
from hub_server import USER, hub_fixture  # noqa: F401
from markdown_it import MarkdownIt
from support import COMMAND, documents, tokenmill, write_corpus

from tokenmill.cli.parser import COMMANDS

ROOT = Path(__file__).parents[1]
PAGES = {path.stem: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}

# The commands that no test can run, by how they start. `.ci/run` runs the first two kinds itself.
NOT_RUN = ("pip install", "make ", "hf auth login", "dask ")
# The snippets that need another program's source, by a word in them.
NEEDS_ANOTHER_PROGRAM = ("from nanochat", "from trl", "--scheduler")
# The snippets that need a heavy package, by a pattern in them.
NEEDS_PACKAGE = {
    "torch": "torch|examples/train.py",
    "accelerate": "examples/finetune.py",
    "transformers": "from transformers",
    "datasets": "from datasets",
}


def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def anchors_of(page):
    tokens = tokens_of(page)
    titles = (tokens[i + 1].content for i, t in enumerate(tokens) if t.type == "heading_open")
    return {re.sub(r"[^\w\- ]", "", title).lower().replace(" ", "-") for title in titles}


def snippets_of(page):
    fences = (token for token in tokens_of(page) if token.type == "fence")
    return [(token.info, token.content) for token in fences if token.info != "text"]


@pytest.mark.parametrize("page", [*PAGES.values(), ROOT / "CHANGELOG.md"], ids=lambda p: p.stem)
def test_every_link_leads_somewhere(page):
    inline = [child for token in tokens_of(page) for child in token.children or ()]
    for link in filter(None, (t.attrGet("href") or t.attrGet("src") for t in inline)):
        if not (parts := urlsplit(link)).scheme:
            target = page.parent / (parts.path or page.name)
            assert target.exists(), link
            assert not parts.fragment or parts.fragment in anchors_of(target), link


def test_the_readme_leads_to_every_page():
    readme = PAGES["README"].read_text(encoding="utf-8")
    assert [name for name in PAGES if f"(docs/{name}.md)" not in readme] == ["README"]


def test_the_tables_of_keys_are_those_of_the_options():
    tool = runpy.run_path(str(ROOT / "tools/key_tables.py"))
    page = PAGES["recipes"].read_text(encoding="utf-8")
    assert tool["refreshed"](page) == page, "run `python tools/key_tables.py`"


def test_every_page_that_the_source_names_exists():
    files = [path for ending in ("py", "hpp", "cpp") for path in ROOT.glob(f"src/**/*.{ending}")]
    texts = (path.read_text(encoding="utf-8") for path in files)
    named = {name for text in texts for name in re.findall(r"docs/([\w-]+)\.md", text)}
    assert named and named <= PAGES.keys()


def test_every_flag_in_the_manual_exists(cli, capsys):
    for command in COMMANDS:
        with pytest.raises(SystemExit):
            cli(command, "--help")
    examples = (path.read_text(encoding="utf-8") for path in ROOT.glob("examples/*.py"))
    helps = capsys.readouterr().out + "".join(examples)
    known = set(re.findall(r"--[a-z][a-z-]+", helps))
    for name, page in PAGES.items():
        inline = [child for token in tokens_of(page) for child in token.children or ()]
        spans = [token.content for token in inline if token.type == "code_inline"]
        used = {flag for span in spans for flag in re.findall(r"^--[a-z][a-z-]+", span)}
        assert used <= known or name == "migrating", (name, used - known)  # others' flags


def write_rows(path, count, seed):
    rows = ({"text": text, "score": i % 5} for i, text in enumerate(documents(count, seed)))
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def write_parquet(path, seed):
    path.parent.mkdir(parents=True, exist_ok=True)
    pyarrow.parquet.write_table(pyarrow.table({"text": documents(300, seed)}), path)
    return path


@pytest.fixture(scope="module")
def files_of_the_manual(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    for seed, name in enumerate(
        ["corpus", "train", "valid", "stories", "russian", "books", "more"]
    ):
        write_corpus(folder / f"{name}.txt", 100 if name == "valid" else 1500, seed)
    for seed, name in enumerate(["web", "test", "questions"], 10):
        write_rows(folder / f"{name}.jsonl", 1500 if name == "web" else 20, seed)
    pairs = zip(documents(150, 30), documents(150, 31), strict=True)
    chats = ({"prompt": asked[:200], "completion": answer[:200]} for asked, answer in pairs)
    (folder / "chats.jsonl").write_text("".join(json.dumps(row) + "\n" for row in chats))
    write_parquet(folder / "data/train.parquet", 20)
    write_parquet(folder / "base_data_climbmix/shard_00000.parquet", 21)
    for checkout in ("nanoGPT/data", "llm.c", "examples"):
        (folder / checkout).mkdir(parents=True)
    example = (ROOT / "examples/train.py").read_text(encoding="utf-8")
    assert "default=400" in example  # tests/examples trains for long enough to see the loss fall
    (folder / "examples/train.py").write_text(example.replace("default=400", "default=2"))
    shutil.copy(ROOT / "examples/finetune.py", folder / "examples")
    chatml = ("--chat-template", "chatml")
    tokenmill("train", "train.txt", "--vocab-size", 400, *chatml, "-o", "instruct", cwd=folder)
    ending = ("--special-token", "<|end_of_text|>")
    tokenmill("train", "train.txt", "--vocab-size", 300, *ending, "-o", "llama3", cwd=folder)
    tokenmill("build", "corpus.txt", "--vocab-size", 400, "-o", "out", cwd=folder)
    return folder


def put_stand_ins(hub, folder):
    """Small files under the names of the Hub's models and datasets that the manual uses."""
    tokenizer = (folder / "out/tokenizer/corpus").glob("tokenizer*.json")
    config = {"model_type": "gpt2", "vocab_size": 400, "n_embd": 8, "n_head": 1, "n_layer": 1}
    header = b'{"__metadata__":{"format":"pt"}}'  # of a file without weights: they start at random
    model = {
        "config.json": json.dumps(config).encode(),
        "model.safetensors": len(header).to_bytes(8, "little") + header,
    }
    hub.write("openai-community/gpt2", model | {path.name: path.read_bytes() for path in tokenizer})
    tokenizer = (folder / "instruct").glob("tokenizer*.json")
    files = model | {path.name: path.read_bytes() for path in tokenizer}
    hub.write("HuggingFaceTB/SmolLM2-135M-Instruct", files)
    rows = write_parquet(folder / "fineweb.parquet", 22).read_bytes()
    hub.write("HuggingFaceFW/fineweb", {"sample/10BT/000.parquet": rows})


def as_python(language, snippet):
    """Each kind of snippet, as statements of one program."""
    snippet = snippet.replace("USER/REPO", f"{USER}/manual")
    if re.search(r'build .*-o out\b|build_dataset\("out"', snippet.replace("\\\n", "")):
        # A build refuses to remove another corpus, and the reader has only this one in mind.
        removal = "__import__('shutil').rmtree('out', ignore_errors=True)"
        return f"{removal}\n{_statement(language, snippet)}"
    return _statement(language, snippet)


def _statement(language, snippet):
    if language == "python":
        return snippet
    lines = snippet.replace("\\\n", "").splitlines()
    if language == "toml":
        build = "tokenmill build recipe.toml -o shown --force"
        lines = ["cat > recipe.toml <<'END'", *lines, "END", build]
    elif language == "console":
        lines = [line.removeprefix("$ ") for line in lines if line.startswith("$ ")]
    else:
        assert language == "sh", "a fence is sh, console, python, toml, or text for what is not run"
    script = "\n".join(line for line in lines if not line.startswith(NOT_RUN))
    script = re.sub("(?m)^tokenmill diff .*", r"\g<0> || [ $? = 1 ]", script)  # 1: they differ
    return f"__import__('subprocess').run(['bash', '-ec', {script!r}], check=True)"


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if snippets_of(page)])
def test_every_snippet_runs(name, files_of_the_manual, hub, tmp_path):
    folder = shutil.copytree(files_of_the_manual, tmp_path / "work")
    put_stand_ins(hub, folder)
    launcher = tmp_path / "bin/tokenmill"
    launcher.parent.mkdir()
    launcher.write_text(f'#!/bin/sh\nexec {shlex.join(COMMAND)} "$@"\n')
    launcher.chmod(0o755)
    path = os.pathsep.join([str(launcher.parent), os.path.dirname(sys.executable), os.defpath])

    statements, absent = [], set()
    for language, snippet in snippets_of(PAGES[name]):
        needed = {package for package, sign in NEEDS_PACKAGE.items() if re.search(sign, snippet)}
        absent |= (lacking := {package for package in needed if not find_spec(package)})
        if not lacking and not any(word in snippet for word in NEEDS_ANOTHER_PROGRAM):
            statements.append(as_python(language, snippet))
    done = subprocess.run(
        [sys.executable, "-c", "\n".join(statements)],
        cwd=folder,
        env={**os.environ, "PATH": path, "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    if absent:
        pytest.skip(f"the page's other snippets ran, but some need {' and '.join(sorted(absent))}")
