"""An argument parser that forgives: short usage lines, suggestions, and errors that are ours."""

import argparse
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

from tokenmill.errors import InputError


class _Store(argparse.Action):
    """Like argparse's own, but remembers the flags that were given more than once."""

    def __call__(
        self, parser: Any, args: argparse.Namespace, value: Any, flag: str | None = None
    ) -> None:
        times = vars(args).setdefault("times_given", {})
        name = self.option_strings[-1] if self.option_strings else self.dest
        times[name] = times.get(name, 0) + 1
        setattr(args, self.dest, value)


class _Formatter(argparse.RawDescriptionHelpFormatter):
    def add_usage(
        self, usage: str | None, actions: Iterable[argparse.Action], *rest: Any, **more: Any
    ) -> None:
        """Only what must be given. The rest is listed below."""
        needed = [action for action in actions if action.required or not action.option_strings]
        others = argparse.Action(["options"], "", nargs=0)
        super().add_usage(usage, [others, *needed] if needed else needed, *rest, **more)


class Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # Abbreviations are off because a new flag would break the scripts that use them.
        super().__init__(allow_abbrev=False, formatter_class=_Formatter, **settings)
        self.register("action", None, _Store)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see `{self.prog} --help`)")

    def refuse(self, unknown: Sequence[str]) -> NoReturn:
        import difflib

        flags = [flag for action in self._actions for flag in action.option_strings]
        typed = next((word for word in unknown if word.startswith("-")), "").partition("=")[0]
        close = difflib.get_close_matches(typed.lower(), flags, n=1, cutoff=0.7)
        hint = f"; did you mean {close[0]}?" if close else ""
        self.error(f"unrecognized arguments: {' '.join(unknown)}{hint}")


def repeated_flags(args: argparse.Namespace) -> list[str]:
    return [flag for flag, times in getattr(args, "times_given", {}).items() if times > 1]
