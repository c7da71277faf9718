"""The model and the batch that the comparison's figures are for."""

from dataclasses import fields

from tokenmill.errors import InputError
from tokenmill.options import group, option


@group("figures")
class Settings:
    d_model: int = option(default=384, help="the model's width (default: 384)", metavar="N")
    param_budget: int = option(
        default=12_600_000, help="all parameters (default: 12.6M)", metavar="N", is_count=True
    )
    dead_threshold: int = option(
        default=100, help="a rarer token is dead (default: 100)", metavar="N"
    )
    context_length: int = option(
        default=1024, help="tokens in a context (default: 1024)", metavar="N"
    )
    batch_size: int = option(default=32, help="contexts in a batch (default: 32)", metavar="N")
    reference_size: int | None = option(
        default=None, help="for lengths (default: the largest)", metavar="N"
    )

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if value is not None and not 0 < value < 1 << 63:
                flag = "--" + field.name.replace("_", "-")
                raise InputError(f"{flag} must be from 1 to 2^63, not {value}")
