"""Real templates, conversations and a real model, against `transformers`.

TOKENMILL_CHAT names a folder with `templates/*.jinja`, `messages.json`, `sharegpt-tools.json`, and
SmolLM2-135M-Instruct in `model/`. TOKENMILL_FUZZ multiplies the rows that each template gets.
"""

import json
import os
import re
import subprocess
import sys
from datetime import datetime
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from chat_support import examples_of, write_rows
from support import EFFORT

from tokenmill import build_dataset
from tokenmill.chat.conventions import adapted
from tokenmill.chat.conversation import read_conversation
from tokenmill.chat.examples import encode_examples
from tokenmill.chat.protocol import RenderRequest
from tokenmill.chat.templates import DATE, _setup
from tokenmill.chat.worker import Worker
from tokenmill.tokenizer import loader
from tokenmill.tokenizer.coder import Coder

pytestmark = [pytest.mark.slow, pytest.mark.newest_only]

KIT = Path(os.environ.get("TOKENMILL_CHAT") or "absent")
if not (KIT / "model/model.safetensors").exists():
    pytest.skip("TOKENMILL_CHAT names no folder of templates and a model", allow_module_level=True)
torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")

ROWS = 4 * EFFORT
SETS = {
    name: json.loads((KIT / f"{name}.json").read_bytes()) for name in ("messages", "sharegpt-tools")
}


@pytest.fixture(autouse=True)
def fixed_date(monkeypatch):
    class Then(datetime):
        @classmethod
        def now(cls):
            return cls.fromisoformat(DATE)

    monkeypatch.setattr("transformers.utils.chat_template_utils.datetime", Then)


def spans_of(mask):
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2).tolist()


def check_row(row, examples, hf, name, source, conventions):
    """`examples` are the row's ids, each with its mask."""
    conversation = adapted(read_conversation(row), conventions)
    messages, given = conversation.messages, {"tools": conversation.tools, "chat_template": source}

    def text(count, **keywords):
        return hf.apply_chat_template(messages[:count], tokenize=False, **given, **keywords)

    # Where the next role's token is the stop, the template itself leaves it out.
    added = [""] if conventions.writes_stop else [conventions.stop, conventions.call_stop]
    texts = {
        text(count) + stop: count
        for count in range(2, len(messages) + 1)
        if messages[count - 1]["role"] == "assistant" or count == len(messages)
        for stop in ["", *added]
    }
    prompts = []
    for ids, mask in examples:
        whole = hf.decode(ids)
        assert whole in texts
        tagged = (
            conventions.writes_stop
            and len(examples) == 1
            and re.search(r"{%-?\s*generation", source)
        )
        if conventions.writes_stop:
            theirs = hf.apply_chat_template(
                messages[: texts[whole]],
                return_assistant_tokens_mask=bool(tagged),
                return_dict=True,
                **given,
            )
            assert ids == theirs["input_ids"]
        for start, stop in spans_of(mask):
            prompts.append((hf.decode(ids[:start]), hf.decode(ids[: start + 1])))
            assert hf.decode(ids[stop - 1]) in (conventions.stop, conventions.call_stop)
        if tagged:
            # Tags may also cover the white space after a stop token, or the generation prompt.
            ours, by_tags = np.array(mask), np.array(theirs["assistant_masks"], bool)
            opening = text(1, add_generation_prompt=True).removeprefix(text(1))
            # Mistral's leave out a space that follows the prompt, and so has to be sampled.
            firsts = [start for start, _ in spans_of(ours)]
            assert all(
                a in firsts and hf.decode(ids[a:b]) == " " for a, b in spans_of(ours & ~by_tags)
            ), name
            assert all(
                hf.decode(ids[a:b]).strip() in opening for a, b in spans_of(by_tags & ~ours)
            ), name
    expected = [text(index, add_generation_prompt=True) for index in conversation.answers]
    assert len(prompts) == len(expected)
    for prompt in expected:  # The first target may be a token that begins in the prompt.
        assert any(
            prompt.startswith(a) and b.startswith(prompt) and b != prompt for a, b in prompts
        )


