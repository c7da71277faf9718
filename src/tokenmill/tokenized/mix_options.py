"""The options of a mixture."""

import math

from tokenmill import limits
from tokenmill.errors import InputError, nearest
from tokenmill.options import group, option

# Repeating for longer helps little (Muennighoff et al. 2023, "Scaling Data-Constrained Language
# Models").
_USUAL_EPOCHS = 4


@group("mixture")
class Mix:
    mix: dict[str, float] = option(
        help="each part's weight, by the name of its corpus", is_flag=False
    )
    tokens: int | None = option(
        default=None,
        help="the total (default: the most that repeats no document)",
        is_flag=False,
        is_count=True,
    )
    max_epochs: object = option(
        default=_USUAL_EPOCHS,
        help=f"how often a part may be repeated (default: {_USUAL_EPOCHS})",
        metavar="number, or table by part",
        is_flag=False,
    )
    after: str | None = option(
        default=None,
        help="the mixture of the stage before, whose documents this one takes last",
        is_flag=False,
    )

    def __post_init__(self) -> None:
        if not self.mix:
            raise InputError("`mix` names no corpus; write mix = { web = 0.7, code = 0.3 }")
        for name in self.max_epochs if isinstance(self.max_epochs, dict) else ():
            if name not in self.mix:
                raise InputError(f"`max_epochs` names no part {name!r}; {nearest(name, self.mix)}")
        for name, weight in self.mix.items():
            if type(weight) not in (int, float) or not 0 < weight < math.inf:
                raise InputError(f"in `mix`, {name} takes a positive number, not {weight!r}")
            self.most_epochs(name)

    def most_epochs(self, part: str) -> float:
        most = self.max_epochs
        most = most.get(part, _USUAL_EPOCHS) if isinstance(most, dict) else most
        if (
            isinstance(most, bool)
            or not isinstance(most, int | float)
            or not 0 < most <= limits.EPOCHS
        ):
            raise InputError(
                f"`max_epochs` takes a number above 0 and up to the limit of {limits.EPOCHS:,}, or "
                f"a table of them by part, not {repr(most)[:60]}"
            )
        return most
