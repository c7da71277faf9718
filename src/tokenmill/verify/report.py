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


@dataclass(frozen=True)
class Coverage:
    """How much of one array HF `tokenizers` saw, and agreed on."""

    documents: int
    tokens: int
    unjudged_documents: int  # those that it was given, and could not take whole
    unjudged_pre_tokens: int


@dataclass
class Report:
    """Its fields are the keys of the stored file, so they keep their names."""

    # None under --no-verify. It is never False, since a failure raises an error.
    passed: bool | None = None
    judge: str | None = None  # the release of HF `tokenizers` that was the reference
    checked: list[Check] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)
    judged: dict[str, Coverage] = field(default_factory=dict)  # by each array's first file

    @classmethod
    def skipped(cls) -> "Report":
        return cls(not_checked=["Nothing was checked: the dataset was built with --no-verify."])

    def add(self, check: str, subject: str, detail: str) -> None:
        self.checked.append(Check(check, subject, detail))

    def to_bytes(self) -> bytes:
        return json.dumps(asdict(self), indent=1).encode() + b"\n"
