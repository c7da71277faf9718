"""The fast path: render each sequence of roles once, with placeholders, and splice contents in.

A template may branch on any content. So it is watched as it renders the placeholders, which shows
the contents that they can stand for, and a new skeleton must give Jinja's text for a real row.
"""

import re
from collections.abc import Hashable, Iterable
from functools import cached_property
from itertools import groupby
from operator import itemgetter

from tokenmill.chat import sandbox
from tokenmill.chat.conventions import adapted
from tokenmill.chat.conversation import BadConversation, Conversation
from tokenmill.chat.protocol import Setup
from tokenmill.chat.rule import TargetRule
from tokenmill.chat.segments import Segment, segments_of
from tokenmill.chat.watcher import CLOSE, OPEN, Watcher, is_watchable, placeholder

_PLACEHOLDER = re.compile(rf"{OPEN}(\d+){CLOSE}")
_MOST_SHAPES = 4096
_role = itemgetter("role")


class _Skeleton:
    """The segments of a conversation of placeholders. They hold for contents without a needle."""

    def __init__(self, segments: Iterable[Segment], messages: int, needles: Iterable[str]) -> None:
        self.needles = tuple(needles)
        self._fixed: list[bytes] = []
        places, kinds = [], []  # each place is an index into the contents, followed by `_fixed`
        for text, kind in segments:
            for number, part in enumerate(_PLACEHOLDER.split(text)):
                if number % 2:
                    places.append(int(part))
                elif part or not text:
                    places.append(messages + len(self._fixed))
                    self._fixed.append(part.encode())
                else:
                    continue
                kinds.append(kind)
        self.kinds = bytes(kinds)
        self._pick = itemgetter(*places)

    def filled(self, contents: list[str]) -> tuple[bytes, ...]:
        """The text of each segment."""
        parts: tuple[bytes, ...] = self._pick([*map(str.encode, contents), *self._fixed])
        return parts

    def segments(self, contents: list[str]) -> list[Segment]:
        runs = groupby(zip(self.filled(contents), self.kinds, strict=True), itemgetter(1))
        return [(b"".join(part for part, _ in run).decode(), kind) for kind, run in runs]


class Skeletons:
    """A conversation in which `spellings` finds something is left to Jinja."""

    def __init__(self, setup: Setup, rule: TargetRule, spellings: re.Pattern[str]) -> None:
        self._setup, self._rule, self._spellings = setup, rule, spellings
        self._watcher = Watcher()
        self._seen_once: set[Hashable] = set()
        self._by_shape: dict[Hashable, _Skeleton | None] = {}

    def spliced(self, conversation: Conversation) -> tuple[tuple[bytes, ...], bytes] | None:
        """Each segment's text and kind, or None if a guard sends the conversation to Jinja."""
        messages = conversation.messages
        contents = [m["content"] for m in messages if len(m) == 2 and type(m["content"]) is str]
        if len(contents) < len(messages) or conversation.tools or conversation.variables:
            return None
        cores = list(map(str.strip, contents))
        said = "".join(cores)
        if self._spellings.search(said):
            return None
        shape: Hashable = tuple(map(_role, messages))
        if cores != contents or "" in cores:  # white space at an edge belongs to the skeleton
            shape = shape, *_with_placeholders(contents, cores)
        if shape not in self._by_shape:
            self._learn(shape, conversation, contents, cores)
        skeleton = self._by_shape.get(shape)
        if skeleton is None or any(map(said.__contains__, skeleton.needles)):
            return None
        return skeleton.filled(cores), skeleton.kinds

    def _learn(
        self, shape: Hashable, conversation: Conversation, contents: list[str], cores: list[str]
    ) -> None:
        """Makes the skeleton of a shape that comes for the second time, and checks it."""
        if shape not in self._seen_once:
            if len(self._seen_once) >= _MOST_SHAPES:
                self._seen_once, self._by_shape = set(), {}
            self._seen_once.add(shape)
            return
        stand_ins = zip(conversation.messages, _with_placeholders(contents, cores), strict=True)
        skeleton = self._skeleton(Conversation([m | {"content": text} for m, text in stand_ins]))
        if skeleton and not any(map("".join(cores).__contains__, skeleton.needles)):
            real = self._rule.examples(adapted(conversation, self._rule.conventions))
            skeleton = skeleton if skeleton.segments(cores) == list(segments_of(real)) else None
        self._by_shape[shape] = skeleton

    def _skeleton(self, stand_in: Conversation) -> _Skeleton | None:
        roles = "".join(map(_role, stand_in.messages))
        if self._watched_rule is None or not roles.isidentifier() or self._spellings.search(roles):
            return None
        self._watcher.reset()
        stand_in = adapted(stand_in, self._rule.conventions)
        try:
            examples = self._watched_rule.examples(stand_in)
            self._rule.omissions(stand_in, examples)
        except BadConversation:
            return None
        if self._watcher.depends_on_content:
            return None
        return _Skeleton(segments_of(examples), len(stand_in.messages), self._watcher.needles)

    @cached_property
    def _watched_rule(self) -> TargetRule | None:
        environment = sandbox.environment(self._setup.date)
        if not is_watchable(tree := sandbox.parse(environment, self._setup.template)):
            return None
        tree = self._watcher.rewritten(environment, tree)
        template = sandbox.Template(environment, tree, self._setup.variables)
        return TargetRule(template, self._rule.conventions, self._rule.loss)


def _with_placeholders(contents: list[str], cores: list[str]) -> list[str]:
    return [
        content.replace(core, placeholder(number), 1) if core else content
        for number, (content, core) in enumerate(zip(contents, cores, strict=True))
    ]
