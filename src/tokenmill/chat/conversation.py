"""A conversation, read from a row in any of the usual layouts."""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from tokenmill import limits

Message = dict[str, Any]
Row = dict[str, Any]

_MESSAGE_LISTS = ("messages", "conversations", "conversation")
_PAIRS = (("prompt", "completion"), ("instruction", "output"))
_MEDIA = ("image", "images", "audios", "videos")
_BESIDE = ("system", "tools", "chat_template_kwargs", *_MEDIA)
_ROLES = {
    "human": "user",
    "gpt": "assistant",
    "chatgpt": "assistant",
    "bot": "assistant",
    "model": "assistant",
    "observation": "tool",
}
_COMMON_ROLES = ("user", "assistant", "system")
# White space that ends each role's messages, so that equal texts mean equal conversations.
_AFTER = {"user": "\n\v", "assistant": "\n\f", "system": "\n\t"}
_LISTED_MESSAGES = re.compile(r'\[\s*\{\s*"(role|content)"')
_TEXT_PARTS = (None, "text", "input_text", "output_text")
_REASONING = ("reasoning_content", "thinking", "reasoning")


class BadConversation(Exception):
    """Why one row gives no example."""


class Conversation(
    msgspec.Struct, omit_defaults=True, rename={"variables": "chat_template_kwargs"}
):
    """Messages as `transformers` takes them. As JSON, it is a row that reads as itself."""

    messages: list[Message]
    tools: list[Any] | None = None
    variables: dict[str, Any] | None = None  # of the template, for this conversation alone

    def with_messages(self, messages: list[Message]) -> "Conversation":
        return Conversation(messages, self.tools, self.variables)

    @property
    def answers(self) -> list[int]:
        """The messages to train on. Nothing prompts an opening message, so it is only context."""
        return [
            index
            for index, message in enumerate(self.messages)
            if index and message["role"] == "assistant" and message.get("weight") != 0
        ]

    @property
    def text(self) -> str:
        """All that was said, with no template around it."""
        said = [_as_json(self.tools), "\n"] if self.tools else []
        for message in self.messages:
            if "reasoning_content" in message:
                said += message["reasoning_content"], "\n"
            said.append(content_text(message["content"]))
            if "tool_calls" in message:
                said += "\n", _as_json([call["function"] for call in message["tool_calls"]])
            said.append(_AFTER.get(message["role"], "\n\n"))
        return "".join(said[:-1])


