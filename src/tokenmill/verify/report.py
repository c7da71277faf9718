"""What a verification checked and what it did not: `verify/report.json`."""

import json
from dataclasses import asdict, dataclass, field

PATH = "verify/report.json"
UNTRAINED = (
    "That another trainer chooses the same merges; --retrain checks that, given the sources."
)


@dataclass(frozen=True)
class Check:
    check: str
    subject: str
    detail: str


@dataclass
class Report:
    passed: bool | None = None  # a failure is an error, so a report is never of one
    judge: str | None = None
    checked: list[Check] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)

    @classmethod
    def skipped(cls) -> "Report":
        return cls(not_checked=["Nothing was checked: the dataset was built with --no-verify."])

    def add(self, check: str, subject: str, detail: str) -> None:
        self.checked.append(Check(check, subject, detail))

    def to_bytes(self) -> bytes:
        return json.dumps(asdict(self), indent=1).encode() + b"\n"
