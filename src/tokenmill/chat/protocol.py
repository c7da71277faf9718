"""What passes between a renderer and its workers: MessagePack, each message after its length."""

from typing import IO, Any

import msgspec


class Token(msgspec.Struct, frozen=True, array_like=True):
    """One of the tokenizer's added tokens."""

    content: str
    decoded: str
    special: bool = True
    lstrip: bool = False
    rstrip: bool = False


class Setup(msgspec.Struct, frozen=True):
    """All that decides how a conversation becomes examples. A worker answers with `Conventions`."""

    template: str  # its Jinja source
    variables: dict[str, Any]  # such as `eos_token`, and the user's options
    tokens: list[Token]
    date: str
    loss: str
    parses_specials: bool  # whether a message's spelling of a special token is that token


class Conventions(msgspec.Struct, frozen=True, tag=True):
    """How a template writes a conversation, as found by rendering a few made-up ones."""

    stop: str  # the token that ends an answer
    call_stop: str  # the token that ends an answer which calls a tool
    after_stop: str  # what the template writes after the last answer's stop token
    writes_stop: bool  # False where the stop token is the one that opens the next turn
    takes_text: bool  # a content may be a string
    takes_parts: bool  # a content may be a list of typed parts
    takes_object: bool  # a call's arguments may be an object
    takes_json: bool  # a call's arguments may be a string of JSON
    needs_call_ids: bool  # a tool's result must name its call
    control_tokens: list[str]  # what a new tokenizer should have as special tokens
    needed_tokens: list[str]  # those of them that cannot be meant as text


class RenderRequest(msgspec.Struct, frozen=True):
    rows: list[bytes]  # each a JSON object, or empty where reading has passed over it
    columns: tuple[str, ...] = ()  # as `read_conversation` takes them
    folds_newlines: bool = False
    # Under --errors replace: U+FFFD stands for malformed text, and for characters with these bytes.
    unencodable: bytes | None = None
    afresh: bool = False  # whether Jinja is to render every row, without the fast path


class RenderedRow(msgspec.Struct, array_like=True, gc=False):
    """All is empty for a row that gives no example."""

    conversation: bytes = b""  # as a line of JSON, in the layout that `transformers` takes
    said: bytes = b""  # what the filters see
    text: bytes = b""  # its examples, one after another
    sizes: bytes = b""  # uint32: the bytes of each of their segments
    kinds: bytes = b""
    remarks: tuple[str, ...] = ()  # the counts of a `ReadLog` that it adds one to
    error: str = ""


class Reply(msgspec.Struct, tag=True):
    rows: list[RenderedRow]
    edits: dict[str, int]  # further counts of a `ReadLog`


class Refusal(msgspec.Struct, tag=True):
    """The template itself is at fault, and not one row."""

    message: str


def send(pipe: IO[bytes], message: msgspec.Struct) -> None:
    data = msgspec.msgpack.encode(message)
    pipe.write(len(data).to_bytes(8, "little"))
    pipe.write(data)
    pipe.flush()


def receive(pipe: IO[bytes]) -> bytes:
    """Empty once the other side has gone."""
    size = int.from_bytes(pipe.read(8), "little")
    data = pipe.read(size)
    return data if len(data) == size else b""