def _as_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def with_strings(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of what JSON gave, with `change` applied to every key and string."""
    if isinstance(value, dict):
        return {change(key): with_strings(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [with_strings(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def content_text(content: str | list[dict[str, str]]) -> str:
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def columns_read(named: Sequence[str]) -> tuple[str, ...]:
    """Every column that `read_conversation` may look at."""
    usual = (*_MESSAGE_LISTS, *_PAIRS[0], *_PAIRS[1], "input", "history")
    return tuple(dict.fromkeys((*(named or usual), *_BESIDE)))


def layout_of(columns: Collection[str]) -> tuple[str, ...] | None:
    """The column of messages, or the columns of a prompt and its answer, if there are such."""
    for name in _MESSAGE_LISTS:
        if name in columns:
            return (name,)
    return next((pair for pair in _PAIRS if all(name in columns for name in pair)), None)


def read_conversation(row: Row, named: Sequence[str] = ()) -> Conversation:
    """`named` is the column of messages, or the two columns of a prompt and its answer."""
    if None in row.values():
        row = _without_nulls(row)
    for name in named:
        if name not in row and (value := _nested(row, name)) is not None:
            row = row | {name: value}
    columns = named or layout_of(row)
    if not columns:
        raise BadConversation(
            "it has no `messages`, no `conversations`, no `prompt` with `completion` and no "
            "`instruction` with `output`; name a prompt and its answer with --column, twice"
        )
    for name in columns:
        if name not in row:
            raise BadConversation(f"it has no value in the column {name!r}")
    if len(columns) == 1:
        messages = _messages(_parsed(row[columns[0]], list, f"`{columns[0]}`"))
    elif not named and columns[0] == "instruction":
        messages = _alpaca(row)
    else:
        prompt, completion = _pair(row[columns[0]], row[columns[1]])
        context = _turn(prompt, "user")
        messages = [m | {"weight": 0} if m["role"] == "assistant" else m for m in context]
        messages += _turn(completion, "assistant")
    if not 0 < len(messages) <= limits.MESSAGES:
        raise BadConversation(f"it has {len(messages):,} messages, not 1 to {limits.MESSAGES:,}")
    conversation = Conversation(messages)
    if len(row) > len(columns):
        _add_other_columns(conversation, {k: v for k, v in row.items() if k not in columns}, row)
    return conversation


def _nested(row: Any, name: str) -> Any:
    for key in name.split("."):
        row = row.get(key) if isinstance(row, dict) else None
    return row


def _add_other_columns(conversation: Conversation, others: Row, row: Row) -> None:
    for name in _MEDIA:
        if others.get(name):
            raise BadConversation(f"it has {name}, and only text can be encoded")
    if others.get("system") and conversation.messages[0]["role"] != "system":
        conversation.messages.insert(0, _message({"role": "system", "content": others["system"]}))
    if others.get("chat_template_kwargs"):
        stated = _parsed(others["chat_template_kwargs"], dict, "`chat_template_kwargs`")
        conversation.variables = _without_nulls(stated)
    if others.get("tools"):
        tools = [
            _schema(_parsed(t, dict, "a tool")) for t in _parsed(row["tools"], list, "`tools`")
        ]
        if "messages" not in row:  # ShareGPT lists bare functions
            tools = [t if "function" in t else {"type": "function", "function": t} for t in tools]
        conversation.tools = tools or None


def _alpaca(row: Row) -> list[Message]:
    asked = [row["instruction"], *([row["input"]] if row.get("input") else [])]
    earlier = _parsed(row.get("history") or [], list, "`history`")
    if not all(isinstance(pair, list) and len(pair) == 2 for pair in earlier):
        raise BadConversation("its `history` is not a list of pairs")
    turns = [*earlier, ["\n\n".join(content_text(_content(text)) for text in asked), row["output"]]]
    return [
        {"role": role, "content": _content(content)}
        for turn in turns
        for role, content in zip(("user", "assistant"), turn, strict=True)
    ]


def _pair(*cells: Any) -> Sequence[Any]:
    """In CSV, lists of messages are strings of JSON. One such string alone is only text."""
    if all(isinstance(cell, str) and _LISTED_MESSAGES.match(cell) for cell in cells):
        with suppress(msgspec.DecodeError):
            return list(map(msgspec.json.decode, cells))
    return cells


def _turn(value: object, role: str) -> list[Message]:
    """A prompt or a completion, which is one text or a list of messages."""
    if isinstance(value, list):
        return _messages(value)
    return [{"role": role, "content": _content(value)}]


def _messages(listed: list[Any]) -> list[Message]:
    return [m if _is_plain(m) else _message(m) for m in listed]


def _is_plain(message: Any) -> bool:
    """Whether it has a common role, a string as its content, and nothing else."""
    return (
        type(message) is dict
        and len(message) == 2
        and message.get("role") in _COMMON_ROLES
        and type(message.get("content")) is str
    )


def _message(stated: object) -> Message:
    if isinstance(stated, str) and stated.startswith("{"):  # as Arrow's type for JSON holds it
        stated = _parsed(stated, dict, "a message")
    if not isinstance(stated, dict):
        raise BadConversation(f"a message is {_brief(stated)}, not an object with a role")
    message = _without_nulls(stated)
    role = message.pop("role", None) or message.pop("from", None)
    if not (role and isinstance(role, str)):
        raise BadConversation(f"the message {_brief(stated)} has no `role` and no `from`")
    role = _ROLES.get(role.lower(), role.lower())
    content = message.pop("content" if "content" in message else "value", None)
    calls = message.pop("tool_calls", None) or message.pop("function_call", None)
    if role == "function_call":
        role, content, calls = "assistant", None, content
    reasoning = next((message[key] for key in _REASONING if key in message), None)
    if reasoning is not None:  # templates read it under either name
        message["reasoning_content"] = content_text(_content(reasoning))
        message.setdefault("thinking", message["reasoning_content"])
    if calls:
        calls = _parsed(calls, list | dict, "a tool call")
        message["tool_calls"] = list(map(_call, calls if isinstance(calls, list) else [calls]))
    elif content is None and "content" not in stated and reasoning is None:
        raise BadConversation(f"the message {_brief(stated)} has no `content` and no `value`")
    elif content is None and role == "assistant" and not message:
        raise BadConversation("an answer's content is null")
    return {"role": role, "content": "" if content is None else _content(content), **message}


def _content(content: object) -> str | list[dict[str, str]]:
    if isinstance(content, str):
        return content
    if type(content) in (int, float):
        return str(content)
    if not isinstance(content, list):
        raise BadConversation(f"a message's content is {_brief(content)}, not text")
    parts = [{"text": part} if isinstance(part, str) else part for part in content]
    for part in parts:
        kind, text = (part.get("type"), part.get("text")) if type(part) is dict else (part, None)
        if kind not in _TEXT_PARTS or not isinstance(text, str):
            raise BadConversation(
                f"a message has a part of the type {_brief(kind)}, and only text can be encoded"
            )
    return [{"type": "text", "text": part["text"]} for part in parts]


def _call(stated: object) -> dict[str, Any]:
    call = _without_nulls(_parsed(stated, dict, "a tool call"))
    if "function" not in call:
        beside = {key: call.pop(key) for key in ("id", "type") if key in call}
        call = beside | {"function": call}
    function = _without_nulls(_parsed(call["function"], dict, "a tool call"))
    if not isinstance(function.get("name"), str):
        raise BadConversation(f"the tool call {_brief(stated)} has no name")
    function["arguments"] = function.get("arguments") or {}
    parsed_arguments(function)
    return {"type": "function"} | call | {"function": function}


def parsed_arguments(function: dict[str, Any]) -> Any:
    """A call's arguments as an object, also where the row holds them as a string of JSON."""
    return _parsed(function["arguments"], dict, f"the arguments of {function['name']!r}")


def _schema(value: Any) -> Any:
    """Without the nulls that Arrow pads a schema with. Only a default or a constant can be null."""
    if isinstance(value, list):
        return list(map(_schema, value))
    if not isinstance(value, dict):
        return value
    kept = (k for k, item in value.items() if item is not None or k in ("default", "const"))
    return {key: _schema(value[key]) for key in kept}


def _parsed(value: Any, kind: Any, what: str) -> Any:
    """A list or an object, which a row may also hold as a string of JSON."""
    if isinstance(value, str):
        try:
            value = msgspec.json.decode(value)
        except msgspec.DecodeError:
            raise BadConversation(f"{what} should be JSON, and is {_brief(value)}") from None
    if not isinstance(value, kind):
        wanted = "a list" if kind is list else "an object"
        raise BadConversation(f"{what} should be {wanted}, and is {_brief(value)}")
    return value


def _without_nulls(fields: Row) -> Row:
    return {key: value for key, value in fields.items() if value is not None}


def _brief(value: object) -> str:
    shown = repr(value)
    return shown if len(shown) <= 60 else shown[:60] + "…"
