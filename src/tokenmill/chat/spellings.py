"""Keeps a special token that a message spells as text, so that no message can forge a turn.

Each spelling is replaced by a number before rendering. The special tokens in the result are then
the template's own. They are listed, and the spellings are put back around them as text.
"""

import re
from collections.abc import Callable, Collection, Iterator, Sequence

from tokenmill.chat.conventions import alternatives
from tokenmill.chat.conversation import (
    BadConversation,
    Conversation,
    Message,
    content_text,
    with_strings,
)
from tokenmill.chat.protocol import Token
from tokenmill.chat.rule import TargetRule
from tokenmill.chat.segments import END, TOKEN, Segment, segments_of


class Spellings:
    def __init__(self, tokens: Sequence[Token]) -> None:
        self._specials = {token.content: token for token in tokens if token.special}
        self.pattern = re.compile(f"({alternatives(self._specials)})")

    def in_conversation(self, conversation: Conversation) -> list[str]:
        found: set[str] = set()

        def search(text: str) -> str:
            found.update(self.pattern.findall(text))
            return text

        _with_strings(conversation, search)
        return sorted(found)

    def with_parts_joined(self, message: Message) -> Message:
        """A spelling may lie across two parts of a content, where it could not be replaced."""
        content = message["content"]
        if isinstance(content, str) or not self.pattern.search(text := content_text(content)):
            return message
        return message | {"content": [{"type": "text", "text": text}]}

    def as_text(
        self, rule: TargetRule, conversation: Conversation, spelled: list[str], real: list[Segment]
    ) -> list[Segment]:
        """`real` is the conversation's own rendering. The result has the same text."""
        whole, mark = _joined(real), "73018264"
        while mark in whole:
            mark += "5"
        numbers = {token: f"{mark}{number:07}" for number, token in enumerate(spelled)}
        tokens = {number: token for token, number in numbers.items()}

        def restored(text: str) -> str:
            return re.sub(mark + r"\d{7}", lambda found: tokens.get(found[0], found[0]), text)

        def rendered(hidden: Collection[str]) -> list[Segment]:
            def hide(found: re.Match[str]) -> str:
                return numbers[found[0]] if found[0] in hidden else found[0]

            changed = _with_strings(conversation, lambda text: self.pattern.sub(hide, text))
            return list(segments_of(rule.examples(changed)))

        def is_faithful(segments: list[Segment]) -> bool:
            return [(restored(text), kind) for text, kind in segments] == real

        segments = rendered(spelled)
        if not is_faithful(segments):
            # The template looks for some of them, as when it takes reasoning out of an answer. It
            # may have those, if it lets through no more of them than it writes itself.
            own = _joined(segments)
            ignored = [token for token in spelled if is_faithful(rendered([token]))]
            forged = [t for t in spelled if t not in ignored and whole.count(t) > own.count(t)]
            if forged or not is_faithful(segments := rendered(ignored)):
                raise _cannot_stay_text((forged or spelled)[0])
        listed = self._with_tokens_listed(segments)
        return [(text if kind & TOKEN else restored(text), kind) for text, kind in listed]

    def _with_tokens_listed(self, segments: list[Segment]) -> Iterator[Segment]:
        """The text is as the ids decode to it, since a listed token swallows no white space."""
        strips_next = False
        for text, kind in segments:
            parts = self.pattern.split(text)
            tokens = [self._specials[content] for content in parts[1::2]]
            for between, token in zip(parts[::2], [*tokens, None], strict=True):
                between = between.lstrip() if strips_next else between
                strips_next = strips_next and not between and kind != END
                yield between.rstrip() if token and token.lstrip else between, kind
                if token:
                    yield token.decoded, kind | TOKEN
                    strips_next = token.rstrip


def _cannot_stay_text(token: str) -> BadConversation:
    return BadConversation(
        f"a message spells the special token {token!r}, and the chat template acts on that, so it "
        "cannot stay text; --specials parse reads it as the token"
    )


def _joined(segments: list[Segment]) -> str:
    return "".join(text for text, _ in segments)


def _with_strings(conversation: Conversation, change: Callable[[str], str]) -> Conversation:
    fields = [conversation.messages, conversation.tools, conversation.variables]
    return Conversation(*with_strings(fields, change))
