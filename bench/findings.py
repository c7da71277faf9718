"""What each measurement of a property is given, and what it gives back."""

import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from measuring import HERE, Command, Run, encode, measure, passing, train


@dataclass(frozen=True)
class Finding:
    what: str
    figures: str
    ratio: float

    def __str__(self) -> str:
        return f"{self.what}: {self.figures}, {self.ratio:.2f}×"


def compared(what: str, seconds: float, base: float) -> Finding:
    scale, unit = (1, "s") if max(seconds, base) > 0.001 else (1e6, "µs")
    figures = f"{seconds * scale:.3g} {unit} against {base * scale:.3g} {unit}"
    return Finding(what, figures, seconds / base)


@dataclass(frozen=True)
class Bench:
    corpus: Path
    scratch: Path
    runs: int
    peers_python: Path
    cliff_bytes: int = 0
    trl_python: Path | None = None

    @property
    def out(self) -> Path:
        return self.scratch / "out"

    @cached_property
    def tokenizer(self) -> Path:
        measure(train(self.corpus, self.scratch / "tokenizer"))
        return self.scratch / "tokenizer"

    def job(self, name: str, source: Path, *flags: object, out: Path | None = None) -> Command:
        if name == "train":
            return train(source, out or self.out, *flags)
        return encode(source, self.tokenizer, out or self.out, *flags)

    def once(self, command: Command) -> Run:
        with passing(self.out):
            return measure(command)

    def in_turns(self, *commands: Command) -> list[tuple[Run, ...]]:
        """Each command's runs."""
        rounds = [[self.once(command) for command in commands] for _ in range(self.runs)]
        return list(zip(*rounds, strict=True))


def probe(*args: object) -> Command:
    return [sys.executable, HERE / "probes.py", *args]
