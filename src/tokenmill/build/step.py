"""A step of a build: a plain function, with the arguments from which its reuse key is derived.

The function sees nothing of the recipe but its arguments, so no setting can be left out of the key.
An argument that is itself a step stands for that step's result.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, is_dataclass
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec
import xxhash

from tokenmill.corpus.corpus import Corpus
from tokenmill.dataset.manifest import Manifest
from tokenmill.options import off_default
from tokenmill.runtime.resources import Runtime

T = TypeVar("T")


@dataclass
class Made(Generic[T]):
    """A step's result."""

    record: T  # what a rerun is given in place of running the step
    files: list[str] = field(default_factory=list)  # as the dataset names them
    in_memory: Any = None  # spares later steps reading the files; None after reuse
    write_later: Callable[[], None] = lambda: None  # writes the files, on a spare thread


class Context(NamedTuple):
    """Where a step works. Nothing in it may change what the step makes."""

    name: str
    runtime: Runtime
    stage: Path  # the folder to write in, laid out like the dataset
    locate: Callable[[str], Path]  # finds a file of an earlier step
    journal: Callable[[], Path]  # a file that outlasts a kill, for this step with this very key
    key_without: Callable[..., str]  # the step's key, less the arguments named
    output: Path  # the dataset's folder, as the last build left it
    earlier: Any  # the step's record there, whatever its key was; None if there is none

    def staged(self, path: str) -> Path:
        (self.stage / path).parent.mkdir(parents=True, exist_ok=True)
        return self.stage / path


@dataclass(frozen=True)
class StepKind(Generic[T]):
    function: Callable[..., Made[T]]
    version: int  # raise it whenever the same arguments come to give other files
    record_type: Any  # None for a step that is quick and writes nothing, and so is never reused
    is_temporary: bool  # its files serve only to resume from

    def __call__(
        self, name: str, recorded: Callable[[Manifest], T] | None = None, /, **arguments: Any
    ) -> "Step[T]":
        """`recorded` finds the step's record in the manifest of an earlier build."""
        return Step(name, self, arguments, recorded)


def step(
    version: int, record_type: Any = None, *, is_temporary: bool = False
) -> Callable[[Callable[..., Made[T]]], StepKind[T]]:
    """Declares a kind of step. Its function takes a `Context`, and then keywords alone."""
    return lambda function: StepKind(function, version, record_type, is_temporary)


@dataclass(eq=False)
class Step(Generic[T]):
    name: str
    kind: StepKind[T]
    arguments: Mapping[str, Any]
    recorded: Callable[[Manifest], T] | None
    _key: str | None = None

    def key(self, runtime: Runtime) -> str:
        """A hash of all that the result depends on. The first call may read every source.

        What is at its default is left out, so that a new option changes no earlier key.
        """
        self._key = self._key or self.key_without(runtime)
        return self._key

    def key_without(self, runtime: Runtime, *left_out: str) -> str:
        defaults = self.kind.function.__kwdefaults__ or {}
        stated = {
            name: _identity(value, runtime)
            for name, value in sorted(self.arguments.items())
            if name not in left_out and (name not in defaults or value != defaults[name])
        }
        content = msgspec.json.encode([self.name, self.kind.version, stated])
        return xxhash.xxh3_128_hexdigest(content)


def _identity(value: Any, runtime: Runtime) -> object:
    if isinstance(value, Step):
        return value.key(runtime)
    if isinstance(value, Corpus):
        return value.identity(runtime)
    if is_dataclass(value):
        return {name: _identity(part, runtime) for name, part in off_default(value).items()}
    if isinstance(value, set | frozenset):
        return sorted(value)
    if isinstance(value, dict | list | tuple) and value:
        # The first item stands for all, so that a vocabulary is not walked in Python.
        first = next(iter(value.values() if isinstance(value, dict) else value))
        if is_dataclass(first) or isinstance(first, Corpus):
            items = value.items() if isinstance(value, dict) else enumerate(value)
            return [(name, _identity(item, runtime)) for name, item in items]
    return value
