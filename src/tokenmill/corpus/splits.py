"""The splits of a corpus: named by their sources, or by their share of the training text."""

import os
import re
from collections.abc import Mapping
from typing import Any

from tokenmill import limits
from tokenmill.errors import InputError
from tokenmill.options import group, option
from tokenmill.runtime.progress import Reporter
from tokenmill.sources.source import SOURCE_HELP

TRAIN, VALID = "train", "valid"
DEFAULT_FRACTION = 0.005
_NAME = re.compile(r"[a-z][a-z0-9_]{0,39}")  # safe in a file's name, and as a split on the Hub
_FAR = 5  # the factor by which a split may miss its share without a notice

_SplitOrigin = tuple[str, ...] | float  # of a split: its sources, or its share of the training text


@group("splits")
class Splits:
    train: tuple[str, ...] = option(
        default=(), help=f"the training text, as {SOURCE_HELP}", metavar="SRC"
    )
    valid: tuple[str, ...] = option(
        default=(),
        help="the validation text (default: a share of the training documents)",
        metavar="SRC",
    )
    holdout: float | None = option(
        default=None,
        help="without --valid, the share of documents held out (default: "
        "{DEFAULT_FRACTION}; 0 for none)",
        metavar="FRACTION",
    )
    test: tuple[str, ...] = option(default=(), help="the text of a test split", metavar="SRC")
    splits: dict[str, Any] = option(
        default_factory=dict,
        help="further splits, each by its sources or by its share of the training documents",
        is_flag=False,
        example={"test": "b.txt", "probe": 0.2},
    )
    tokenizer_train: tuple[str, ...] = option(
        default=(),
        help="train the tokenizer on this in place of --train, so that adding text changes no id",
        metavar="SRC",
    )

    def __post_init__(self) -> None:
        if self.valid and self.holdout is not None:
            raise InputError("give --valid or --holdout, not both")
        if not 0 <= (self.holdout or 0) < 1:
            raise InputError(f"--holdout must be at least 0 and below 1, not {self.holdout}")
        if len(self.names) > limits.SPLITS:
            raise InputError(f"{len(self.names):,} splits are past the limit of {limits.SPLITS}")
        if (total := sum(self.fractions.values())) >= 1:
            raise InputError(f"the splits' shares add up to {total:g}, and leave none for training")

    def implied(self) -> dict[str, Any]:
        is_named = self.valid or VALID in map(_split_name, self.splits)
        return {} if is_named else {"holdout": DEFAULT_FRACTION}

    @property
    def _origins(self) -> dict[str, _SplitOrigin]:
        """`train` and `valid` come first, and the others by name."""
        flags = {TRAIN: self.train, VALID: self.valid or self.holdout, "test": self.test}
        origins = {name: origin for name, origin in flags.items() if origin or origin == 0}
        for typed, value in self.splits.items():
            if (name := _split_name(typed)) in origins:
                raise InputError(f"the split {name} is given twice; keep it in one place")
            origins[name] = _origin(name, value)
        origins.setdefault(VALID, DEFAULT_FRACTION)
        order = sorted(origins, key=lambda name: (name != TRAIN, name != VALID, name))
        return {name: origins[name] for name in order if origins[name]}

    @property
    def names(self) -> list[str]:
        return list(self._origins)

    @property
    def sources(self) -> dict[str, tuple[str, ...]]:
        """Of each split that has its own."""
        return {name: specs for name, specs in self._origins.items() if isinstance(specs, tuple)}

    @property
    def fractions(self) -> dict[str, float]:
        """The share of each split that is held out from the training text."""
        origins = self._origins.items()
        return {name: share for name, share in origins if not isinstance(share, tuple)}


def _split_name(typed: object) -> str:
    name = str(typed).lower()
    if name == TRAIN:
        raise InputError("`splits` names the other splits; give the training text as `train`")
    if not _NAME.fullmatch(name) or name == "all":  # which `datasets` keeps for itself
        raise InputError(
            f"{name[:60]!r} cannot name a split; use up to 40 letters, digits and _, starting "
            "with a letter, other than 'all'"
        )
    return name


def _origin(name: str, value: object) -> _SplitOrigin:
    if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < 1:
        return float(value)
    specs: Any = value if isinstance(value, list | tuple) else [value]
    if specs and all(isinstance(spec, str | os.PathLike) for spec in specs):
        return tuple(map(os.fspath, specs))
    raise InputError(
        f"`splits.{name}` takes sources, or a share from 0 to below 1, not {repr(value)[:60]}"
    )


def check_shares(
    corpus: str, fractions: Mapping[str, float], text_bytes: Mapping[str, int], reporter: Reporter
) -> None:
    """Whole documents are held out, so a few long ones can put a split far from its share."""
    total = sum(text_bytes[split] for split in (TRAIN, *fractions))
    for split, fraction in fractions.items():
        share = text_bytes[split] / total
        if not fraction / _FAR <= share <= fraction * _FAR:
            reporter.notice(
                f"the {split} split of {corpus} holds {100 * share:.2g}% of the text, far from its "
                f"share of {100 * fraction:.2g}%, since documents are held out whole; cut long "
                "ones with --separator, or give the split its own sources"
            )
