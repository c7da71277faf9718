"""Finds a template's conventions by rendering made-up conversations. No code knows any model."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

from tokenmill.chat.conversation import (
    BadConversation,
    Conversation,
    Message,
    content_text,
    parsed_arguments,
)
from tokenmill.chat.protocol import Conventions, Token
from tokenmill.chat.sandbox import Template
from tokenmill.errors import InputError

# Nobody means <|this|> or <start_of_turn> as text. Some models do read [THIS] or <this> as text.
_SURE_TOKEN = r"<[|｜][^<>\s]+>|<[^<>\s]+[|｜]>|<\w+_of_\w+>"
_BRACKETED = r"\[/?[A-Z][A-Z_]{2,}\]"
_TAG = r"<(?!/?think>)/?\w+>"  # answers themselves write <think>, so it stays text

_QUESTION, _ANSWER, _NEXT, _VALUE, _RESULT = "Zq1z", "Zq2z", "Zq3z", "Zq4z", "Zq5z"
_PARAMETERS = {"type": "object", "properties": {"key": {"type": "string", "description": "Key."}}}
_FUNCTION = {"name": "find", "description": "Finds.", "parameters": _PARAMETERS}


def alternatives(spellings: Iterable[str]) -> str:
    """A pattern for the longest of them. With none, it matches nothing."""
    return "|".join(map(re.escape, sorted(spellings, key=len, reverse=True))) or "(?!)"


def adapted(conversation: Conversation, conventions: Conventions) -> Conversation:
    """The conversation in a form that the template takes. What it takes already is left alone."""
    messages = [dict(message) for message in conversation.messages]
    for message in messages:
        content = message["content"]
        if isinstance(content, str) and not conventions.takes_text:
            message["content"] = _as_parts(content)
        elif isinstance(content, list) and not conventions.takes_parts:
            message["content"] = content_text(content)
        if "tool_calls" in message:
            message["tool_calls"] = [_call(call, conventions) for call in message["tool_calls"]]
    return conversation.with_messages(
        _with_call_ids(messages) if conventions.needs_call_ids else messages
    )


def _as_parts(text: str) -> list[dict[str, str]]:
    return [{"type": "text", "text": text}]


def _call(call: dict[str, Any], conventions: Conventions) -> dict[str, Any]:
    arguments = call["function"]["arguments"]
    if isinstance(arguments, str) and not conventions.takes_json:
        arguments = parsed_arguments(call["function"])
    elif isinstance(arguments, dict) and conventions.takes_json and not conventions.takes_object:
        arguments = json.dumps(arguments, ensure_ascii=False)
    return call | {"function": call["function"] | {"arguments": arguments}}


def _with_call_ids(messages: list[Message]) -> list[Message]:
    """Numbers the calls that have no id, and gives the results to the calls in their order."""
    linked, calls = [], 0
    waiting: list[dict[str, Any]] = []
    for message in messages:
        if "tool_calls" in message:
            waiting = [
                {"id": f"call{number:05}"} | call
                for number, call in enumerate(message["tool_calls"], calls)
            ]
            calls += len(waiting)
            message = message | {"tool_calls": waiting.copy()}
        elif message["role"] == "tool" and waiting and "tool_call_id" not in message:
            call = waiting.pop(0)
            message = {"name": call["function"]["name"], "tool_call_id": call["id"]} | message
        linked.append(message)
    return linked


def find_conventions(template: Template, tokens: Sequence[Token], eos: object) -> Conventions:
    """`tokens` are the tokenizer's added tokens, if there is one yet. `eos` is its `eos_token`."""

    def render(messages: list[Message], *, prompts: bool = False, tools: Any = None) -> str:
        try:
            return template.render(Conversation(messages, tools), len(messages), prompts=prompts)
        except BadConversation:
            return ""

    roles = ("user", "assistant", "user")
    as_text, as_parts = (
        [
            {"role": role, "content": form(text)}
            for role, text in zip(roles, (_QUESTION, _ANSWER, _NEXT), strict=True)
        ]
        for form in (str, _as_parts)
    )
    # Some templates insist on a system message.
    opening: list[Message] = []
    if not render(as_text[:2]) and not render(as_parts[:2]):
        opening = [{"role": "system", "content": "Be brief."}]
    takes_text = _ANSWER in render(opening + as_text[:2])
    with_parts = render(opening + as_parts[:2])
    # A template that prints the list itself puts a quote after the text.
    takes_parts = _ANSWER in with_parts and not re.search(f"{_ANSWER}['\"]}}", with_parts)
    if not takes_text and not takes_parts:
        raise _renders_no_answer(template, as_text[:2])
    turns = opening + (as_text if takes_text else as_parts)
    asked, answered = turns[:-2], turns[:-1]
    longer = render(turns, prompts=True)

    added = alternatives(token.content for token in tokens if token.content.strip())
    token = re.compile(f"{added}|{_SURE_TOKEN}|{_BRACKETED}|{_TAG}")
    closing = render(answered).rpartition(_ANSWER)[2]
    closers = list(token.finditer(closing))
    if closers:
        always_prompts = render(asked) == render(asked, prompts=True) and render(asked).endswith(
            closing
        )
        ends_turn = closers[0] if always_prompts else closers[-1]
        last = next((closer for closer in closers if closer[0] == eos), ends_turn)
        stop, after_stop = last[0], closing[last.end() :]
    elif opener := token.match(longer.rpartition(_ANSWER)[2], len(closing)):
        stop, after_stop = opener[0], ""
    else:
        raise InputError(
            f"the chat template ends an answer with {closing[:60]!r} and no token, so a model "
            "could not learn to stop; write {{ eos_token }} after each answer"
        )

    def with_call(arguments: object, count: int, *, ids: bool) -> str:
        call = {"type": "function", "function": {"name": "find", "arguments": arguments}}
        messages: list[Message] = [
            {"role": "assistant", "content": "", "tool_calls": [call]},
            {"role": "tool", "content": _RESULT},
        ]
        messages = asked + (_with_call_ids(messages) if ids else messages)[:count]
        return render(messages, tools=[{"type": "function", "function": _FUNCTION}])

    forms = {"key": _VALUE}, json.dumps({"key": _VALUE})
    from_object, from_json = (with_call(form, 1, ids=True) for form in forms)
    takes_object = _VALUE in from_object and repr(forms[0]) not in from_object
    takes_json = from_json == from_object if takes_object else forms[1] in from_json
    arguments = forms[takes_json and not takes_object]
    called, resulted = (with_call(arguments, count, ids=True) for count in (1, 2))
    if closers:
        call_stops = token.findall(called.rpartition(_VALUE)[2].removesuffix(after_stop))[-1:]
    else:
        call_stops = token.findall(resulted.removeprefix(called))[:1]

    plain = render(answered) + longer
    between_turns = longer.partition(_QUESTION)[2]
    control_tokens = [
        stop,
        *re.findall(f"{_SURE_TOKEN}|{_BRACKETED}", plain + called + resulted),
        *re.findall(_TAG, between_turns),
        *call_stops,
    ]
    return Conventions(
        stop=stop,
        call_stop=call_stops[0] if call_stops and _VALUE in called else stop,
        after_stop=after_stop,
        writes_stop=bool(closers),
        takes_text=takes_text,
        takes_parts=takes_parts,
        takes_object=takes_object,
        takes_json=takes_json,
        needs_call_ids=_RESULT in resulted and _RESULT not in with_call(arguments, 2, ids=False),
        control_tokens=list(dict.fromkeys(control_tokens)),
        needed_tokens=list(dict.fromkeys([stop, *re.findall(_SURE_TOKEN, plain)])),
    )


def _renders_no_answer(template: Template, messages: list[Message]) -> InputError:
    try:
        found = f"it gives {template.render(Conversation(messages), len(messages))[:100]!r}"
    except BadConversation as error:
        found = str(error).replace("the chat template", "it", 1)
    return InputError(f"the chat template cannot write one question and its answer: {found}")
