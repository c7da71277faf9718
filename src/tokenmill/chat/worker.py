"""The process that runs a chat template.

A template is foreign code. In a process of its own, the system holds it to its limits of time and
memory whatever it does, and several can render at once. The worker reads a `Setup` and then one
`Request` after another, and answers each.
"""

import resource
import sys
from array import array
from collections import Counter
from contextlib import suppress

import msgspec

from tokenmill import limits
from tokenmill.chat import protocol, sandbox
from tokenmill.chat.conventions import adapted, find_conventions
from tokenmill.chat.conversation import BadConversation, Conversation, read_conversation
from tokenmill.chat.protocol import Refusal, RenderedRow, RenderRequest, Reply, Setup
from tokenmill.chat.rows import parse_row
from tokenmill.chat.rule import TargetRule
from tokenmill.chat.segments import SPELLED, Segment, segments_of
from tokenmill.chat.skeletons import Skeletons
from tokenmill.chat.spellings import Spellings
from tokenmill.errors import InputError

_encode_json = msgspec.json.Encoder().encode


class Worker:
    def __init__(self, setup: Setup) -> None:
        environment = sandbox.environment(setup.date)
        tree = sandbox.parse(environment, setup.template)
        template = sandbox.Template(environment, tree, setup.variables)
        eos = setup.variables.get("eos_token")
        self.conventions = find_conventions(template, setup.tokens, eos)
        self._rule = TargetRule(template, self.conventions, setup.loss)
        self._spellings = Spellings(() if setup.parses_specials else setup.tokens)
        self._skeletons = Skeletons(setup, self._rule, self._spellings.pattern)

    def answer(self, request: RenderRequest) -> Reply:
        rows, edits = [], Counter[str]()
        for row in request.rows:
            try:
                rows.append(self._row(row, request, edits) if row else RenderedRow())
            except BadConversation as error:
                rows.append(RenderedRow(error=str(error).encode(errors="replace").decode()))
            except UnicodeError:
                problem = "it holds malformed text, for which --errors replace puts U+FFFD"
                rows.append(RenderedRow(error=problem))
            except RecursionError:
                rows.append(RenderedRow(error="it is nested too deeply"))
        return Reply(rows, edits)

    def _row(self, row: bytes, request: RenderRequest, edits: Counter[str]) -> RenderedRow:
        conversation = read_conversation(parse_row(row, request, edits), request.columns)
        remarks: tuple[str, ...] = ()
        if not request.afresh and (spliced := self._skeletons.spliced(conversation)):
            parts, kinds = spliced
        else:
            segments, remarks = self._rendered(conversation)
            parts = tuple(text.encode() for text, _ in segments)
            kinds = bytes(kind for _, kind in segments)
        stored, said = _encode_json(conversation) + b"\n", conversation.text.encode()
        sizes = array("I", map(len, parts)).tobytes()
        return RenderedRow(stored, said, b"".join(parts), sizes, kinds, remarks)

    def _rendered(self, conversation: Conversation) -> tuple[list[Segment], tuple[str, ...]]:
        """The reference: Jinja renders the conversation itself."""
        messages = list(map(self._spellings.with_parts_joined, conversation.messages))
        conversation = adapted(conversation.with_messages(messages), self.conventions)
        examples = self._rule.examples(conversation)
        remarks = self._rule.omissions(conversation, examples)
        segments = list(segments_of(examples))
        if spelled := self._spellings.in_conversation(conversation):
            segments = self._spellings.as_text(self._rule, conversation, spelled, segments)
            remarks.add(SPELLED)
        return segments, tuple(sorted(remarks))


def _limit_memory(request_bytes: int) -> None:
    allowed = limits.TEMPLATE_MEMORY_BYTES + limits.TEMPLATE_GROWTH * request_bytes
    with suppress(ValueError):  # a lower limit is in force, or the system has no such limit
        resource.setrlimit(resource.RLIMIT_AS, (allowed, resource.getrlimit(resource.RLIMIT_AS)[1]))


def main() -> None:
    requests, replies = sys.stdin.buffer, sys.stdout.buffer
    try:
        _limit_memory(0)
        worker = Worker(msgspec.msgpack.decode(protocol.receive(requests), type=Setup))
        protocol.send(replies, worker.conventions)
        while request := protocol.receive(requests):
            _limit_memory(len(request))
            protocol.send(
                replies, worker.answer(msgspec.msgpack.decode(request, type=RenderRequest))
            )
    except InputError as error:
        protocol.send(replies, Refusal(error.message))
    except MemoryError:
        protocol.send(replies, Refusal("the chat template needs more memory than its limit"))


if __name__ == "__main__":
    main()
