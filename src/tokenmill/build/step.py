"""A step of a build: a plain function, with the arguments from which its reuse key is derived.

The function sees nothing of the recipe but its arguments, so no setting can be left out of the key.
An argument may be an earlier step, whose `record` and `files` are ready when the function runs.
"""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec
import xxhash

import tokenmill
from tokenmill import options
from tokenmill.runtime.record import FileRecord
from tokenmill.runtime.resources import Runtime

T = TypeVar("T")
# No manifest lists a temporary file, so it gets an XXH3, which is much quicker than SHA-256.
FileHash = FileRecord | str


@dataclass
class StepResult(Generic[T]):
    record: T  # A rerun is given this in place of running the step. It holds no path and no time.
    files: list[str] = field(default_factory=list)  # These are named as in the dataset.
    in_memory: Any = None  # This spares later steps reading the files. It is None after a reuse.
    write_later: Callable[[], None] = lambda: None  # This writes the files, on a spare thread.


class Context(NamedTuple):
    """Where a step works. Nothing in it may change what the step makes."""

    name: str
    runtime: Runtime
    stage: Path  # the folder to write in, laid out like the dataset
    staged: Callable[[str], Path]  # gives a path in it, whose folder exists
    locate: Callable[[str], Path]  # finds a file of an earlier step
    journal: Callable[[], Path]  # a file that outlasts a kill, for this step with this very key
    key_without: Callable[..., str]  # the step's key, less the arguments named
    output: Path  # the dataset's folder, as the last build left it
    earlier: Any  # the step's record in that build, whatever its key was, or None


@dataclass(frozen=True)
class StepKind(Generic[T]):
    function: Callable[..., StepResult[T]]
    record_type: Any
    is_temporary: bool

    def __call__(self, name: str, /, **arguments: Any) -> "Step[T]":
        call = inspect.signature(self.function).bind(None, **arguments)
        call.apply_defaults()
        return Step(name, self, call.kwargs)


def step(
    record_type: Any = None, *, is_temporary: bool = False
) -> Callable[[Callable[..., StepResult[T]]], StepKind[T]]:
    """Declares a kind of step. Its function takes a `Context`, and then keywords alone.

    A step without a `record_type` is quick and writes nothing, so its result is never stored.
    A temporary step runs only if a later step needs it, and its files stay out of the dataset.
    """
    return lambda function: StepKind(function, record_type, is_temporary)


@dataclass(eq=False, repr=False)
class Step(Generic[T]):
    name: str
    kind: StepKind[T]
    arguments: Mapping[str, Any]
    # A result that was stored under any of these other values of its arguments serves too.
    alternatives: Sequence[Mapping[str, Any]] = ()
    # What shapes its own files, but nothing that later steps make of them. Only its key holds it.
    layout: object = None
    # The runner sets these two. Files are hashed on a spare thread, beside the next steps.
    result: StepResult[T] = field(init=False)
    hashes: Future[Mapping[str, FileHash]] = field(init=False)
    _meaning: str | None = None

    @property
    def record(self) -> T:
        return self.result.record

    @property
    def files(self) -> list[str]:
        return self.result.files

    @property
    def inputs(self) -> list["Step[Any]"]:
        """The steps among its arguments."""
        return list(_steps_in(self.arguments))

    def key(self, runtime: Runtime) -> str:
        """A hash of all that the result depends on. The first call may read every source."""
        meaning = self.meaning(runtime)
        return _hash([meaning, self.layout]) if self.layout else meaning

    def meaning(self, runtime: Runtime) -> str:
        """What stands for this step in the keys of later ones."""
        self._meaning = self._meaning or self.key_for(self.arguments, runtime)
        return self._meaning

    def key_without(self, runtime: Runtime, *left_out: str) -> str:
        return self.key_for({**self.arguments, **dict.fromkeys(left_out)}, runtime)

    def key_for(self, arguments: Mapping[str, Any], runtime: Runtime) -> str:
        return _hash([tokenmill.__version__, self.name, _identity(arguments, runtime)])


def _hash(content: object) -> str:
    return xxhash.xxh3_128_hexdigest(ascii(msgspec.to_builtins(content)).encode())


def _steps_in(value: Any) -> Iterator[Step[Any]]:
    if isinstance(value, Step):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _steps_in(item)


def _identity(value: Any, runtime: Runtime) -> object:
    """A value as plain data. An object with an `identity` method, such as a corpus, says it."""
    if isinstance(value, Step):
        return value.meaning(runtime)
    if callable(getattr(value, "identity", None)):
        value = value.identity(runtime)
    if is_dataclass(value):
        compared = {key.name: getattr(value, key.name) for key in fields(value) if key.compare}
        value = compared | options.settings(value)
    if isinstance(value, Mapping):
        return [(name, _identity(item, runtime)) for name, item in value.items()]
    if isinstance(value, list | tuple):
        return [_identity(item, runtime) for item in value]
    return sorted(value) if isinstance(value, set | frozenset) else value
