"""Renders conversations, in worker processes that end when the renderer is dropped."""

import os
import signal
import subprocess
import sys
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, TypeVar

import msgspec

from tokenmill import limits
from tokenmill.chat import protocol
from tokenmill.chat.protocol import Conventions, Refusal, RenderRequest, Reply, Setup
from tokenmill.errors import InputError, TokenmillError

Answer = TypeVar("Answer", Conventions, Reply)


class Renderer:
    """Safe to share between threads. It starts a worker when all that it has are busy."""

    def __init__(self, setup: Setup, most_workers: int = 1) -> None:
        self._setup, self._most_workers = setup, most_workers
        self._idle: list[_Worker] = []
        self._room = threading.Semaphore(most_workers)

    def __reduce__(self) -> tuple[Any, ...]:
        return Renderer, (self._setup, self._most_workers)

    @cached_property
    def conventions(self) -> Conventions:
        with self._worker() as worker:
            return worker.conventions

    def render(self, request: RenderRequest) -> Reply:
        with self._worker() as worker:
            return worker.ask(request, Reply)

    @contextmanager
    def _worker(self) -> Iterator["_Worker"]:
        with self._room:
            try:
                worker = self._idle.pop()
            except IndexError:
                worker = _Worker(self._setup)
            yield worker
            self._idle.append(worker)  # not reached after a failure, which may have ended it


class _Worker:
    def __init__(self, setup: Setup) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "tokenmill.chat.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        )
        weakref.finalize(self, _end, self._process)
        self.conventions = self.ask(setup, Conventions)

    def ask(self, message: msgspec.Struct, kind: type[Answer]) -> Answer:
        assert self._process.stdin and self._process.stdout
        with suppress(BrokenPipeError):
            protocol.send(self._process.stdin, message)
        if not (data := protocol.receive(self._process.stdout)):
            if (status := self._process.wait()) == -signal.SIGPROF:
                raise InputError(
                    f"the chat template ran for more than its limit of {limits.TEMPLATE_SECONDS} "
                    "seconds on one conversation"
                )
            raise TokenmillError(f"the process that runs the chat template ended with {status}")
        reply: Answer | Refusal = msgspec.msgpack.decode(data, type=kind | Refusal)
        if isinstance(reply, Refusal):
            raise InputError(reply.message)
        return reply


def _end(process: "subprocess.Popen[bytes]") -> None:
    with suppress(BrokenPipeError), process:  # leaving the block closes its pipes, and waits
        process.kill()
