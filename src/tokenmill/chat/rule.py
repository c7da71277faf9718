"""The rule for the targets.

An answer is trained after exactly the text that it would be sampled after, up to and including
the token that stops it. So for each answer, the template renders the messages before it with the
generation prompt, and then the messages up to and including it. The second text must start with
the first, and the target runs from there to the stop token.

Answers share an example where one's text starts with another's. A template that rewrites history,
as by dropping earlier reasoning, therefore gives several examples for one conversation.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

from tokenmill import limits
from tokenmill.chat.conversation import BadConversation, Conversation, Message, content_text
from tokenmill.chat.protocol import Conventions
from tokenmill.chat.sandbox import Template
from tokenmill.chat.segments import Example

_MARK = "40918273"  # digits pass unchanged through JSON and through a change of case


@dataclass(frozen=True)
class TargetRule:
    template: Template
    conventions: Conventions
    loss: str

    def examples(self, conversation: Conversation) -> list[Example]:
        answers, total = conversation.answers, len(conversation.messages)
        if self.loss == "all":
            text = self._closed(conversation, total)
            return [Example(text, [(0, len(text))], total)]
        if not answers:
            raise BadConversation("it has no answer by the assistant to train on")
        examples: list[Example] = []
        if answers[-1] + 1 < total:  # what follows the last answer stays, if it changes nothing
            examples.append(Example(self.template.render(conversation, total), [], total))
        size = 0
        for index in reversed(answers[-1:] if self.loss == "last" else answers):
            text, start, stop = self._answer(conversation, index)
            taught = text[:stop]
            example = next((each for each in examples if each.text.startswith(taught)), None)
            if example is None:
                examples.append(example := Example(text, [], index + 1))
                size += len(text)
                if size > limits.EXAMPLE_CHARACTERS or len(examples) > limits.EXAMPLES:
                    raise BadConversation(
                        f"its examples are past the limit of {limits.EXAMPLES}, or of "
                        f"{limits.EXAMPLE_CHARACTERS:,} characters"
                    )
            example.targets.insert(0, (start, stop))
        return [example for example in reversed(examples) if example.targets]

    def _closed(self, conversation: Conversation, count: int) -> str:
        """The first messages, with the stop token also where the template leaves it out."""
        text, last = self.template.render(conversation, count), conversation.messages[count - 1]
        if self.conventions.writes_stop or last["role"] != "assistant":
            return text
        return text + (
            self.conventions.call_stop if "tool_calls" in last else self.conventions.stop
        )

    def _answer(self, conversation: Conversation, index: int) -> tuple[str, int, int]:
        """The text up to and including an answer, and where its target starts and stops."""
        prompt = self.template.render(conversation, index, prompts=True)
        text = self._closed(conversation, index + 1)
        if not text.startswith(prompt):
            same = next(at for at, character in enumerate(prompt) if text[at : at + 1] != character)
            shown = slice(max(same - 30, 0), same + 40)
            raise BadConversation(
                f"the chat template prompts for message {index + 1} with {prompt[shown]!r}, but "
                f"writes it as {text[shown]!r}, so the answer would be trained after other text "
                "than it is sampled after; give a --template-option that makes them agree (often "
                "enable_thinking=false), answers with reasoning, another --chat-template, or "
                "--loss all"
            )
        body = text.removesuffix(self.conventions.after_stop)
        if not body.endswith((self.conventions.stop, self.conventions.call_stop), len(prompt)):
            raise BadConversation(
                f"the chat template ends message {index + 1} with {text[-40:]!r}, and not with "
                f"its stop token {self.conventions.stop!r}"
            )
        return text, len(prompt), len(body)

    def omissions(self, conversation: Conversation, examples: list[Example]) -> set[str]:
        """Remarks on tools and reasoning that no example shows. To drop anything else is an error.

        Each part of the conversation is given a mark, which some example must then hold.
        """
        marks: dict[str, tuple[int, str]] = {}  # the message and the part that has each
        numbers = count()

        def mark(index: int, part: str) -> str:
            marks[new := f"{_MARK}{next(numbers):06}"] = index, part
            return new

        def marked(index: int, message: Message) -> Iterator[tuple[str, object]]:
            if text := content_text(message["content"]).rstrip():
                text += mark(index, f"role {message['role']!r}")
                is_text = isinstance(message["content"], str)
                yield "content", text if is_text else [{"type": "text", "text": text}]
            if message.get("reasoning_content", "").strip():
                text = message["reasoning_content"] + mark(index, "reasoning")
                yield from dict.fromkeys(("reasoning_content", "thinking"), text).items()
            if "tool_calls" in message:
                yield "tool_calls", [marked_call(index, call) for call in message["tool_calls"]]

        def marked_call(index: int, call: Message) -> Message:
            value = mark(index, "its tool call")
            is_json = isinstance(call["function"]["arguments"], str)
            arguments = f'{{"key": "{value}"}}' if is_json else {"key": value}
            return call | {"function": call["function"] | {"arguments": arguments}}

        rendered = max(example.messages for example in examples)
        messages = enumerate(conversation.messages[:rendered])
        probe = conversation.with_messages([m | dict(marked(i, m)) for i, m in messages])
        for example in reversed(examples):
            if marks:
                for found in self.template.render(probe, example.messages).split(_MARK)[1:]:
                    marks.pop(_MARK + found[:6], None)
        omitted = set()
        for index, part in marks.values():
            if part != "reasoning":
                raise BadConversation(f"the chat template would drop message {index + 1} ({part})")
            omitted.add("omitted_reasoning")
        if conversation.tools:
            tool = conversation.tools[0].get("function", conversation.tools[0])
            if isinstance(tool, dict) and str(tool.get("name", "")) not in examples[-1].text:
                omitted.add("omitted_tools")
        return omitted