def test_real_templates_give_the_ids_and_the_prompts_of_transformers(tmp_path):
    sources = {
        path.stem: path.read_text(encoding="utf-8") for path in sorted(KIT.glob("templates/*"))
    }
    model, hf = (
        loader.load(KIT / "model"),
        transformers.AutoTokenizer.from_pretrained(KIT / "model"),
    )

    def worker_for(source):
        return Worker(_setup(model.with_template(source), {}, DATE, "assistant", True))

    tokens = {
        token
        for source in sources.values()
        for token in worker_for(source).conventions.control_tokens
    }
    hf.add_tokens(sorted(tokens), special_tokens=True)
    hf.save_pretrained(tmp_path)
    coder, built = Coder(model := loader.load(tmp_path)), []
    for number, (name, source) in enumerate(sources.items()):
        worker = worker_for(source)
        for kind, all_rows in SETS.items():
            rows = (2 * all_rows)[number * ROWS % 300 :][:ROWS]
            lines = [json.dumps(row).encode() for row in rows]
            rendered = worker.answer(RenderRequest(lines * 2)).rows[len(rows) :]  # by the fast path
            errors = [row.error for row in rendered if row.error]
            assert all(
                re.search("prompts for message|rejects it|would drop|ends message", e)
                for e in errors
            ), name
            built += [name] * (kind == "messages" and not errors)
            for row, own in zip(rows, rendered, strict=True):
                if own.error:
                    continue
                encoded = encode_examples([own], coder)
                ids = np.frombuffer(encoded.ids, f"u{model.id_bytes}")
                mask = np.frombuffer(encoded.mask, bool)
                spans = pairwise([0, *encoded.ends.tolist()])
                examples = [(ids[a:b].tolist(), mask[a:b].tolist()) for a, b in spans]
                check_row(row, examples, hf, name, source, worker.conventions)
    assert len(built) >= 91  # 87 of those for text, and the 4 that take only typed parts


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    home = tmp_path_factory.mktemp("real")
    short = [row for row in SETS["messages"] if len(json.dumps(row)) < 520]
    common = {"chat": True, "tokenizer": KIT / "model", "pack": 192, "too_long": "drop"}
    source = write_rows(home / "a.jsonl", short)
    return build_dataset(
        home / "out",
        train=source,
        valid=write_rows(home / "b.jsonl", short[:2]),
        dedup="none",
        **common,
    )


def test_a_whole_real_set_has_the_ids_of_transformers(tmp_path):
    keywords = {"chat": True, "tokenizer": KIT / "model", "holdout": 0, "full": True}
    built = build_dataset(tmp_path / "out", train=KIT / "messages.json", **keywords)
    hf = transformers.AutoTokenizer.from_pretrained(tmp_path / "out/tokenizer/messages")
    theirs = [
        hf.apply_chat_template(row["messages"], return_dict=False) for row in SETS["messages"]
    ]
    assert [ids for _, ids, _, _ in examples_of(built)] == theirs


def test_a_packed_row_gives_each_document_the_logits_that_it_has_alone(packed):
    torch.set_num_threads(1)  # The other core runs other tests.
    model = transformers.AutoModelForCausalLM.from_pretrained(KIT / "model", dtype="float32")
    example = max(packed.examples(), key=lambda each: (each["position_ids"] == 0).sum())
    row = {key: torch.from_numpy(values)[None] for key, values in example.items()}
    bounds = [*np.flatnonzero(example["position_ids"] == 0).tolist(), 192]
    assert (example["labels"][bounds[1] :] >= 0).any()  # a second document, and not only padding
    with torch.no_grad():
        logits = model(**row, use_cache=False).logits[0]
        for start, stop in pairwise(bounds):
            alone = model(row["input_ids"][:, start:stop]).logits[0]
            assert torch.allclose(logits[start:stop], alone, atol=2e-3)


def test_a_few_steps_of_the_trainer_lower_the_loss(packed, tmp_path):
    script = Path(__file__).parents[2] / "examples/finetune.py"
    flags = "--steps", "3", "--batch-size", "1", "--output", tmp_path
    command = [sys.executable, script, packed.folder, KIT / "model", *flags]
    done = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"OMP_NUM_THREADS": "1"}
    )
    assert done.returncode == 0, done.stderr
    before, after = map(float, re.findall(r"validation loss \w+: (.*)", done.stdout))
    assert after < before
    assert json.loads((tmp_path / "generation_config.json").read_bytes())["eos_token_id"] == [2]
