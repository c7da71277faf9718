"""Frozen dataclasses that are quick to declare.

`dataclass(frozen=True)` compiles six methods for each class, which comes to a sixth of a command's
start-up. Here only `__init__` is compiled, and it is the type checker that refuses an assignment.
"""

from dataclasses import dataclass, field, fields
from typing import Any, TypeVar, dataclass_transform

T = TypeVar("T")


def _compared(instance: Any) -> tuple[object, ...]:
    return tuple(getattr(instance, key.name) for key in fields(instance) if key.compare)


class _Shared:
    def __eq__(self, other: object) -> bool:
        return _compared(self) == _compared(other) if type(self) is type(other) else NotImplemented

    def __hash__(self) -> int:
        return hash(_compared(self))

    def __repr__(self: Any) -> str:
        shown = (f"{key.name}={getattr(self, key.name)!r}" for key in fields(self) if key.repr)
        return f"{type(self).__qualname__}({', '.join(shown)})"


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(kind: type[T]) -> type[T]:
    for name in ("__eq__", "__hash__", "__repr__"):
        setattr(kind, name, vars(kind).get(name, vars(_Shared)[name]))
    kind.__doc__ = kind.__doc__ or kind.__name__  # or `dataclass` would inspect the signature
    return dataclass(eq=False, repr=False)(kind)
