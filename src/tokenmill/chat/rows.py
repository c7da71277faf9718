"""A row of JSON as Python's values, with the changes that the options for reading ask for."""

import json
import re
from collections import Counter
from functools import partial

import msgspec

from tokenmill.chat.conversation import BadConversation, Row, with_strings
from tokenmill.chat.protocol import RenderRequest

_decode = msgspec.json.Decoder(Row).decode
_LINE_END = re.compile(r"\r\n?")


def parse_row(data: bytes, request: RenderRequest, edits: Counter[str]) -> Row:
    try:
        row = _decode(data)
    except (msgspec.DecodeError, UnicodeError):
        row = _parse_leniently(data)
    if request.folds_newlines or request.unencodable is not None:
        row = with_strings(row, partial(_edited, request, edits))
    return row


def _parse_leniently(data: bytes) -> Row:
    """Python writes halves of surrogate pairs, and pandas writes NaN for a missing value."""
    try:
        row = json.loads(data.decode(errors="surrogateescape"), parse_constant=lambda name: None)
    except ValueError as error:
        raise BadConversation(f"it is not valid JSON ({error})") from None
    if not isinstance(row, dict):
        raise BadConversation("it is not a JSON object")
    return row


def _edited(request: RenderRequest, edits: Counter[str], text: str) -> str:
    if request.folds_newlines:
        text, count = _LINE_END.subn("\n", text)
        edits["line_ends"] += count
    if request.unencodable is not None:
        lacking = set(request.unencodable)
        for character in set(text):
            if "\ud800" <= character <= "\udfff" or not lacking.isdisjoint(character.encode()):
                edits["replacements"] += text.count(character)
                text = text.replace(character, "\ufffd")
    return text
