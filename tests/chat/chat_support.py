"""Small chat templates of each kind, made-up conversations, and the rule in its plainest form."""

import json
import random
from functools import cache
from itertools import pairwise

import jinja2.sandbox
from support import documents

from tokenmill import open_dataset

TURN = "<|{{ m.role }}|>\n{{ CONTENT }}<|end|>\n"
PROMPT = "{% if add_generation_prompt %}<|assistant|>\n{% endif %}"


def template(content="m.content", opening="", turn=TURN, closing=PROMPT):
    turn = turn.replace("CONTENT", content)
    return opening + "{% for m in messages %}" + turn + "{% endfor %}" + closing


TEMPLATES = {
    "plain": template(),
    "opens, dates and trims": template(
        "m.content | trim", "{{ bos_token }}Today is {{ strftime_now('%d %b %Y') }}.\n"
    ),
    "drops earlier reasoning": template(
        "m.content if loop.last else m.content.split('</think>')[-1].lstrip()"
    ),
    "ends the last turn differently": template(
        closing="{% if add_generation_prompt %}<|assistant|>\n{% else %}{{ eos_token }}{% endif %}"
    ),
    "stops at the next role": template(turn="<|{{ m.role }}|>\n{{ CONTENT }}"),
    "branches on the content": template(
        "m.content.upper() if m.content | length > 40 else m.content"
    ),
}
THINKS = template(
    closing="{% if add_generation_prompt %}<|assistant|>\n"
    "{% if enable_thinking is not false %}<think>\n{% endif %}{% endif %}"
)
CALLS = template(
    opening="{% if tools %}<|system|>\n{{ tools | tojson }}<|end|>\n{% endif %}",
    turn="<|{{ m.role }}|>\n{% if m.reasoning_content and loop.last %}"
    "<think>{{ m.reasoning_content }}</think>{% endif %}{{ m.content }}"
    "{% for call in m.tool_calls %}{{ call.function | tojson }}{% endfor %}<|end|>\n",
)
CONTROL_TOKENS = ["<|system|>", "<|user|>", "<|assistant|>", "<|tool|>", "<|end|>"]


def turns(*contents):
    roles = ["user", "assistant"] * len(contents)
    return [{"role": role, "content": text} for role, text in zip(roles, contents, strict=False)]


def conversations(count, seed=0):
    rng = random.Random(seed)
    texts = (text[: rng.randint(20, 90)] for text in documents(8 * count, seed))

    def answer():
        return rng.choice(["", "", "", "\n", f"<think>{rng.random()}</think>\n"]) + next(texts)

    return [
        [{"role": "system", "content": next(texts)}] * (rng.random() < 0.3)
        + turns(*(text for _ in range(rng.randint(1, 3)) for text in (next(texts), answer())))
        for _ in range(count)
    ]


def write_rows(path, rows):
    rows = (row if isinstance(row, dict) else {"messages": row} for row in rows)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@cache
def _compiled(source):
    environment = jinja2.sandbox.SandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
    environment.filters["tojson"] = lambda value: json.dumps(value, ensure_ascii=False)
    return environment.from_string(source, {"strftime_now": lambda pattern: "01 Jan 2025"})


def render(source, messages, prompts=False, **variables):
    variables = {"bos_token": "<|endoftext|>", "eos_token": "<|endoftext|>"} | variables
    return _compiled(source).render(messages=messages, add_generation_prompt=prompts, **variables)


def answers_by_the_rule(source, messages, **variables):
    """For each answer: the text that it is sampled after, and that with the answer and its stop."""
    for index, message in enumerate(messages):
        if message["role"] == "assistant":
            text = render(source, messages[: index + 1], **variables)
            stopped = text.removesuffix("\n") if "<|end|>" in source else text + "<|user|>"
            yield render(source, messages[:index], True, **variables), stopped


def examples_of(folder, split="train", name=None):
    """Each example's origin, its ids, its text, and the ranges of its targets in the ids."""
    dataset = open_dataset(folder)
    array, vocab = dataset.array(name, split), dataset.tokenizer(name).vocab
    for index, (start, stop) in enumerate(pairwise(array.offsets.tolist())):
        ids, mask = array.ids[start:stop].tolist(), [False, *array.mask[start:stop].tolist(), False]
        edges = [at for at, (a, b) in enumerate(pairwise(mask)) if a != b]
        text = b"".join(map(vocab.get, ids)).decode()
        yield array.origin(index), ids, text, list(zip(edges[::2], edges[1::2], strict=True))


def marked(folder, split="train", name=None):
    """Each example's text, with its targets in brackets."""
    vocab, texts = open_dataset(folder).tokenizer(name).vocab, []
    for _, ids, _, targets in examples_of(folder, split, name):
        tokens = [*map(vocab.get, ids)]
        for start, stop in targets:
            tokens[start], tokens[stop - 1] = b"[" + tokens[start], tokens[stop - 1] + b"]"
        texts.append(b"".join(tokens).decode())
    return texts
