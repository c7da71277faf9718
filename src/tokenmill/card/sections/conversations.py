"""How conversations became examples, and which of their tokens are targets."""

import json
from collections.abc import Iterator

from tokenmill.card.markdown import bullets, code, number, percent, table, text
from tokenmill.card.sections.facts import Facts

_TARGETS = {
    "assistant": "every answer, up to and including its stop token",
    "last": "the last answer, up to and including its stop token",
    "all": "all of its tokens",
}


def conversations(facts: Facts) -> Iterator[str]:
    corpora = facts.manifest.corpora
    chats = {name: corpus.chat for name, corpus in corpora.items() if corpus.chat}
    yield "## Conversations"
    yield (
        "Each example is a conversation as the tokenizer's chat template renders it, with no token "
        "added. A template that rewrites earlier turns gives several for one conversation. "
        "The mask is true at the targets, and is not shifted. Plain text is a target as a whole."
    )
    yield bullets(
        f"{text(name)}: {sum(kept.documents for kept in chat.conversations.values()):,} "
        f"conversations. An example's targets are {_TARGETS.get(chat.loss, text(chat.loss))}. "
        f"Generation should stop at {' or '.join(map(code, chat.stop_tokens))}. The template was "
        f"given the date {code(chat.date)}"
        + "".join(f", {code(f'{key}={json.dumps(value)}')}" for key, value in chat.options.items())
        + "."
        for name, chat in chats.items()
    )
    yield table(
        ["Corpus", "Split", "Targets:", "Share of the tokens:"],
        (
            [text(name), text(split), number(array.targets), percent(array.targets / array.tokens)]
            for name, split, array in facts.manifest.arrays()
            if array.targets
        ),
    )
