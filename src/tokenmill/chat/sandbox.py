"""A chat template, compiled in Jinja's sandbox as `transformers` sets that up.

Only a worker process runs this module, since the limit of time ends the process.
"""

import json
import signal
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from typing import Any, NoReturn

import jinja2
import jinja2.ext
import jinja2.parser
import jinja2.sandbox
from jinja2 import nodes

from tokenmill import limits
from tokenmill.chat.conversation import BadConversation, Conversation
from tokenmill.errors import InputError


class _GenerationTag(jinja2.ext.Extension):
    """Accepts `{% generation %}`. The targets come from the rule, so the tag marks nothing."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: jinja2.parser.Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return nodes.Scope(body, lineno=line)


def _raise_exception(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def _to_json(
    value: object,
    ensure_ascii: bool = False,
    indent: int | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    """Jinja's own filter would escape HTML."""
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


def environment(date: str) -> jinja2.Environment:
    sandbox = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[_GenerationTag, jinja2.ext.loopcontrols]
    )
    today = datetime.fromisoformat(date)
    sandbox.filters["tojson"] = _to_json
    sandbox.globals["raise_exception"] = _raise_exception
    sandbox.globals["strftime_now"] = lambda pattern: today.strftime(pattern)
    # These two would give other text at every run.
    del sandbox.filters["random"], sandbox.globals["lipsum"]
    return sandbox


@contextmanager
def _time_limit() -> Iterator[None]:
    """The signal has no handler, so it also ends a template that is stuck in compiled code."""
    signal.setitimer(signal.ITIMER_PROF, limits.TEMPLATE_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def parse(sandbox: jinja2.Environment, source: str) -> nodes.Template:
    with _compiling():
        return sandbox.parse(source)


@contextmanager
def _compiling() -> Iterator[None]:
    try:
        with _time_limit():
            yield
    except jinja2.TemplateSyntaxError as error:
        raise InputError(
            f"the chat template is not valid Jinja: line {error.lineno}: {error.message}"
        ) from None
    except (RecursionError, SyntaxError):
        raise InputError("the chat template is nested too deeply") from None


class Template:
    def __init__(
        self, sandbox: jinja2.Environment, tree: nodes.Template, variables: Mapping[str, Any]
    ) -> None:
        with _compiling():
            self._compiled = sandbox.from_string(tree)
        self._variables = {**sandbox.globals, "documents": None, **variables}

    def render(self, conversation: Conversation, count: int, *, prompts: bool = False) -> str:
        """The first `count` messages. `prompts` adds the generation prompt."""
        variables = {
            "tools": conversation.tools,
            **self._variables,
            **(conversation.variables or {}),
            "messages": conversation.messages[:count],
            "add_generation_prompt": prompts,
        }
        context = self._compiled.new_context(variables, shared=True)
        try:
            with _time_limit():
                text = "".join(self._compiled.root_render_func(context))
        except MemoryError:
            raise
        except jinja2.exceptions.SecurityError as error:
            raise InputError(f"the chat template does what the sandbox forbids: {error}") from None
        except Exception as error:  # a template can fail in any way that Python can
            reason = " ".join(str(error).split())[:300]
            raise BadConversation(f"the chat template rejects it ({reason!r})") from None
        if len(text) > limits.TEMPLATE_OWN_TEXT:
            _check_growth(text, conversation)
        return text


def _check_growth(text: str, conversation: Conversation) -> None:
    given = len(repr(conversation))
    if len(text) > limits.TEMPLATE_OWN_TEXT + limits.TEMPLATE_GROWTH * given:
        raise InputError(
            f"the chat template writes {len(text):,} characters for a conversation of {given:,}, "
            "which is past the limit"
        )
