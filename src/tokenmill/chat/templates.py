"""From a tokenizer and the user's options to a renderer."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import msgspec

from tokenmill import limits
from tokenmill.chat.protocol import Setup, Token
from tokenmill.chat.renderer import Renderer
from tokenmill.errors import InputError
from tokenmill.runtime.resources import Runtime
from tokenmill.tokenizer.chat_template import template_of
from tokenmill.tokenizer.model import Model

# What a template is told when it asks for today's date, so that a build can be repeated.
DATE = "2025-01-01"
_WORKER_BYTES = 50_000_000


def renderer_for(
    model: Model,
    runtime: Runtime,
    options: Mapping[str, Any],
    loss: str,
    parses_specials: bool,
    date: str = DATE,
) -> Renderer:
    """All the passes of one job share it, and so its workers."""
    setup = _setup(model, options, date, loss, parses_specials)
    most_workers = max(min(runtime.workers, runtime.budget // 3 // _WORKER_BYTES), 1)
    key = msgspec.json.encode(setup)
    renderer: Renderer = runtime.renderers.setdefault(key, Renderer(setup, most_workers))
    if lacking := [t for t in renderer.conventions.needed_tokens if t not in model.added_ids]:
        raise InputError(
            f"the chat template writes the control tokens {', '.join(map(repr, lacking))}, which "
            "the tokenizer lacks; add them by giving the tokenizer to --extend, with "
            "--chat-template and a larger --vocab-size, or choose a template that suits it"
        )
    for name in options:
        if name not in setup.template:
            raise InputError(
                f"the chat template has no variable {name!r}, so --template-option would change "
                "nothing; check the spelling, or leave it out"
            )
    return renderer


def control_tokens(model: Model) -> list[str]:
    """The special tokens that a tokenizer should have for its template."""
    return _control_tokens(msgspec.json.encode(_setup(model, {}, DATE, "assistant", False)))


@lru_cache(maxsize=4)
def _control_tokens(setup: bytes) -> list[str]:
    return Renderer(msgspec.json.decode(setup, type=Setup)).conventions.control_tokens


def _setup(
    model: Model, options: Mapping[str, Any], date: str, loss: str, parses_specials: bool
) -> Setup:
    template, variables = template_of(model)
    try:
        if len(template.encode()) > limits.TEMPLATE_BYTES:
            raise InputError(
                f"the chat template is past the limit of {limits.TEMPLATE_BYTES:,} bytes"
            )
        msgspec.json.encode([variables, options])
    except UnicodeError:
        raise InputError("the chat template or one of its variables is not valid Unicode") from None
    tokens = [
        Token(t.content, model.token(t.id).decode(errors="replace"), t.special, t.lstrip, t.rstrip)
        for t in model.added_tokens
    ]
    return Setup(template, {**variables, **options}, tokens, date, loss, parses_specials)
